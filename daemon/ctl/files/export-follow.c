/* SPDX-License-Identifier: MIT */
#include "ctl/files/export-follow.h"

#include <poll.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/pidfd.h>

#include "base/alloc.h"
#include "base/now.h"
#include "ctl/files/livemap.h"
#include "ctl/process/child.h"
#include "ctl/query/captures.h"
#include "store/excerpt.h"
#include "store/instants.h"
#include "store/statedir.h"

/* From the start of one update to that of the next. A change may just have missed the first. */
#define UPDATE_INTERVAL (400 * NS_PER_MS)

enum {
        WATCH_PROCESS,
        WATCH_SIGNALS,
        WATCH_CAPTURE,
        N_WATCHES
};

struct follower {
        struct captures captures;
        struct identity process;
        char *capture; /* its path; NULL while the process has none, as after an exec */
        struct pollfd watches[N_WATCHES];
        int capture_watch;

        struct live_map map;
        char *text; /* that the map has */
};

static void follower_deinit(struct follower *follower)
{
        live_map_deinit(&follower->map);
        for (size_t i = 0; i < N_WATCHES; i++)
                closep(&follower->watches[i].fd);
        captures_deinit(&follower->captures);
        free(follower->capture);
        free(follower->text);
}

static void abandon(void *map)
{
        live_map_deinit(map);
}

/* The directory, since a capture that rolls gets a new sidecar. */
static int watch_capture(struct follower *follower, const char *path)
{
        follower->capture = allocated(strdup(path));
        follower->capture_watch =
                inotify_add_watch(follower->watches[WATCH_CAPTURE].fd, path,
                                  IN_MODIFY | IN_MOVED_TO | IN_DELETE | IN_MOVE_SELF);
        if (follower->capture_watch < 0 && errno == ENOSPC)
                return log_errno(-ENOSPC, "cannot watch %s; raise fs.inotify.max_user_watches",
                                 path);
        if (follower->capture_watch < 0 && errno != ENOENT)
                return log_errno(negative_errno(), "cannot watch %s: %m", path);
        return 0;
}

static int follower_init(struct follower *follower, const char *capture)
{
        CLEANUP(history_freep) struct history *history = NULL;
        struct pollfd *watches = follower->watches;

        int r = capture_open_part(capture, HISTORY_OUTLINE, &history)
                        ?: captures_init(&follower->captures);
        if (r != 0)
                return r;

        /* In this order, the descriptor is not of a later process with that pid. */
        follower->process = history->identity;
        watches[WATCH_PROCESS].fd = pidfd_open((pid_t)history->identity.pid, 0);
        r = watches[WATCH_PROCESS].fd < 0 ? negative_errno() : 0;
        if (!identity_is_alive(&history->identity))
                return log_errno(-ESRCH, "%s is not of a running process; leave out --follow",
                                 history->path);
        if (r < 0)
                return log_errno(r, "cannot watch pid %u: %m", history->identity.pid);

        watches[WATCH_CAPTURE].fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
        if (watches[WATCH_CAPTURE].fd < 0)
                return log_errno(negative_errno(), "cannot watch %s: %m%s", history->path,
                                 errno == EMFILE ? "; raise fs.inotify.max_user_instances" : "");

        r = watches[WATCH_SIGNALS].fd = child_watch_interrupts();
        return r < 0 ? r : watch_capture(follower, history->path);
}

static int find_successor(struct follower *follower)
{
        CLEANUP(history_freep)
        struct history *history = captures_open_running(&follower->captures, follower->process.pid);

        return history && history->identity.start_ticks == follower->process.start_ticks
                       ? watch_capture(follower, history->path)
                       : 0;
}

/* Writes nothing for a capture that has ended or gone, and lets go of that. */
static int write_current_code(struct follower *follower, FILE *stream)
{
        CLEANUP(history_freep) struct history *history = NULL;

        int r = history_open_part(follower->capture, HISTORY_PRESENT, &history);
        if (r == 0 && history->running)
                r = excerpt_write_perf_map(history, history_latest(history), stream);
        else if (r == 0 || access(STATEDIR_SIDECAR_PATH(follower->capture), F_OK) < 0) {
                inotify_rm_watch(follower->watches[WATCH_CAPTURE].fd, follower->capture_watch);
                free(STEAL(follower->capture));
                return 0;
        }
        return r < 0 ? log_errno(r, "cannot read %s: %s", follower->capture, history_strerror(r))
                     : 0;
}

static int update(struct follower *follower)
{
        CLEANUP(freep) char *text = NULL;
        char events[4096];
        size_t size;

        int r = follower->capture ? 0 : find_successor(follower);
        if (r < 0)
                return r;
        while (read(follower->watches[WATCH_CAPTURE].fd, events, sizeof(events)) > 0)
                continue;

        FILE *stream = allocated(open_memstream(&text, &size));
        r = follower->capture ? write_current_code(follower, stream) : 0;
        exit_unless_allocated(fclose(stream) == 0);
        if (r < 0 || (follower->text && strcmp(text, follower->text) == 0))
                return r;

        free(follower->text);
        follower->text = STEAL(text);
        return live_map_replace(&follower->map, (struct bytes){ (uint8_t *)follower->text, size });
}

/* Returns whether to go on. */
static bool await_change(struct follower *follower, uint64_t not_before)
{
        struct pollfd *watches = follower->watches;
        int pause_ms = (int)(excess_u64(not_before, now_ns(CLOCK_MONOTONIC)) / NS_PER_MS);

        if (poll(watches, WATCH_CAPTURE, pause_ms) == 0 && follower->capture)
                poll(watches, N_WATCHES, -1);
        return !watches[WATCH_PROCESS].revents && !watches[WATCH_SIGNALS].revents;
}

int export_follow(const char *capture, const char *path)
{
        CLEANUP(follower_deinit)
        struct follower follower = {
                .watches = { { -1, .events = POLLIN },
                             { -1, .events = POLLIN },
                             { -1, .events = POLLIN } },
                .map = { path, .fd = -1 },
        };
        ON_OUT_OF_MEMORY(abandon, &follower.map);

        int r = follower_init(&follower, capture) ?: live_map_init(&follower.map, path);
        while (r == 0) {
                uint64_t began = now_ns(CLOCK_MONOTONIC);

                r = update(&follower);
                if (r == 0 && !await_change(&follower, began + UPDATE_INTERVAL))
                        break;
        }
        return r;
}
