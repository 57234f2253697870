/* SPDX-License-Identifier: MIT */
#include "server/tracker/queue.h"

#include <stddef.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/now.h"
#include "base/proc.h"

/* A process that changes its map without pause gets 2% of a CPU at first, and soon 0.5%. */
#define REST_PER_COST 50
#define REST_STEPS 4
#define MIN_REST (20 * NS_PER_MS)
#define MAX_BACKOFF_SHIFT 10

/* A job that waits for a process's lock for long gives up its place to the next. */
#define MAX_ACTIVE 4
#define MAX_RUNNING 256
#define ACTIVE_TIME (100 * NS_PER_MS)

static uint64_t initial_monotonic(int64_t clock_offset)
{
        return now_ns(CLOCK_MONOTONIC) - (uint64_t)clock_offset;
}

uint64_t queue_now(const struct queue *queue)
{
        return initial_monotonic(queue->clock_offset);
}

void queue_init(struct queue *queue, struct jobs *jobs, struct kernel_iterators iterators,
                void (*listed)(struct queue *queue, const struct queue_job *job))
{
        *queue = (struct queue){
                .jobs = jobs,
                .iterators = iterators,
                .listed = listed,
                .clock_offset = proc_monotonic_offset(getpid()),
                .waiting = TAILQ_HEAD_INITIALIZER(queue->waiting),
                .running = TAILQ_HEAD_INITIALIZER(queue->running),
        };
}

void queue_request(struct queue *queue, struct queue_entry *entry, uint64_t time)
{
        if (!entry->wanted)
                TAILQ_INSERT_TAIL(&queue->waiting, entry, link);
        if (!entry->wanted || time < entry->wanted)
                entry->wanted = time;
}

void queue_cancel(struct queue *queue, struct queue_entry *entry)
{
        if (entry->wanted)
                TAILQ_REMOVE(&queue->waiting, entry, link);
        if (entry->job)
                entry->job->entry = NULL;
}

static struct queue_job *queue_job_of(struct job *job)
{
        return (struct queue_job *)((char *)job - offsetof(struct queue_job, job));
}

static void run_job(struct job *base)
{
        struct queue_job *job = queue_job_of(base);

        job->began = initial_monotonic(job->clock_offset);
        job->result = map_listing_read(&job->listing, job->iterators, job->pid);
        job->ended = initial_monotonic(job->clock_offset);
        job->cost = now_ns(CLOCK_THREAD_CPUTIME_ID);
}

static void rest_after(struct queue *queue, struct queue_entry *entry, const struct queue_job *job)
{
        entry->job = NULL;
        if (job->result < 0) {
                uint64_t backoff = NS_PER_MS << min_u64(entry->n_failures++, MAX_BACKOFF_SHIFT);

                entry->rest_until = job->ended + max_u64(backoff, job->cost);
                queue_request(queue, entry, job->wanted);
        } else {
                entry->n_failures = 0;
                entry->n_rests += entry->n_rests < REST_STEPS;
                entry->rest_until =
                        job->ended + max_u64(MIN_REST, job->cost * REST_PER_COST * entry->n_rests);
        }
}

static void finish_job(struct job *base)
{
        struct queue_job *job = queue_job_of(base);
        struct queue *queue = job->queue;

        TAILQ_REMOVE(&queue->running, job, link);
        queue->listed(queue, job);
        if (job->entry)
                rest_after(queue, job->entry, job);
        map_listing_deinit(&job->listing);
        free(job);
}

static int start_job(struct queue *queue, struct queue_entry *entry, uint64_t now)
{
        struct queue_job *job = malloc(sizeof(*job));

        if (!job)
                return -ENOMEM;

        *job = (struct queue_job){
                .entry = entry,
                .job = { .run = run_job, .done = finish_job },
                .queue = queue,
                .iterators = queue->iterators,
                .clock_offset = queue->clock_offset,
                .pid = entry->pid,
                .wanted = entry->wanted,
                .started = now,
        };
        TAILQ_REMOVE(&queue->waiting, entry, link);
        entry->wanted = 0;
        entry->urgent = false;
        entry->job = job;
        TAILQ_INSERT_TAIL(&queue->running, job, link);
        jobs_start(queue->jobs, &job->job);
        return 0;
}

uint64_t queue_run(struct queue *queue, uint64_t hurry_until)
{
        uint64_t now = queue_now(queue), next_due = QUEUE_NEVER;
        size_t n_running = 0, n_active = 0;
        struct queue_entry *entry, *next;
        struct queue_job *job;

        TAILQ_FOREACH(job, &queue->running, link) {
                n_running++;
                n_active += now - job->started < ACTIVE_TIME;
        }

        TAILQ_FOREACH_SAFE(entry, &queue->waiting, link, next) {
                bool hurried =
                        (entry->urgent || entry->wanted <= hurry_until) && entry->n_failures == 0;

                if (n_running >= MAX_RUNNING)
                        return QUEUE_NEVER;
                if (entry->job)
                        continue;
                if (entry->rest_until > now && !hurried) {
                        next_due = min_u64(next_due, entry->rest_until);
                        continue;
                }
                if (n_active >= MAX_ACTIVE || start_job(queue, entry, now) < 0)
                        return now + ACTIVE_TIME;
                n_running++;
                n_active++;
        }
        return next_due;
}

bool queue_owes(const struct queue *queue, uint64_t time, uint64_t stuck_before)
{
        const struct queue_entry *entry;
        const struct queue_job *job;

        TAILQ_FOREACH(job, &queue->running, link)
                if (job->entry && job->wanted <= time && job->started >= stuck_before)
                        return true;

        TAILQ_FOREACH(entry, &queue->waiting, link)
                if (entry->wanted <= time && (!entry->job || entry->job->started >= stuck_before))
                        return true;
        return false;
}
