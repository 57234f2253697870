/* SPDX-License-Identifier: MIT */
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "lines.h"
#include "names.h"
#include "report.h"

static struct jitdump *_Atomic jitdump;

/*
 * Names and lines take work, which is wasted from the moment that a load finds no daemon until all
 * code is sent again. Counting those rounds keeps a slow thread from muting the next one.
 */
static atomic_uint current_round = 1, unheard_round;

/* Of the method itself, without what was inlined. 0 for a native one. */
static uint64_t bytecode_size(jvmtiEnv *jvmti, jmethodID method)
{
        jlocation first, last;

        if ((*jvmti)->GetMethodLocation(jvmti, method, &first, &last) != JVMTI_ERROR_NONE ||
            first < 0)
                return 0;
        return (uint64_t)(last - first + 1);
}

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

        struct jitdump_statistics statistics = {
                .size = sizeof(statistics),
                .il_bytes = bytecode_size(jvmti, method),
        };
        struct jitdump_code load = {
                .size = sizeof(load),
                .name = name ?: "unknown Java method",
                .address = code,
                .code_size = (size_t)size,
                .lines = lines.entries,
                .n_lines = lines.n_entries,
                .statistics = &statistics,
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

/* The interpreter, adapters, intrinsics and all else that is not a compiled method. */
static void JNICALL on_stub(jvmtiEnv *jvmti, const char *name, const void *code, jint size)
{
        if (size > 0)
                jitdump_load(jitdump, name && *name ? name : "unknown JVM stub", code,
                             (size_t)size);
}

void report_existing_methods(jvmtiEnv *jvmti)
{
        (*jvmti)->GenerateEvents(jvmti, JVMTI_EVENT_COMPILED_METHOD_LOAD);
}

void report_existing_code(jvmtiEnv *jvmti)
{
        atomic_fetch_add(&current_round, 1);
        (*jvmti)->GenerateEvents(jvmti, JVMTI_EVENT_DYNAMIC_CODE_GENERATED);
        report_existing_methods(jvmti);
}

void report_to(struct jitdump *handle)
{
        jitdump = handle;
}

void report_init(jvmtiEventCallbacks *callbacks)
{
        callbacks->CompiledMethodLoad = on_method_load;
        callbacks->CompiledMethodUnload = on_method_unload;
        callbacks->DynamicCodeGenerated = on_stub;
}
