/* SPDX-License-Identifier: MIT */
#include "ctl/process/errand.h"

#include <semaphore.h>
#include <stdatomic.h>

#include "base/alloc.h"
#include "base/now.h"
#include "ctl/process/thread.h"

struct runner {
        pthread_t thread;
        sem_t given, done;
        atomic_bool decided; /* by whoever is first: the errand's end, or the caller's patience */
        void (*run)(void *data); /* NULL ends the thread */
        void (*discard)(void *data);
        max_align_t data[];
};

static void *serve(void *userdata)
{
        struct runner *runner = userdata;

        while (TEMP_FAILURE_RETRY(sem_wait(&runner->given)) == 0 && runner->run) {
                runner->run(runner->data);
                if (atomic_exchange(&runner->decided, true)) {
                        runner->discard(runner->data);
                        break;
                }
                sem_post(&runner->done);
        }
        free(runner);
        return NULL;
}

static struct runner *runner_new(const struct errands *errands)
{
        CLEANUP(freep) struct runner *runner = xcalloc(1, sizeof(*runner) + errands->size);

        runner->discard = errands->discard;
        sem_init(&runner->given, false, 0);
        sem_init(&runner->done, false, 0);
        return thread_start(&runner->thread, serve, runner) < 0 ? NULL : STEAL(runner);
}

uint64_t errands_work(const struct errands *errands)
{
        clockid_t clock;

        if (!errands->runner || pthread_getcpuclockid(errands->runner->thread, &clock) != 0)
                return 0;
        return now_ns(clock);
}

static bool ends_within_a_second(struct runner *runner)
{
        struct timespec end;

        clock_gettime(CLOCK_MONOTONIC, &end);
        end.tv_sec++;
        return TEMP_FAILURE_RETRY(sem_clockwait(&runner->done, CLOCK_MONOTONIC, &end)) == 0;
}

/* Counting the waits, not the time, passes over a pause in which we were all stopped. */
static bool await(const struct errands *errands)
{
        uint64_t work = 0;

        for (unsigned n_idle = 0; n_idle < ERRAND_PATIENCE_S;) {
                if (ends_within_a_second(errands->runner))
                        return true;

                uint64_t before = work;
                work = errands_work(errands);
                n_idle = work == before ? n_idle + 1 : 0;
        }
        return atomic_exchange(&errands->runner->decided, true) &&
               TEMP_FAILURE_RETRY(sem_wait(&errands->runner->done)) == 0;
}

bool errands_run(struct errands *errands, void (*run)(void *data), void *data)
{
        struct runner *runner = errands->runner = errands->runner ?: runner_new(errands);

        /* Without a thread there is no deadline, but most calls need none. */
        if (!runner) {
                run(data);
                return true;
        }

        pthread_t thread = runner->thread;
        runner->run = run;
        runner->decided = false;
        memcpy(runner->data, data, errands->size);
        sem_post(&runner->given);
        if (!await(errands)) {
                pthread_detach(thread);
                errands->runner = NULL;
                return false;
        }
        memcpy(data, runner->data, errands->size);
        return true;
}

void errands_stop(struct errands *errands)
{
        struct runner *runner = STEAL(errands->runner);

        if (!runner)
                return;

        pthread_t thread = runner->thread;
        runner->run = NULL;
        sem_post(&runner->given);
        pthread_join(thread, NULL);
}
