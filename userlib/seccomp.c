/* SPDX-License-Identifier: MIT */
#include "seccomp.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "system.h"

#define UNKNOWN (-1)

/* Filters are only ever added, so their number tells whether an earlier verdict holds. */
static _Atomic int harmless_count = UNKNOWN, deadly_count = UNKNOWN;

/* Without /proc, or before Linux 5.9, any number of filters counts as one. */
static int count_filters(const char *status_path)
{
        static const char key[] = "\nSeccomp_filters:\t";
        int fd = open(status_path, O_RDONLY | O_CLOEXEC), count = 0;
        const char *wanted = key;
        char chunk[512];

        for (ssize_t size; (size = read(fd, chunk, sizeof(chunk))) > 0;) {
                for (const char *it = chunk; it < chunk + size; it++) {
                        if (*wanted) {
                                wanted = *it == *wanted ? wanted + 1 : key + (*it == '\n');
                        } else if (*it != '\n') {
                                count = count * 10 + *it - '0';
                        } else {
                                close(fd);
                                return count;
                        }
                }
        }
        close(fd);
        return 1;
}

static int count_parents_filters(void)
{
        char path[32];

        snprintf(path, sizeof(path), "/proc/%d/status", getppid());
        return count_filters(path);
}

/* A filter sees the calls, whether or not they succeed. */
static _Noreturn void try_calls(void)
{
        prctl(PR_SET_DUMPABLE, 0);
        memfd_create("", MFD_CLOEXEC | MFD_ALLOW_SEALING);

        int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
        struct msghdr message = { 0 };

        (void)connect(fd, &(struct sockaddr){ 0 }, 0);
        (void)sendmsg(fd, &message, MSG_NOSIGNAL);
        (void)recvmsg(fd, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
        _exit(0);
}

/*
 * Has a child take the risk, and returns its status, or UNKNOWN. Unlike one from fork(), it runs no
 * handler of the program, sends it no SIGCHLD, and is hidden from its wait().
 */
static int probe(void)
{
        sigset_t all, earlier;
        int status = UNKNOWN;

        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &earlier);

        pid_t child = (pid_t)syscall(SYS_clone, 0L, 0L, 0L, 0L, 0L);
        if (child == 0)
                try_calls();
        if (child > 0)
                waitpid(child, &status, __WALL);
        pthread_sigmask(SIG_SETMASK, &earlier, NULL);
        return status;
}

bool seccomp_lets_connect(void)
{
        int count = prctl(PR_GET_SECCOMP) > 0 ? count_filters("/proc/thread-self/status") : 0;
        int known = load_relaxed(&harmless_count);

        if (count > 0 && count > known) {
                if (count == load_relaxed(&deadly_count))
                        return false;
                /*
                 * A program that has locked itself in since may not survive the probe's clone()
                 * either, unless it was itself forked under these filters.
                 */
                if (known != UNKNOWN && count != count_parents_filters())
                        return false;

                int status = probe();
                if (status > 0)
                        store_relaxed(&deadly_count, count);
                if (status != 0)
                        return false;
        }
        if (count > known)
                store_relaxed(&harmless_count, count);
        return true;
}
