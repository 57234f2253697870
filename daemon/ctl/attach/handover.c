/* SPDX-License-Identifier: MIT */
#include "ctl/attach/handover.h"

#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/log.h"
#include "base/now.h"
#include "base/text.h"
#include "ctl/attach/staging.h"
#include "ctl/process/child.h"

#define TIMEOUT_S 60
/* For an agent that the runtime says it has loaded. */
#define CALL_TIMEOUT_S 5

struct exchange {
        const struct target *target;
        struct child loader;
        int loader_fd; /* a pidfd, until it has ended */
        const char *daemon_socket;
        int daemon_fd;
        int signal_fd;
        int agent_fd;
        uint64_t deadline;
};

static void exchange_deinit(struct exchange *exchange)
{
        child_deinit(&exchange->loader);
        closep(&exchange->loader_fd);
        closep(&exchange->daemon_fd);
        closep(&exchange->signal_fd);
        closep(&exchange->agent_fd);
}

/* Runtimes let only their own user in, and our root is nobody to one in a user namespace. */
static int become_target(const struct target *target)
{
        if (geteuid() == target->uid && getegid() == target->gid)
                return 0;
        if (setgroups(0, NULL) < 0 || setresgid(target->gid, target->gid, target->gid) < 0 ||
            setresuid(target->uid, target->uid, target->uid) < 0)
                return log_errno(negative_errno(),
                                 "cannot take on the user and group of process %d: %m; run as "
                                 "those, or as root",
                                 target->pid);

        /* That user must not get at our descriptors, whatever fs.suid_dumpable says. */
        prctl(PR_SET_DUMPABLE, 0);
        return 0;
}

static _Noreturn void run_loader(const struct target *target, const struct runtime *runtime,
                                 const char *agent, const char *argument)
{
        sigset_t stop;

        if (become_target(target) < 0)
                _exit(EXIT_FAILURE);

        prctl(PR_SET_PDEATHSIG, SIGTERM);
        signal(SIGTERM, SIG_DFL);
        sigemptyset(&stop);
        sigaddset(&stop, SIGTERM);
        sigprocmask(SIG_UNBLOCK, &stop, NULL);
        _exit(runtime->load_agent(target, agent, argument) < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}

static int start_loader(struct exchange *exchange, const struct runtime *runtime, const char *agent,
                        const struct staging *staging)
{
        pid_t pid = fork();

        if (pid == 0)
                run_loader(exchange->target, runtime, *staging->library ? staging->library : agent,
                           staging->argument);
        if (pid > 0)
                exchange->loader = (struct child){ .pid = pid, .gate = -1 };
        if (pid < 0 || (exchange->loader_fd = pidfd_open(pid, 0)) < 0)
                return log_errno(negative_errno(), "cannot start a process: %m");
        return 0;
}

static int reap_loader(struct exchange *exchange)
{
        int status = child_wait(&exchange->loader);

        closep(&exchange->loader_fd);
        if (WIFSIGNALED(status))
                log_error("attaching was ended by SIG%s", sigabbrev_np(WTERMSIG(status)));
        if (exchange->agent_fd < 0)
                exchange->deadline = now_ns(CLOCK_MONOTONIC) + CALL_TIMEOUT_S * NS_PER_S;
        return status == 0 ? 0 : -ELIBACC;
}

static int make_offer(struct exchange *exchange, int listener)
{
        CLEANUP(closep) int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        struct handover_offer offer = { 0 };
        struct ucred peer;

        /* The offer is for the target alone. */
        if (fd < 0 ||
            getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) < 0 ||
            peer.pid != exchange->target->pid)
                return 0;

        CLEANUP(freep) char *path = realpath(exchange->daemon_socket, NULL);
        if (path && strlen(path) < sizeof(offer.path))
                memcpy(offer.path, path, strlen(path));

        int r = io_send(fd, &offer, sizeof(offer), &exchange->daemon_fd, 1);
        if (r < 0)
                return log_errno(r, "the agent in process %d hung up: %m", peer.pid);

        exchange->agent_fd = steal_fd(&fd);
        exchange->deadline = now_ns(CLOCK_MONOTONIC) + TIMEOUT_S * NS_PER_S;
        return 0;
}

static int read_answer(const struct exchange *exchange, struct handover_answer *ret_answer)
{
        if (recv(exchange->agent_fd, ret_answer, sizeof(*ret_answer), 0) != sizeof(*ret_answer))
                return log_errno(-EPROTO,
                                 "the agent in process %d could not keep the daemon's socket; the "
                                 "process may be out of descriptors, or close those of others",
                                 exchange->target->pid);

        ret_answer->capture[sizeof(ret_answer->capture) - 1] = '\0';
        ret_answer->message[sizeof(ret_answer->message) - 1] = '\0';
        return 0;
}

/* The loader ends first, so that the runtime is not left with an unread reply. */
static int converse(struct exchange *exchange, int listener, struct handover_answer *ret_answer)
{
        enum {
                SIGNAL,
                TARGET,
                LOADER,
                LISTENER,
                AGENT
        };
        pid_t pid = exchange->target->pid;
        int r = 0;

        for (uint64_t now; r == 0 && (now = now_ns(CLOCK_MONOTONIC)) < exchange->deadline;) {
                struct pollfd events[] = {
                        [SIGNAL] = { exchange->signal_fd, POLLIN, 0 },
                        [TARGET] = { exchange->target->pidfd, POLLIN, 0 },
                        [LOADER] = { exchange->loader_fd, POLLIN, 0 },
                        [LISTENER] = { exchange->agent_fd < 0 ? listener : -1, POLLIN, 0 },
                        [AGENT] = { exchange->loader_fd < 0 ? exchange->agent_fd : -1, POLLIN, 0 },
                };

                poll(events, N_ELEMENTS(events), (int)((exchange->deadline - now) / NS_PER_MS) + 1);
                if (events[SIGNAL].revents)
                        return log_errno(-EINTR, "interrupted while attaching to process %d", pid);
                if (events[TARGET].revents)
                        return log_errno(-ESRCH, "process %d has ended", pid);
                if (events[AGENT].revents)
                        return read_answer(exchange, ret_answer);
                if (events[LISTENER].revents)
                        r = make_offer(exchange, listener);
                else if (events[LOADER].revents)
                        r = reap_loader(exchange);
        }
        return r < 0 ? r
                     : log_errno(-ETIMEDOUT, "no answer came from the agent in process %d", pid);
}

/*
 * A target with uid 0 could change the socket's mode and owner through a plain descriptor. One into
 * a read-only mount only connects. Returns -1 without the right to mount, or before Linux 5.12.
 */
static int reopen_read_only(int fd)
{
        CLEANUP(closep)
        int tree = open_tree(fd, "", AT_EMPTY_PATH | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
        struct mount_attr change = { .attr_set = MOUNT_ATTR_RDONLY };

        if (tree < 0 || mount_setattr(tree, "", AT_EMPTY_PATH, &change, sizeof(change)) < 0)
                return -1;

        /* Closing `tree` unmounts it, and then nobody can make it writable again. */
        return open(TEXT_PRINT(32, "/proc/self/fd/%d", tree), O_PATH | O_CLOEXEC);
}

/* Never a directory, which would be a way out of a container. */
static int open_daemon_socket(const char *path)
{
        CLEANUP(closep) int fd = open(path, O_PATH | O_CLOEXEC);
        struct stat status;

        if (fd < 0 || fstat(fd, &status) < 0)
                return log_errno(negative_errno(), "cannot open the daemon's socket %s: %m", path);
        if (!S_ISSOCK(status.st_mode))
                return log_errno(-ENOTSOCK, "%s is not the daemon's socket: %m", path);

        int read_only = reopen_read_only(fd);
        return read_only >= 0 ? read_only : steal_fd(&fd);
}

int handover_run(const struct target *target, const struct recognition *found,
                 const char *daemon_socket, const char *option, struct handover_answer *ret_answer)
{
        CLEANUP(staging_deinit) struct staging staging = { 0 };
        CLEANUP(exchange_deinit)
        struct exchange exchange = {
                .target = target,
                .loader_fd = -1,
                .daemon_socket = daemon_socket,
                .daemon_fd = open_daemon_socket(daemon_socket),
                .signal_fd = child_watch_interrupts(),
                .agent_fd = -1,
                .deadline = now_ns(CLOCK_MONOTONIC) + TIMEOUT_S * NS_PER_S,
        };
        const struct runtime *runtime = found->runtime;
        CLEANUP(freep) char *agent = adapters_for_libc(runtime->adapter, found->has_musl);
        bool resident = target_maps(target, agent);

        if (exchange.daemon_fd < 0 || exchange.signal_fd < 0)
                return -EBADF;

        int r = staging_init(&staging, target, resident ? NULL : agent, option);
        return r ?: start_loader(&exchange, runtime, agent, &staging) ?: converse(&exchange, staging.listener, ret_answer);
}
