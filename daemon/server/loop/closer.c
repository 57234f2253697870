/* SPDX-License-Identifier: MIT */
#include "server/loop/closer.h"

#include <signal.h>
#include <systemd/sd-daemon.h>
#include <time.h>

#include "base/cleanup.h"
#include "base/macro.h"

#define INTERRUPT_NS (5 * NS_PER_MS)
#define BARRIER_TIMEOUT_US 60000000

struct closing {
        struct job job;
        int fds[2];
        bool last;
        struct charge charge;
};

static void ignore_signal(int signal)
{
}

/* A signal ends lingering, so that only a user's own file system can keep a thread for long. */
static int start_interrupting(timer_t *ret_timer)
{
        struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGRTMIN };
        struct itimerspec period = { .it_interval.tv_nsec = INTERRUPT_NS,
                                     .it_value.tv_nsec = INTERRUPT_NS };
        sigset_t set;

        sigaction(SIGRTMIN, &(struct sigaction){ .sa_handler = ignore_signal }, NULL);
        sigemptyset(&set);
        sigaddset(&set, SIGRTMIN);
        pthread_sigmask(SIG_UNBLOCK, &set, NULL);

        event._sigev_un._tid = gettid();
        if (timer_create(CLOCK_MONOTONIC, &event, ret_timer) < 0)
                return negative_errno();
        timer_settime(*ret_timer, 0, &period, NULL);
        return 0;
}

static void close_all(struct job *job)
{
        struct closing *closing = (struct closing *)job;
        timer_t timer;

        if (closing->last)
                sd_notify_barrier(false, BARRIER_TIMEOUT_US);

        int r = start_interrupting(&timer);
        closep(&closing->fds[0]);
        closep(&closing->fds[1]);
        if (r == 0)
                timer_delete(timer);
}

static void release(struct job *job)
{
        struct closing *closing = (struct closing *)job;

        charge_deinit(&closing->charge);
        free(closing);
}

static void start(struct jobs *jobs, int fd, int second_fd, struct charge *charge, bool last)
{
        struct closing *closing = fd >= 0 || second_fd >= 0 ? malloc(sizeof(*closing)) : NULL;

        if (!closing) {
                closep(&fd);
                closep(&second_fd);
                charge_deinit(charge);
                return;
        }

        *closing = (struct closing){
                .job = { .run = close_all, .done = release },
                .fds = { fd, second_fd },
                .last = last,
                .charge = charge_steal(charge),
        };
        jobs_start(jobs, &closing->job);
}

void closer_close(struct jobs *jobs, int fd, int second_fd, struct charge *charge)
{
        start(jobs, fd, second_fd, charge, false);
}

void closer_close_last(struct jobs *jobs, int fd, int second_fd, struct charge *charge)
{
        start(jobs, fd, second_fd, charge, true);
}
