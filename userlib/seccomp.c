/* SPDX-License-Identifier: MIT */
#include "seccomp.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "system.h"
#include "wire.h"

#define UNKNOWN (-1)
#define OWN_STATUS "/proc/thread-self/status"
#define FILTERS_KEY "\nSeccomp_filters:\t"

/* Filters are only ever added, so their number tells whether an earlier verdict holds. */
static _Atomic int harmless_count;
static _Atomic pid_t refused_pid;
static void *_Atomic mark = MAP_FAILED;

/* The program has added any others itself. */
static int count_at_load;
static pid_t pid_at_load;

static int read_status(const char *path, const char *key)
{
        int fd = open(path, O_RDONLY | O_CLOEXEC), value = 0;
        const char *wanted = key;
        char chunk[2048];

        for (ssize_t size; (size = read(fd, chunk, sizeof(chunk))) > 0;) {
                for (const char *it = chunk; it < chunk + size; it++) {
                        if (*wanted) {
                                wanted = *it == *wanted ? wanted + 1 : key + (*it == '\n');
                        } else if (*it != '\n') {
                                value = value * 10 + *it - '0';
                        } else {
                                close(fd);
                                return value;
                        }
                }
        }
        close(fd);
        return UNKNOWN;
}

/* Without /proc, or before Linux 5.9, any number of filters counts as one. */
static int count_filters(void)
{
        int count = read_status(OWN_STATUS, FILTERS_KEY);

        return count != UNKNOWN ? count : prctl(PR_GET_SECCOMP) > 0;
}

/* The loader has just read files, so that is allowed. In a static program, this comes first. */
__attribute__((constructor(101))) static void note_filters_at_load(void)
{
        UNNOTICED;

        count_at_load = count_filters();
        pid_at_load = getpid();
}

static bool is_forked_under(int count)
{
        char path[32];

        snprintf(path, sizeof(path), "/proc/%d/status", getppid());
        return read_status(path, FILTERS_KEY) == count;
}

/*
 * A container's first process has no parent in sight, and a service has init, or the user's own
 * systemd. Only such a privileged launcher can install a filter without no_new_privs.
 */
static bool is_container_or_service(void)
{
        const char *service = secure_getenv("SYSTEMD_EXEC_PID");

        return getppid() <= 1 || (service && strtol(service, NULL, 10) == pid_at_load) ||
               read_status(OWN_STATUS, "\nNoNewPrivs:\t") == 0;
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
 * Has a child take the risk. Unlike one from fork(), it runs no handler of the program, sends it no
 * SIGCHLD, and is hidden from its wait(). Returns -EAGAIN if a later trial may go better.
 *
 * A filter that allows only threads may kill for clone(). It cannot do so for clone3(), whose flags
 * it does not see, and with which glibc first tries to make each thread.
 */
static int probe(bool may_fork)
{
        uint64_t clone_args[8] = { 0 };
        sigset_t all, earlier;
        int status = UNKNOWN;

        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &earlier);

        long child = may_fork ? syscall(SYS_clone, 0L, 0L, 0L, 0L, 0L)
                              : syscall(SYS_clone3, clone_args, sizeof(clone_args));
        if (child == 0)
                try_calls();
        if (child > 0)
                waitpid((pid_t)child, &status, __WALL);
        pthread_sigmask(SIG_SETMASK, &earlier, NULL);
        if (child < 0 && (errno == EAGAIN || errno == ENOMEM))
                return -EAGAIN;
        return status == 0 ? 0 : -EPERM;
}

static int judge(int count)
{
        if (count == count_at_load)
                return probe(is_forked_under(count) || is_container_or_service());

        /* A program that has locked itself in may not survive any way of making a child. */
        return getpid() != pid_at_load && is_forked_under(count) ? probe(true) : -EPERM;
}

/* A forked child may pass a trial that its parent could not risk. */
static void drop_parents_mark(void)
{
        void *inherited = atomic_exchange(&mark, MAP_FAILED);

        if (inherited != MAP_FAILED)
                munmap(inherited, 1);
        store_relaxed(&refused_pid, 0);
}

int seccomp_check_connect(const char *socket_path)
{
        if (count_at_load == 0 && prctl(PR_GET_SECCOMP) <= 0)
                return 0;

        /* A program's own first filter may forbid open(), and needs no counting. */
        pid_t pid = getpid();
        int count = count_at_load == 0 && pid == pid_at_load ? 1 : count_filters();

        if (count <= load_relaxed(&harmless_count))
                return 0;
        if (pid == load_relaxed(&refused_pid))
                return -EPERM;
        if (access(socket_path, F_OK) < 0 && errno == ENOENT)
                return -ENOENT;

        int r = judge(count);
        if (r == 0) {
                store_relaxed(&harmless_count, count);
                drop_parents_mark();
        }
        if (r == -EPERM && atomic_exchange(&refused_pid, pid) == 0)
                mark = mmap((void *)WIRE_SECCOMP_MARK, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS,
                            -1, 0);
        return r < 0 ? -EPERM : 0;
}
