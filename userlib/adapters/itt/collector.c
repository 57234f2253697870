/* SPDX-License-Identifier: MIT */
/* A collector for Intel's JIT Profiling API. */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "adapters/agent/replay.h"
#include "adapters/on-write.h"
#include "adapters/runtimes.h"
#include "handle.h"
#include "methods.h"
#include "seccomp.h"
#include "system.h"

#define IDLE_POLL_INTERVAL (250 * NS_PER_MS)

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct jitdump *handle;
static const void *_Atomic first_caller;

static struct replay replay;
static _Atomic uint64_t polled; /* on the coarse clock */
static pid_t poller;
static bool was_captured;

static void lock(void)
{
        pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
        pthread_mutex_unlock(&mutex);
}

/* There is no thread to do this, and a look costs system calls. */
static void catch_up(bool at_once)
{
        uint64_t now = clock_ns(CLOCK_MONOTONIC_COARSE);
        unsigned causes = 0;

        if (at_once || now != polled) {
                causes = replay_poll(&replay, handle);
                polled = now;
                poller = getpid();
        }
        if (causes)
                methods_restate(handle);
}

/* A child that never compiled is left alone. A filter added since may kill for a socket call. */
static void catch_up_unasked(void)
{
        if (poller == getpid() && seccomp_check_connect(handle->address.sun_path) == 0)
                catch_up(true);
}

/* numba compiles once, and may then run for days. */
static void on_write(void)
{
        uint64_t now = clock_ns(CLOCK_MONOTONIC_COARSE);

        if (now < load_relaxed(&polled) + IDLE_POLL_INTERVAL || pthread_mutex_trylock(&mutex) != 0)
                return;

        UNNOTICED;
        catch_up_unasked();
        polled = now;
        unlock();
}

static const char *find_runtime(void)
{
        Dl_info file;

        if (!dladdr(first_caller, &file))
                return NULL;

        const char *name = basename(file.dli_fname);
        if (strcmp(name, NUMBA_LIBRARY) == 0)
                return "numba";
        return strncmp(name, "libLLVM", strlen("libLLVM")) == 0 ? "llvm" : NULL;
}

static void start(void)
{
        struct jitdump_options options = { .size = sizeof(options), .runtime = find_runtime() };

        if (pthread_atfork(lock, unlock, unlock) != 0 || jitdump_open(&options, &handle) < 0)
                return;

        typeof(&jitdump_preload_on_write) subscribe = dlsym(RTLD_DEFAULT, ON_WRITE_SYMBOL);
        if (subscribe)
                subscribe(on_write);
        else
                dlerror(); /* The program is not to find our failure there. */
}

/* Each copy of the API's stub in a process calls it. */
unsigned Initialize(void)
{
        static pthread_once_t once = PTHREAD_ONCE_INIT;
        int saved_errno = errno;

        atomic_compare_exchange_strong(&first_caller, &(const void *){ NULL },
                                       __builtin_return_address(0));
        pthread_once(&once, start);
        errno = saved_errno;
        return handle ? ITT_SAMPLING_ON : ITT_NOTHING_RUNNING;
}

/* A process that compiles nothing more has no other chance. */
__attribute__((destructor)) static void finish(void)
{
        /* exit() may come from a signal handler that has interrupted an event. */
        if (pthread_mutex_trylock(&mutex) != 0)
                return;
        catch_up_unasked();
        unlock();
}

/* The API's entries give where a line ends, ours where it begins. Of equal ones the first wins. */
static size_t convert_lines(const struct itt_method *event, const char *file,
                            struct jitdump_line *lines)
{
        unsigned begin = 0;
        size_t n = 0;

        for (size_t i = 0; i < event->n_lines && begin < event->size; i++) {
                const struct itt_line *line = &event->lines[i];

                if (line->end <= begin)
                        continue;
                lines[n++] =
                        (struct jitdump_line){ .file = file, .offset = begin, .line = line->line };
                begin = line->end;
        }
        return n;
}

static bool load(const void *engine, const struct itt_method *event, const char *file)
{
        struct jitdump_line *lines = NULL;

        if (!event->address || event->size == 0)
                return false;

        catch_up(false);
        const struct method *method = methods_add(engine, event, file);
        if (!method) {
                methods_forget(event->address, event->size);
                replay_leave_gap(handle, event->address, event->size, 0);
                return false;
        }

        /* Engines in one file share their ids, so what an event says goes first. */
        const char *name = event->name ?: method->name;
        if (!file && strcmp(name, method->name) == 0)
                file = method->file;
        if (file && event->lines && event->n_lines > 0)
                lines = calloc(event->n_lines, sizeof(*lines));

        struct jitdump_code code = {
                .size = sizeof(code),
                .name = name,
                .address = event->address,
                .code_size = event->size,
                .lines = lines,
                .n_lines = lines ? convert_lines(event, file, lines) : 0,
        };

        int r = jitdump_load_code(handle, &code);
        if (r == -EINVAL)
                replay_leave_gap(handle, code.address, code.code_size, 0);
        else if (r < 0 && r != -EMSGSIZE && was_captured)
                replay_owe(&replay);
        was_captured |= r == 0;
        free(lines);
        return r == 0;
}

static bool dispatch(const void *engine, unsigned event, const void *data)
{
        const struct itt_method *method = data;
        const struct itt_update_v2 *update = data;

        switch (event) {
        case ITT_LOAD:
                return load(engine, method, ((const struct itt_load *)data)->file);
        case ITT_LOAD_V2:
        case ITT_LOAD_V3:
                return load(engine, method, ((const struct itt_load_v2 *)data)->file);
        case ITT_UNLOAD:
                methods_unload(handle, engine, method->id);
                return true;
        case ITT_UPDATE:
                return jitdump_patch(handle, method->address, NULL, method->size) == 0;
        case ITT_UPDATE_V2:
                return jitdump_patch(handle, update->address, NULL, update->size) == 0;
        case ITT_INLINE_LOAD:
                /* Its code is its parent's, and a jitdump has no inline frames. */
                return true;
        default:
                return false;
        }
}

/* Each engine links its own copy of the API's stub, so the caller's file tells them apart. */
static const void *find_engine(const void *caller)
{
        /* dladdr() reads all symbols of the file. */
        static _Thread_local const void *last_caller, *engine;
        Dl_info file;

        if (caller != last_caller)
                engine = dladdr(caller, &file) ? file.dli_fbase : NULL;
        last_caller = caller;
        return engine;
}

unsigned NotifyEvent(unsigned event, void *data)
{
        int saved_errno = errno;

        /* Another engine in the process may go on, so a shutdown closes nothing. */
        if (!handle || !data)
                return event == ITT_SHUTDOWN;

        /* Outside our lock, as it takes the loader's. */
        const void *engine = find_engine(__builtin_return_address(0));

        lock();
        bool done = dispatch(engine, event, data);
        unlock();
        errno = saved_errno;
        return done;
}
