/* SPDX-License-Identifier: MIT */
#include "report.h"

#include <poll.h>
#include <unistd.h>

#include "adapters/agent/replay.h"
#include "daemon-link.h"
#include "live-code.h"
#include "record.h"
#include "runtimes.h"

static struct jitdump *_Atomic handle;

static _Atomic pid_t owner;        /* tells a child of vfork(), which runs no fork handler */
static _Atomic uint64_t next_look; /* on the coarse clock */

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct replay replay;
static struct stamp replayed; /* all code that was sent again has an earlier time */
static bool (*_Atomic filter)(const struct jitdump_code *code);

static void lock(void)
{
        pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
        pthread_mutex_unlock(&mutex);
}

static bool awaits_answer(void)
{
        return !handle->session->welcomed && descriptor_get(&handle->link.socket) >= 0;
}

static void await_answer(uint64_t duration)
{
        struct patience patience = { .duration = duration };

        for (uint64_t left; awaits_answer() && (left = patience_left(&patience)) > 0;) {
                poll(&(struct pollfd){ .fd = handle->link.socket.fd, .events = POLLIN }, 1,
                     (int)(left / NS_PER_MS) + 1);
                link_request(handle, LINK_LOOK, &patience);
        }
}

static void hang_up(void)
{
        struct patience patience = { .duration = DAEMON_WELCOME_WAIT };

        if (!link_lock(handle, &patience))
                return;
        descriptor_close(&handle->link.socket);
        handle->session->welcomed = false;
        link_unlock(handle, &patience);
}

static void send_again(const struct jitdump_code *code)
{
        if (!filter || filter(code))
                jitdump_load_code(handle, code);
}

static void look(enum daemon_occasion occasion)
{
        if (occasion == DAEMON_NEW_CREDENTIALS)
                hang_up();
        link_request(handle, LINK_LOOK, &(struct patience){ 0 });
        if (occasion >= DAEMON_LAST_CHANCE)
                await_answer(occasion == DAEMON_LAST_CHANCE ? DAEMON_LAST_WELCOME_WAIT
                                                            : DAEMON_WELCOME_WAIT);

        if (handle->session->welcomed && replay_poll(&replay, handle) != 0) {
                live_code_visit(send_again);
                replayed = report_now();
        }
        store_relaxed(&next_look, clock_ns(CLOCK_MONOTONIC_COARSE) +
                                          (awaits_answer() ? 1 : DAEMON_PASSING_INTERVAL));
}

void report_tend(enum daemon_occasion occasion)
{
        if (!load_relaxed(&handle) ||
            (occasion < DAEMON_FORK && clock_ns(CLOCK_MONOTONIC_COARSE) < load_relaxed(&next_look)))
                return;

        UNNOTICED;
        /* A signal handler may have interrupted the thread that has the lock. */
        if (!report_is_own() || pthread_mutex_trylock(&mutex) != 0)
                return;
        if (daemon_may_serve())
                look(occasion);
        else
                store_relaxed(&next_look,
                              clock_ns(CLOCK_MONOTONIC_COARSE) + DAEMON_PASSING_INTERVAL);
        unlock();
}

/* A child needs the id of our capture. */
static void before_fork(void)
{
        if (handle && !handle->session->welcomed)
                report_tend(DAEMON_FORK);
        lock();
}

/* A worker may compile nothing, and yet run what it has inherited. */
static void in_child(void)
{
        store_relaxed(&owner, getpid());
        store_relaxed(&next_look, 0);
        unlock();
}

static void watch_forks(void)
{
        pthread_atfork(before_fork, unlock, in_child);
}

static void open_handle(const char *runtime)
{
        static pthread_once_t once = PTHREAD_ONCE_INIT;
        /* These two take locks under which another thread may report. */
        struct jitdump_options options = { .size = sizeof(options),
                                           .runtime = runtimes_first_of(runtime) };
        struct jitdump *opened;

        pthread_once(&once, watch_forks);
        lock();
        if (!handle && jitdump_open(&options, &opened) == 0) {
                handle = opened;
                await_answer(DAEMON_WELCOME_WAIT);
        }
        unlock();
}

struct jitdump *report_handle(const char *runtime)
{
        UNNOTICED;

        if (!handle && daemon_may_serve())
                open_handle(runtime);
        store_relaxed(&owner, getpid());
        return handle;
}

/* A filter that the program has added since may kill it for the calls that wake the daemon. */
static bool may_send(const void *address, size_t size)
{
        store_relaxed(&owner, getpid());
        if (daemon_may_serve())
                return true;
        replay_leave_gap(handle, address, size, 0);
        replay_owe(&replay);
        return false;
}

/* Else the code that a change replaces, having been sent again since, would outlast the change. */
static struct stamp past_replay(struct stamp stamp)
{
        if (!replayed.clock || (stamp.clock == replayed.clock && stamp.time > replayed.time))
                return stamp;
        return stamp.clock == replayed.clock ? replayed : report_now();
}

static int send_load(struct jitdump_code code)
{
        if (code.timestamp) {
                struct stamp stamp = past_replay((struct stamp){ code.clock, code.timestamp });

                code.clock = stamp.clock;
                code.timestamp = stamp.time;
        }
        return jitdump_load_code(handle, &code);
}

void report_load(const struct jitdump_code *code)
{
        UNNOTICED;

        if (!handle || code->code_size == 0)
                return;
        report_tend(DAEMON_RECORD);
        lock();
        if (may_send(code->address, code->code_size) && send_load(*code) == -EINVAL) {
                replay_leave_gap(handle, code->address, code->code_size, 0);
                live_code_remove(code->address, code->code_size, NULL);
        } else {
                live_code_add(code);
        }
        unlock();
}

static void send_unload(const struct jitdump_code *code)
{
        if (may_send(code->address, code->code_size))
                jitdump_unload(handle, code->address);
}

void report_unload(const void *address, size_t size)
{
        if (!handle)
                return;

        UNNOTICED;
        lock();
        live_code_remove(address, size, send_unload);
        unlock();
}

struct stamp report_now(void)
{
        enum wire_clock clock = handle ? load_relaxed(&handle->stamp_clock) : WIRE_CLOCK_MONOTONIC;

        return (struct stamp){ clock, stamp_now(clock) };
}

static struct stamp gap_begin; /* these two under the lock */
static uint64_t gap_last;

static void set_gap_times(struct stamp since, struct stamp until)
{
        until = past_replay(until);
        gap_begin = since;
        gap_last = until.clock == since.clock ? until.time : stamp_now(since.clock);
        /* The load that follows is to come after the gap. */
        if (until.clock != since.clock)
                replayed = report_now();
}

static void send_gap(const struct jitdump_code *code)
{
        struct wire_record header = { .type = WIRE_RECORD_LOAD,
                                      .clock = (uint8_t)gap_begin.clock,
                                      .time = gap_begin.time,
                                      .address = (uintptr_t)code->address };

        record_drop_until(handle, header, code->code_size, gap_last);
}

void report_doubt(const void *address, size_t size, struct stamp since, struct stamp until)
{
        if (!handle)
                return;

        UNNOTICED;
        lock();
        set_gap_times(since, until);
        live_code_remove(address, size, send_gap);
        unlock();
}

void report_doubt_at_exit(const void *address, size_t size, struct stamp since, struct stamp until)
{
        if (pthread_mutex_trylock(&mutex) != 0)
                return;
        set_gap_times(since, until);
        live_code_visit_range(address, size, send_gap);
        unlock();
}

bool report_is_own(void)
{
        return handle && getpid() == load_relaxed(&owner);
}

bool report_is_open(void)
{
        return handle;
}

void report_forget(const void *address, size_t size)
{
        lock();
        live_code_remove(address, size, NULL);
        unlock();
}

void report_set_filter(bool (*is_current)(const struct jitdump_code *code))
{
        filter = is_current;
}
