/* SPDX-License-Identifier: MIT */
#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "lines.h"
#include "names.h"
#include "report.h"

struct stub {
        char *name;
        const void *code;
        size_t size;
};

struct stubs {
        struct stub *items;
        size_t count;
        size_t capacity;
};

static struct jitdump *jitdump;

/*
 * Names and lines take work, which is wasted from the moment that a load finds no daemon until all
 * code is sent again. Counting those rounds keeps a slow thread from muting the next one.
 */
static atomic_uint current_round = 1, unheard_round;

/* Set while this thread has the JVM repeat its stubs. */
static _Thread_local struct stubs *repeated_stubs;

static void JNICALL on_method_load(jvmtiEnv *jvmti, jmethodID method, jint size, const void *code,
                                   jint map_size, const jvmtiAddrLocationMap *map,
                                   const void *compile_info)
{
        unsigned round = atomic_load(&current_round);
        struct lines lines;

        if (round == atomic_load(&unheard_round))
                return;

        char *name = names_method(jvmti, method);
        lines_init(&lines, jvmti, method, code, (size_t)size, compile_info);

        struct jitdump_code load = {
                .size = sizeof(load),
                .name = name ?: "unknown Java method",
                .address = code,
                .code_size = (size_t)size,
                .lines = lines.entries,
                .n_lines = lines.n_entries,
        };
        if (jitdump_load_code(jitdump, &load) == -ENOTCONN)
                atomic_store(&unheard_round, round);

        lines_deinit(&lines);
        free(name);
}

static void JNICALL on_method_unload(jvmtiEnv *jvmti, jmethodID method, const void *code)
{
        jitdump_unload(jitdump, code);
}

static bool stubs_add(struct stubs *stubs, const char *name, const void *code, size_t size)
{
        if (stubs->count == stubs->capacity) {
                size_t capacity = 2 * stubs->capacity + 64;
                struct stub *items = reallocarray(stubs->items, capacity, sizeof(*items));

                if (!items)
                        return false;
                stubs->items = items;
                stubs->capacity = capacity;
        }

        char *copy = strdup(name);
        if (!copy)
                return false;
        stubs->items[stubs->count++] = (struct stub){ copy, code, size };
        return true;
}

/* The interpreter, adapters, intrinsics and all else that is not a compiled method. */
static void JNICALL on_stub(jvmtiEnv *jvmti, const char *name, const void *code, jint size)
{
        if (size <= 0)
                return;
        if (!name || !*name)
                name = "unknown JVM stub";
        if (!repeated_stubs || !stubs_add(repeated_stubs, name, code, (size_t)size))
                jitdump_load(jitdump, name, code, (size_t)size);
}

static int stub_compare_larger_first(const void *a, const void *b)
{
        const struct stub *left = a, *right = b;

        return (left->size < right->size) - (left->size > right->size);
}

/* HotSpot repeats a buffer after the stubs inside it. In that order it would hide their names. */
static void report_existing_stubs(jvmtiEnv *jvmti)
{
        struct stubs stubs = { 0 };

        repeated_stubs = &stubs;
        (*jvmti)->GenerateEvents(jvmti, JVMTI_EVENT_DYNAMIC_CODE_GENERATED);
        repeated_stubs = NULL;
        if (!stubs.items)
                return;

        qsort(stubs.items, stubs.count, sizeof(*stubs.items), stub_compare_larger_first);
        for (struct stub *stub = stubs.items; stub < stubs.items + stubs.count; stub++) {
                jitdump_load(jitdump, stub->name, stub->code, stub->size);
                free(stub->name);
        }
        free(stubs.items);
}

void report_existing_methods(jvmtiEnv *jvmti)
{
        (*jvmti)->GenerateEvents(jvmti, JVMTI_EVENT_COMPILED_METHOD_LOAD);
}

void report_existing_code(jvmtiEnv *jvmti)
{
        atomic_fetch_add(&current_round, 1);
        report_existing_stubs(jvmti);
        report_existing_methods(jvmti);
}

void report_init(struct jitdump *handle, jvmtiEventCallbacks *callbacks)
{
        jitdump = handle;
        callbacks->CompiledMethodLoad = on_method_load;
        callbacks->CompiledMethodUnload = on_method_unload;
        callbacks->DynamicCodeGenerated = on_stub;
}
