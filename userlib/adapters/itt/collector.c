/* SPDX-License-Identifier: MIT */
/* A collector for Intel's JIT Profiling API, through which PHP reports its code. */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "journal.h"
#include "methods.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct jitdump *handle;

static void lock(void)
{
        pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
        pthread_mutex_unlock(&mutex);
}

static void start(void)
{
        bool php = dlsym(RTLD_DEFAULT, "zend_execute");
        struct jitdump_options options = { .size = sizeof(options), .runtime = php ? "php" : NULL };

        if (pthread_atfork(lock, unlock, unlock) == 0 && jitdump_open(&options, &handle) == 0 &&
            php)
                journal_open();
}

/* Each copy of the API's stub in a process calls it. */
unsigned Initialize(void)
{
        static pthread_once_t once = PTHREAD_ONCE_INIT;
        int saved_errno = errno;

        pthread_once(&once, start);
        errno = saved_errno;
        return handle ? ITT_SAMPLING_ON : ITT_NOTHING_RUNNING;
}

/* A worker that compiles nothing more has no other chance. */
__attribute__((destructor)) static void finish(void)
{
        /* exit() may come from a signal handler that has interrupted an event. */
        if (pthread_mutex_trylock(&mutex) != 0)
                return;
        if (journal_is_behind())
                journal_catch_up(handle);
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
        const struct method *method =
                event->address && event->size > 0 ? methods_add(engine, event, file) : NULL;
        struct jitdump_line *lines = NULL;

        if (!method)
                return false;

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

        journal_catch_up(handle);
        journal_append(&code);

        int r = jitdump_load_code(handle, &code);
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
