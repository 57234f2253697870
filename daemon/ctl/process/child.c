/* SPDX-License-Identifier: MIT */
#include "ctl/process/child.h"

#include <poll.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/log.h"

/* Long enough to load BPF programs on an emulated CPU. */
#define PATIENCE_MS 120000

static struct {
        bool held;
        sigset_t set;
        sigset_t early; /* pending before the last fork, so that child cannot have had them */
        sigset_t original_mask;
        struct sigaction original_sigchld;
        int diverted;
        const struct child *diverted_to;
} signals;

void child_hold_signals(void)
{
        static const int job_control[] = { SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT };

        if (signals.held)
                return;
        signals.held = true;

        sigfillset(&signals.set);
        for (size_t i = 0; i < N_ELEMENTS(job_control); i++)
                sigdelset(&signals.set, job_control[i]);
        sigprocmask(SIG_BLOCK, &signals.set, &signals.original_mask);

        /* If it were ignored, the kernel would throw exit statuses away. */
        sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_DFL }, &signals.original_sigchld);
}

int child_watch_interrupts(void)
{
        static const int interrupts[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT };
        struct sigaction action;
        sigset_t set;

        child_hold_signals();
        sigemptyset(&set);
        /* A blocked signal is kept even if it is to be ignored, as under nohup. */
        for (size_t i = 0; i < N_ELEMENTS(interrupts); i++)
                if (sigaction(interrupts[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
                        sigaddset(&set, interrupts[i]);

        int fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
        return fd < 0 ? log_errno(negative_errno(), "cannot watch for signals: %m") : fd;
}

static int become(const struct child_options *options)
{
        if (options->helper && (setsid() < 0 || dup2(options->stdio_fd, STDIN_FILENO) < 0 ||
                                dup2(options->stdio_fd, STDOUT_FILENO) < 0))
                return negative_errno();
        if (options->variable && putenv(options->variable) != 0)
                return negative_errno();

        sigaction(SIGCHLD, &signals.original_sigchld, NULL);
        sigprocmask(SIG_SETMASK, &signals.original_mask, NULL);
        execvp(options->argv[0], options->argv);
        return negative_errno();
}

/* A byte through the gate releases the child. An error comes back, or exec closes it. */
static _Noreturn void run_child(const struct child_options *options, int gate)
{
        char go;

        prctl(PR_SET_PDEATHSIG, options->helper ? SIGTERM : SIGKILL);
        if (read(gate, &go, 1) == 1) {
                int error = become(options);

                send(gate, &error, sizeof(error), MSG_NOSIGNAL);
        }
        _exit(EXIT_FAILURE);
}

int child_fork(struct child *child, const struct child_options *options)
{
        int gates[2];

        child_hold_signals();
        if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, gates) < 0)
                return log_errno(negative_errno(), "cannot start %s: %m", options->argv[0]);

        CLEANUP(closep) int ours = gates[0];
        CLEANUP(closep) int theirs = gates[1];

        if (!options->helper)
                sigpending(&signals.early);

        pid_t pid = fork();
        if (pid < 0)
                return log_errno(negative_errno(), "cannot start %s: %m", options->argv[0]);
        if (pid == 0) {
                closep(&ours);
                run_child(options, theirs);
        }
        *child = (struct child){ .pid = pid, .gate = steal_fd(&ours) };
        return 0;
}

static int reap(struct child *child)
{
        int status = W_EXITCODE(EXIT_FAILURE, 0);

        closep(&child->gate);
        waitpid(child->pid, &status, 0);
        child->pid = 0;
        return status;
}

int child_release(struct child *child)
{
        int error = 0;

        /* If the child was killed meanwhile, waiting for it will tell. */
        if (send(child->gate, "", 1, MSG_NOSIGNAL) == 1 &&
            recv(child->gate, &error, sizeof(error), 0) == sizeof(error))
                reap(child);
        closep(&child->gate);
        return error;
}

static bool should_forward(const struct child *child, const siginfo_t *info)
{
        int number = info->si_signo;

        if (number == SIGCHLD)
                return false;
        if (sigismember(&signals.early, number)) {
                sigdelset(&signals.early, number);
                return true;
        }
        if (info->si_code != SI_KERNEL)
                return info->si_pid != child->pid && info->si_pid != getpid();

        /* A terminal signals the whole group, but tells only the session's leader of a hang-up. */
        if (number == SIGHUP)
                return getsid(0) == getpid();
        return number != SIGINT && number != SIGQUIT && number != SIGWINCH;
}

static bool has_ended(const struct child *child)
{
        siginfo_t info = { 0 };

        return waitid(P_PID, (id_t)child->pid, &info, WEXITED | WNOHANG | WNOWAIT) < 0 ||
               info.si_pid != 0;
}

void child_divert(int number, const struct child *child)
{
        signals.diverted = number;
        signals.diverted_to = child;
}

static void forward_signal(const struct child *child, const struct timespec *timeout)
{
        siginfo_t info;

        if (sigtimedwait(&signals.set, &info, timeout) <= 0)
                return;
        if (info.si_signo == signals.diverted)
                child = signals.diverted_to;
        if (child->pid > 0 && should_forward(child, &info))
                kill(child->pid, info.si_signo);
}

bool child_ends_soon(const struct child *child, int timeout_ms)
{
        struct timespec timeout = { timeout_ms / 1000, timeout_ms % 1000 * 1000000L };

        if (!has_ended(child))
                forward_signal(child, &timeout);
        return has_ended(child);
}

int child_wait(struct child *child)
{
        while (!has_ended(child))
                forward_signal(child, NULL);
        return reap(child);
}

int child_wait_undisturbed(struct child *child)
{
        return reap(child);
}

bool child_await(const struct child *child, int fd)
{
        CLEANUP(closep) int pidfd = pidfd_open(child->pid, 0);
        struct pollfd events[] = { { fd, POLLIN, 0 }, { pidfd, POLLIN, 0 } };

        return poll(events, N_ELEMENTS(events), PATIENCE_MS) > 0 && (events[0].revents & POLLIN);
}

int child_stop(struct child *child)
{
        /* One that was never released ends when its gate closes. */
        closep(&child->gate);
        /* Later, SIGCONT could cancel the SIGSTOP for which a sanitizer's leak check waits at exit.
         */
        kill(child->pid, SIGCONT);
        kill(child->pid, SIGTERM);
        child_await(child, -1);
        if (!has_ended(child))
                kill(child->pid, SIGKILL);
        return reap(child);
}

void child_deinit(struct child *child)
{
        if (child->pid > 0)
                child_stop(child);
}

int child_pass_on(int status)
{
        sigset_t only;

        if (!WIFSIGNALED(status))
                return WEXITSTATUS(status);

        /* A core file of this process would overwrite the command's. */
        prctl(PR_SET_DUMPABLE, 0);
        signal(WTERMSIG(status), SIG_DFL);
        sigemptyset(&only);
        sigaddset(&only, WTERMSIG(status));
        sigprocmask(SIG_UNBLOCK, &only, NULL);
        raise(WTERMSIG(status));

        /* The first process of a pid namespace cannot kill itself. */
        return 128 + WTERMSIG(status);
}
