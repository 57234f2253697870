/* SPDX-License-Identifier: MIT */
/* Mono tells each of its profilers of all code that it makes. We are one, beside the user's. */
#include "address-map.h"
#include "code-memory.h"
#include "loaded.h"
#include "report.h"
#include "runtime.h"

/* MonoProfilerCodeBufferType, of mono/metadata/profiler.h. */
enum {
        BUFFER_METHOD = 0,
        BUFFER_SPECIFIC_TRAMPOLINE = 5
};

static const char *const stub_names[] = {
        [1] = "(trampoline) method",
        [2] = "(trampoline) unbox",
        [3] = "(trampoline) interface dispatch",
        [4] = "(trampoline) generics",
        [6] = "(trampoline) helper",
        [7] = "(trampoline) monitor",
        [8] = "(trampoline) delegate invoke",
        [9] = "(trampoline) exception handling",
};

static char *(*mono_method_full_name)(const void *method, int32_t with_signature);
static void (*mono_free)(void *);

/* Code is freed by the chunk, whose size Mono tells only as it makes it. */
static struct address_map chunk_sizes;
static pthread_mutex_t chunks_mutex = PTHREAD_MUTEX_INITIALIZER;

static void on_chunk_destroyed(void *profiler, const void *address)
{
        pthread_mutex_lock(&chunks_mutex);
        const uintptr_t *known = address_map_find(&chunk_sizes, address);
        size_t size = known ? *known : 0;

        address_map_remove(&chunk_sizes, address);
        pthread_mutex_unlock(&chunks_mutex);
        report_unload(address, size);
}

static void on_chunk_created(void *profiler, const void *address, uintptr_t size)
{
        pthread_mutex_lock(&chunks_mutex);
        address_map_put(&chunk_sizes, address, &size, sizeof(size));
        pthread_mutex_unlock(&chunks_mutex);
}

/* Mono makes the trampolines that all others jump to before it begins to tell its profilers. */
static void report_first_trampolines(const char *first_code)
{
        const char *start = code_memory_start(first_code);

        if (start)
                report_code("(trampoline) to the runtime", start, (size_t)(first_code - start));
}

/* Unlike jit_done, this comes once for each method, before it can run, and never for AOT code. */
static void on_code(void *profiler, const void *address, uint64_t size, int type, const void *data)
{
        static atomic_bool begun;
        char text[256];

        if (!atomic_exchange(&begun, true))
                report_first_trampolines(address);
        if (type == BUFFER_METHOD) {
                char *name = mono_method_full_name(data, true);

                report_code(name, address, size);
                mono_free(name);
        } else if (type == BUFFER_SPECIFIC_TRAMPOLINE && data) {
                snprintf(text, sizeof(text), "(trampoline) %s", (const char *)data);
                report_code(text, address, size);
        } else {
                const char *name = (size_t)type < N_ELEMENTS(stub_names) ? stub_names[type] : NULL;

                report_code(name ?: "(trampoline)", address, size);
        }
}

static void switch_on(struct command *command)
{
        typedef void setter(void *profiler, void *callback);
        void *(*create)(void *state) = loaded_symbol("mono_profiler_create");
        setter *set_created = loaded_symbol("mono_profiler_set_jit_chunk_created_callback");
        setter *set_destroyed = loaded_symbol("mono_profiler_set_jit_chunk_destroyed_callback");
        setter *set_code = loaded_symbol("mono_profiler_set_jit_code_buffer_callback");

        mono_method_full_name = loaded_symbol("mono_method_full_name");
        mono_free = loaded_symbol("mono_free");
        if (!set_created || !set_destroyed || !set_code || !mono_method_full_name || !mono_free ||
            !report_handle("mono"))
                return;

        void *profiler = create(NULL);
        set_created(profiler, on_chunk_created);
        set_destroyed(profiler, on_chunk_destroyed);
        set_code(profiler, on_code);
        code_memory_watch();
}

const struct runtime preload_mono = {
        .symbol = "mono_profiler_create",
        .switch_on = switch_on,
};
