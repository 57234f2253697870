/* SPDX-License-Identifier: MIT */
#include "unwind/unwind.h"

#include "unwind/frame.h"
#include "unwind/hotspot.h"

/* In the order of the kernel's enum perf_event_x86_regs. */
static const enum reg x86_registers[] = {
        X86_RAX, X86_RBX,   X86_RCX,   X86_RDX,   X86_RSI,   X86_RDI,   X86_RBP,   X86_RSP,
        X86_RIP, X86_COUNT, X86_COUNT, X86_COUNT, X86_COUNT, X86_COUNT, X86_COUNT, X86_COUNT,
        X86_R8,  X86_R9,    X86_R10,   X86_R11,   X86_R12,   X86_R13,   X86_R14,   X86_R15,
};

/* And of its enum perf_event_arm_regs, from x29 on. */
#define ARM64_FIRST_SAMPLED 29
static const enum reg arm64_registers[] = { ARM64_FP, ARM64_LR, ARM64_SP, ARM64_PC };

static bool is_arm64(const struct header *header)
{
        return strcmp(header->info.architecture, "aarch64") == 0;
}

int unwind_check(const struct header *header)
{
        const struct input *input = header->input;

        if (header->is_pipe)
                return error_set(input->error, -EINVAL,
                                 "%s was recorded to a pipe; record to a file to have it unwound",
                                 input->name);
        if (strcmp(header->info.architecture, "x86_64") != 0 && !is_arm64(header) &&
            header->info.architecture[0])
                return error_set(input->error, -EINVAL,
                                 "%s is not of x86-64 or arm64, whose stacks alone can be unwound",
                                 input->name);
        for (size_t i = 0; i < header->n_attributes; i++)
                if (attr_copies_stacks(&header->attributes[i].attr))
                        return 0;
        return error_set(input->error, -EINVAL,
                         "%s has no copies of stacks to unwind; record with --call-graph dwarf",
                         input->name);
}

void unwind_init_cache(struct code_cache *cache, const struct header *header)
{
        *cache = (struct code_cache){ .is_arm64 = is_arm64(header) };
        libraries_init(&cache->libraries, header);
}

/* X86_COUNT for one that is not followed. */
static enum reg sampled_register(const struct code_cache *cache, size_t bit)
{
        if (!cache->is_arm64)
                return bit < N_ELEMENTS(x86_registers) ? x86_registers[bit] : X86_COUNT;
        bit -= ARM64_FIRST_SAMPLED;
        return bit < N_ELEMENTS(arm64_registers) ? arm64_registers[bit] : X86_COUNT;
}

static struct cursor first_cursor(const struct code_cache *cache, const struct event *event)
{
        struct cursor cursor = { .interrupted = true, .stack = event->sample.stack };
        struct bytes words = event->sample.registers;
        uint64_t value;

        for (size_t i = 0; i < 64 && words.size > 0; i++)
                if ((event->attr->sample_regs_user >> i & 1) &&
                    bytes_read(&words, &value, sizeof(value)) &&
                    sampled_register(cache, i) != X86_COUNT)
                        registers_set(&cursor.registers, sampled_register(cache, i), value);
        cursor.stack_address = cursor_get(&cursor, X86_RSP);
        return cursor;
}

static enum unwound step_from(const struct space *space, const struct site *site,
                              struct cursor *cursor, struct shown *shown)
{
        if (space->cache->is_arm64)
                return frame_step(space, site, cursor, shown);
        if (hotspot_owns(site))
                return hotspot_step(space, site, cursor, shown);

        enum unwound step = frame_step(space, site, cursor, shown);
        if (step != UNWOUND_CALLER || site->kind != SITE_UNNAMED || !cursor->by_frame_pointer)
                return step;

        /* That was a compiled Java method, so its rbp was that of some older frame. */
        struct site caller = space_find(space, cursor_address(cursor));
        return hotspot_owns(&caller) ? UNWOUND_UNKNOWN_CODE : step;
}

/* Adds the frame to the chain, and moves on to its caller. */
static enum unwound take_frame(const struct space *space, struct cursor *cursor,
                               struct chain *chain)
{
        uint64_t address = cursor_address(cursor);
        struct site site = space_find(space, address);

        /* Even that is better than no frame at all. */
        if (site.kind == SITE_NONE && chain->count > 0)
                return UNWOUND_LOST;

        struct shown shown = { address, .nameless = site.kind == SITE_UNNAMED };
        enum unwound step = step_from(space, &site, cursor, &shown);
        if (!shown.omitted || step != UNWOUND_CALLER) {
                chain->addresses[chain->count++] = shown.address;
                chain->has_nameless |= shown.nameless;
                chain->has_nameable |= shown.nameless && !shown.is_mute;
        }
        return step;
}

void unwind(struct code_cache *cache, const struct process *process, const struct event *sample,
            struct chain *ret_chain)
{
        struct space space = { cache, process, sample->time };
        struct cursor cursor = first_cursor(cache, sample);

        ret_chain->count = 0;
        ret_chain->has_nameless = ret_chain->has_nameable = false;
        ret_chain->end =
                registers_have(&cursor.registers, X86_RIP) ? UNWOUND_CALLER : UNWOUND_WHOLE;
        if (ret_chain->end == UNWOUND_CALLER && sample->sample.is_32_bit) {
                ret_chain->addresses[ret_chain->count++] = cursor_address(&cursor);
                ret_chain->end = UNWOUND_LOST;
        }

        while (ret_chain->end == UNWOUND_CALLER) {
                uint64_t sp = cursor_get(&cursor, X86_RSP);
                bool was_interrupted = cursor.interrupted;

                ret_chain->end = take_frame(&space, &cursor, ret_chain);
                if (ret_chain->end != UNWOUND_CALLER)
                        break;
                /* A helper may push for its caller, and a signal's handler have its own stack. */
                if (cursor_get(&cursor, X86_RSP) <= sp && !was_interrupted && !cursor.interrupted)
                        ret_chain->end = UNWOUND_LOST;
                else if (ret_chain->count == CHAIN_FRAMES_MAX)
                        ret_chain->end = UNWOUND_PAST_COPY;
        }
}
