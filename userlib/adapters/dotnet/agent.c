/* SPDX-License-Identifier: MIT */
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <time.h>

#include "adapters/agent/handover.h"
#include "adapters/agent/replay.h"
#include "adapters/agent/thread.h"
#include "agent.h"
#include "report.h"

#define POLL_INTERVAL_S 1
#define EXIT_FLUSH_MS 100

static struct {
        struct clr_info *runtime;
        struct jitdump *jitdump; /* never closed, since events may arrive until the process ends */
        bool subscribed, watching;

        /* The diagnostics thread begins a handover, and must not wait: ours needs it to finish. */
        struct handover handover;
        atomic_bool handing_over;
        sem_t begun;
} agent;

static bool await_handover(void)
{
        struct timespec deadline;

        clock_gettime(CLOCK_MONOTONIC, &deadline);
        deadline.tv_sec += POLL_INTERVAL_S;
        return sem_clockwait(&agent.begun, CLOCK_MONOTONIC, &deadline) == 0;
}

/* A warm runtime has no events to poll from. */
static void *watch_for_daemon(void *unused)
{
        struct replay replay = { 0 };
        bool complete = false;

        pthread_setname_np(pthread_self(), "jitdump");
        for (;;) {
                if (await_handover()) {
                        struct handover handover = agent.handover;

                        if (handover_await_daemon(&handover, agent.jitdump) || !complete)
                                complete = report_existing_code();
                        atomic_store(&agent.handing_over, false);
                        handover_finish(&handover, complete ? agent.jitdump : NULL);
                } else {
                        handover_follow_daemon();
                        if (replay_poll(&replay, agent.jitdump))
                                complete = report_existing_code();
                }
                if (!complete)
                        replay_owe(&replay);
        }
        return NULL;
}

static bool start_watching(void)
{
        sem_init(&agent.begun, 0, 0);
        return thread_start(watch_for_daemon);
}

/* Subscribes before existing code is listed, so that no method falls between the two. */
hresult agent_start(void)
{
        agent.subscribed = agent.subscribed || report_new_code(agent.runtime, agent.jitdump);
        agent.watching = agent.watching || (agent.subscribed && start_watching());
        if (agent.watching) {
                atomic_store(&agent.handing_over, true);
                sem_post(&agent.begun);
        } else {
                handover_finish(&agent.handover, NULL);
        }
        return S_OK;
}

static hresult initialize(struct clr_info *runtime)
{
        struct jitdump_options options = {
                .size = sizeof(options),
                .runtime = "dotnet",
                .socket_path = handover_socket_path(),
        };

        hresult r = CLR_CALL(runtime, query_interface, &clr_info_12, &agent.runtime);
        if (r >= 0)
                r = CLR_CALL(agent.runtime, set_event_mask_2, 0, CLR_HIGH_MONITOR_EVENT_PIPE);
        if (r >= 0 && jitdump_open(&options, &agent.jitdump) < 0)
                r = E_FAIL;
        return r;
}

hresult agent_attach(struct clr_info *runtime, const char *argument)
{
        if (atomic_load(&agent.handing_over))
                return (hresult)DOTNET_AGENT_BUSY;
        if (handover_begin(&agent.handover, argument) < 0)
                return E_FAIL;

        if (agent.jitdump) {
                agent_start();
                return (hresult)DOTNET_AGENT_RESIDENT;
        }

        hresult r = initialize(runtime);
        if (r < 0)
                handover_finish(&agent.handover, NULL);
        return r;
}

hresult agent_stop(void)
{
        /* samply reads a dump for the last time when the process exits. */
        if (agent.jitdump)
                jitdump_flush(agent.jitdump, EXIT_FLUSH_MS);
        return S_OK;
}
