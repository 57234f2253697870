/* SPDX-License-Identifier: MIT */
#include "server/loop/job.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>

#include "base/cleanup.h"
#include "base/now.h"

#define STACK_SIZE (256 * KIB)
#define RETRY_US 100000
#define SHUTDOWN_WAIT NS_PER_S

TAILQ_HEAD(job_list, job);

struct jobs {
        int finished_fd;
        sd_event_source *finished_source;
        sd_event_source *retry_source;
        struct job_list waiting;
        size_t n_running;

        pthread_mutex_t lock; /* guards `finished` */
        struct job_list finished;
};

static void *run_job(void *userdata)
{
        struct job *job = userdata;
        struct jobs *jobs = job->jobs;

        job->run(job);

        pthread_mutex_lock(&jobs->lock);
        TAILQ_INSERT_TAIL(&jobs->finished, job, link);
        eventfd_write(jobs->finished_fd, 1);
        pthread_mutex_unlock(&jobs->lock);
        return NULL;
}

static int start_thread(struct job *job)
{
        pthread_attr_t attributes;
        pthread_t thread;
        sigset_t all;

        sigfillset(&all);
        pthread_attr_init(&attributes);
        pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
        pthread_attr_setstacksize(&attributes, STACK_SIZE);

        int r = pthread_attr_setsigmask_np(&attributes, &all);
        if (r == 0)
                r = pthread_create(&thread, &attributes, run_job, job);
        pthread_attr_destroy(&attributes);
        return -r;
}

static void start_waiting(struct jobs *jobs)
{
        for (struct job *job; (job = TAILQ_FIRST(&jobs->waiting));) {
                TAILQ_REMOVE(&jobs->waiting, job, link);
                if (start_thread(job) < 0) {
                        TAILQ_INSERT_HEAD(&jobs->waiting, job, link);
                        sd_event_source_set_time_relative(jobs->retry_source, RETRY_US);
                        sd_event_source_set_enabled(jobs->retry_source, SD_EVENT_ONESHOT);
                        return;
                }
                jobs->n_running++;
        }
}

static void collect_finished(struct jobs *jobs)
{
        struct job_list finished = TAILQ_HEAD_INITIALIZER(finished);
        struct job *job, *next;
        eventfd_t count;

        pthread_mutex_lock(&jobs->lock);
        eventfd_read(jobs->finished_fd, &count);
        TAILQ_CONCAT(&finished, &jobs->finished, link);
        pthread_mutex_unlock(&jobs->lock);

        TAILQ_FOREACH_SAFE(job, &finished, link, next) {
                jobs->n_running--;
                job->done(job);
        }
        start_waiting(jobs);
}

static int on_finished(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
        collect_finished(userdata);
        return 0;
}

static int on_retry(sd_event_source *source, uint64_t time, void *userdata)
{
        start_waiting(userdata);
        return 0;
}

bool jobs_free(struct jobs *jobs)
{
        uint64_t deadline = now_ns(CLOCK_MONOTONIC) + SHUTDOWN_WAIT;

        if (!jobs)
                return true;

        while (jobs->n_running > 0 && now_ns(CLOCK_MONOTONIC) < deadline) {
                poll(&(struct pollfd){ .fd = jobs->finished_fd, .events = POLLIN }, 1, 100);
                collect_finished(jobs);
        }
        sd_event_source_disable_unref(jobs->finished_source);
        sd_event_source_disable_unref(jobs->retry_source);
        if (jobs->n_running > 0)
                return false;

        closep(&jobs->finished_fd);
        free(jobs);
        return true;
}

DEFINE_CLEANUP(struct jobs *, jobs_free)

int jobs_new(sd_event *event, struct jobs **ret_jobs)
{
        CLEANUP(jobs_freep) struct jobs *jobs = malloc(sizeof(*jobs));

        if (!jobs)
                return -ENOMEM;

        *jobs = (struct jobs){
                .finished_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                .waiting = TAILQ_HEAD_INITIALIZER(jobs->waiting),
                .lock = PTHREAD_MUTEX_INITIALIZER,
                .finished = TAILQ_HEAD_INITIALIZER(jobs->finished),
        };
        if (jobs->finished_fd < 0)
                return negative_errno();

        int r = sd_event_add_io(event, &jobs->finished_source, jobs->finished_fd, EPOLLIN,
                                on_finished, jobs);
        if (r < 0)
                return r;
        r = sd_event_add_time(event, &jobs->retry_source, CLOCK_MONOTONIC, UINT64_MAX, 0, on_retry,
                              jobs);
        if (r < 0)
                return r;

        *ret_jobs = STEAL(jobs);
        return 0;
}

void jobs_start(struct jobs *jobs, struct job *job)
{
        job->jobs = jobs;
        TAILQ_INSERT_TAIL(&jobs->waiting, job, link);
        start_waiting(jobs);
}
