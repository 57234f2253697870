/* SPDX-License-Identifier: MIT */
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/param.h>

#include "adapters/agent/replay.h"
#include "layout.h"
#include "lines.h"
#include "names.h"
#include "record.h"
#include "report.h"

static struct jitdump *_Atomic jitdump;

/*
 * Names and lines take work, which is wasted from the moment that a load finds no daemon until all
 * code is sent again. Counting those rounds keeps a slow thread from muting the next one.
 */
static atomic_uint current_round = 1, unheard_round;

bool report_is_heard(void)
{
        return atomic_load(&current_round) != atomic_load(&unheard_round);
}

static void send_load(const struct jitdump_code *code, const struct hotspot_frame *frame,
                      size_t frame_size)
{
        unsigned round = atomic_load(&current_round);
        struct load_extras extras = {
                .frame = frame,
                .frame_size = frame_size,
                .bytecode = frame->kind == HOTSPOT_BYTECODE,
        };

        if (record_load(jitdump, code, &extras) == -ENOTCONN)
                atomic_store(&unheard_round, round);
}

void report_load(const struct jitdump_code *code, const struct hotspot_frame *frame)
{
        send_load(code, frame, sizeof(*frame));
}

static void report_method(const struct jitdump_code *code, const struct hotspot_frame *frame)
{
        struct relocations table = frame->kind == HOTSPOT_COMPILED
                                           ? layout_relocations(code->address)
                                           : (struct relocations){ 0 };
        struct {
                struct hotspot_frame frame;
                struct hotspot_relocation entries[];
        } * section;
        size_t room = MIN((size_t)(table.end - table.start),
                          (WIRE_FRAME_MAX - sizeof(*section)) / sizeof(*section->entries));

        section = malloc(sizeof(*section) + room * sizeof(*section->entries));
        if (!section) {
                report_load(code, frame);
                return;
        }

        size_t count =
                relocations_read(table, code->address, code->code_size, section->entries, room);
        section->frame = *frame;
        section->frame.relocations_offset = sizeof(*frame);
        send_load(code, &section->frame, sizeof(*section) + count * sizeof(*section->entries));
        free(section);
}

static const char *tier_name(const struct hotspot_frame *frame)
{
        static const char *const names[][TIER_MAX + 1] = {
                { "Native", "Tier1", "Tier2", "Tier3", "Tier4" },
                { NULL, "Tier1OSR", "Tier2OSR", "Tier3OSR", "Tier4OSR" },
        };

        return frame->kind == HOTSPOT_COMPILED ? names[frame->osr][frame->tier] : NULL;
}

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
        struct lines lines;

        if (!report_is_heard()) {
                replay_leave_gap(jitdump, code, (size_t)size, 0);
                return;
        }

        struct hotspot_frame frame = layout_compiled(code, &size);
        lines_init(&lines, jvmti, method, code, (size_t)size, compile_info);
        char *name = lines.name ? NULL : names_method(jvmti, method);

        struct jitdump_statistics statistics = {
                .size = sizeof(statistics),
                .opt_level = tier_name(&frame),
                .il_bytes = bytecode_size(jvmti, method),
        };
        struct jitdump_code load = {
                .size = sizeof(load),
                .name = lines.name ?: name ?: UNKNOWN_METHOD,
                .address = code,
                .code_size = (size_t)size,
                .lines = lines.entries,
                .n_lines = lines.n_entries,
                .inlines = lines.inlines,
                .n_inlines = lines.n_inlines,
                .statistics = &statistics,
        };
        report_method(&load, &frame);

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
        if (size <= 0)
                return;

        struct hotspot_frame frame = layout_stub(code, (size_t)size);
        struct jitdump_code load = {
                .size = sizeof(load),
                .name = name && *name ? name : "unknown JVM stub",
                .address = code,
                .code_size = (size_t)size,
        };
        report_load(&load, &frame);
}

bool report_existing_methods(jvmtiEnv *jvmti)
{
        return (*jvmti)->GenerateEvents(jvmti, JVMTI_EVENT_COMPILED_METHOD_LOAD) ==
               JVMTI_ERROR_NONE;
}

bool report_existing_code(jvmtiEnv *jvmti)
{
        atomic_fetch_add(&current_round, 1);

        jvmtiError error = (*jvmti)->GenerateEvents(jvmti, JVMTI_EVENT_DYNAMIC_CODE_GENERATED);
        return report_existing_methods(jvmti) && error == JVMTI_ERROR_NONE;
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
