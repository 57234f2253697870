/* SPDX-License-Identifier: MIT */
#include "server/intake/admit-observer.h"

#include "server/capture/credentials.h"
#include "server/capture/marker.h"

static int fail_as_gone(struct client *client)
{
        return client_fail(client, -ESRCH,
                           "the process to observe is gone, or outside the daemon's pid namespace");
}

static int identify(struct client *client, struct process *process)
{
        CLEANUP(process_deinit) struct process given = { .pidfd = -1 };

        int r = proc_read_pidfd(client->peer.received_fd, &given.pid);
        if (r == -EBADF)
                return client_fail(client, -EBADMSG, "an observer's hello without a pidfd");
        if (r == 0) {
                given.pidfd = steal_fd(&client->peer.received_fd);
                r = process_init(process, given.pid);
        }
        /* While it lives, its pid is no other's. */
        if (r == -ESRCH || (r == 0 && process_has_exited(&given)))
                return fail_as_gone(client);
        return r;
}

static struct capture *find_capture(struct captures *captures, const struct process *process)
{
        struct capture *capture = capture_find_live(captures, process->pid);

        if (!capture)
                return NULL;
        if (capture->process.start_ticks != process->start_ticks)
                capture_end(capture, END_EXIT, capture_now(capture));
        marker_check_exec(capture);
        credentials_check(capture);
        return capture_find_live(captures, process->pid);
}

static int check_user(struct client *client, pid_t pid, uid_t owner, bool dumpable, bool private)
{
        uid_t uid = client->peer.credentials.uid;
        const char *cause = uid != owner ? "is another user's"
                            : !dumpable  ? "is not dumpable"
                            : private    ? "has a private capture"
                                         : NULL;

        if (uid == 0 || !cause)
                return 0;
        return client_fail(client, -EPERM, "pid %d %s, so only root may observe it", pid, cause);
}

static int create_capture(struct client *client, struct process *process, uint64_t time, bool proxy,
                          struct capture **ret_capture)
{
        struct captures *captures = client->clients->captures;
        struct timekeeper *keeper = captures->journals.timekeeper;
        struct proc_status status;

        /* Without its main thread, nothing shows whether it is dumpable. */
        int r = proc_read_status(process->pid, &status)
                        ?: status.has_memory ? proc_is_mere_fork(process->pid)
                                             : -ESRCH;
        if (r < 0)
                return r == -ESRCH ? fail_as_gone(client) : r;
        if (r > 0 && !proxy)
                return client_fail(client, -EAGAIN,
                                   "pid %d has no capture yet, and stubs would hide the names that "
                                   "it has inherited by a fork",
                                   process->pid);

        r = capture_create(captures, process, false, keeper->timeline,
                           timekeeper_convert(keeper, time, CLOCK_KIND_MONOTONIC, keeper->timeline),
                           ret_capture);
        if (r == 0)
                capture_hold(*ret_capture);
        return r;
}

static int find_stream(struct capture *capture, uint64_t id, struct admission *ret_admission)
{
        struct stream *stream = stream_find(capture, id);

        *ret_admission = (struct admission){ stream, .continues = stream != NULL };
        if (stream)
                return stream->observer ? 0 : -EEXIST;

        int r = stream_new(capture, id, &ret_admission->stream);
        if (r == 0)
                ret_admission->stream->observer = true;
        return r;
}

int admit_observer(struct client *client, const struct wire_hello *hello,
                   struct admission *ret_admission)
{
        CLEANUP(process_deinit) struct process process = { .pidfd = -1 };
        struct captures *captures = client->clients->captures;
        uint64_t time = timekeeper_admit_or_now(captures->journals.timekeeper, hello->time,
                                                hello->time_clock, 0, CLOCK_KIND_MONOTONIC);
        bool proxy = hello->flags & WIRE_HELLO_PROXY;

        /* The fork or exec that led to this process comes first. */
        if (captures->tracker)
                tracker_drain(captures->tracker);

        int r = identify(client, &process)
                        ?: check_user(client, process.pid, process.credentials.uid,
                                      process.credentials.dumpable, false);
        if (r != 0)
                return r;

        struct capture *capture = find_capture(captures, &process);
        uid_t owner = capture ? capture->identity.uid : process.credentials.uid;
        if (capture &&
            (r = check_user(client, process.pid, owner, true, capture->identity.private)) < 0)
                return r;
        if (proxy && capture && streams_have_client(capture))
                return client_fail(client, -EALREADY, "pid %d reports its code itself",
                                   process.pid);
        if ((r = peer_charge(&client->peer, owner)) < 0)
                return client_fail(client, r,
                                   "the user of pid %d has reached the limit on connections",
                                   process.pid);
        if (!capture && (r = create_capture(client, &process, time, proxy, &capture)) != 0)
                return r;
        r = admit_give_dump(capture, hello, time)
                    ?: find_stream(capture, hello->stream, ret_admission);
        if (r != 0)
                return r;

        ret_admission->stream->proxy = proxy;
        if (proxy && hello->runtime[0])
                journal_note_text(&capture->journal, SIDECAR_TEXT_RUNTIME, hello->runtime);
        return 0;
}
