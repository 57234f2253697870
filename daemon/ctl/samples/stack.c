/* SPDX-License-Identifier: MIT */
#include "ctl/samples/stack.h"

#include "base/alloc.h"
#include "inject/stacks.h"

struct walk {
        struct stack_reader *reader;
        const struct process *process;
        const struct event *sample;
        size_t n_in_context; /* frames so far of the kernel's part, or of the process's */
        bool has_inlined;    /* frames, which only a chain of ours has */
};

static void push(struct walk *walk, uint32_t location)
{
        *(uint32_t *)allocated(buffer_extend(&walk->reader->locations, sizeof(location))) =
                location;
        walk->n_in_context++;
}

static uint32_t find(const struct walk *walk, bool in_kernel, struct spot spot)
{
        return locate(walk->reader->locator, in_kernel ? NULL : walk->process, walk->sample->time,
                      spot);
}

/* A chain of ours may begin a little off the sampled instruction, for the sake of inlined frames.
 */
static uint32_t find_leaf(const struct walk *walk, uint64_t address)
{
        const struct profile *profile = walk->reader->locator->profile;
        uint32_t given = find(walk, false, (struct spot){ address, false });

        if (!walk->sample->sample.in_user || walk->sample->sample.ip == address)
                return given;

        uint32_t sampled = find(walk, false, (struct spot){ walk->sample->sample.ip, false });
        uint32_t code = profile_location(profile, given)->code;
        return code != PROFILE_NONE && code == profile_location(profile, sampled)->code ? sampled
                                                                                        : given;
}

/* An unwound address lies within its call. The kernel's are return addresses, which lie past it. */
static void push_user(struct walk *walk, uint64_t address, bool unwound)
{
        if (inlined_has_address(address)) {
                /* The function's own table tells of these again, with their tiers and code. */
                if (walk->reader->locator->injected.unwound)
                        return;
                walk->has_inlined = true;
        }
        unwound |= walk->has_inlined;
        push(walk, walk->n_in_context == 0
                           ? find_leaf(walk, address)
                           : find(walk, false, (struct spot){ address - !unwound, true }));
}

static void push_recorded(struct walk *walk)
{
        struct locator *locator = walk->reader->locator;
        struct bytes chain = walk->sample->sample.chain;
        uint64_t context = walk->sample->sample.in_kernel ? PERF_CONTEXT_KERNEL : PERF_CONTEXT_USER;

        for (uint64_t address; bytes_read(&chain, &address, sizeof(address));) {
                bool is_caller = walk->n_in_context > 0;

                if (address >= (uint64_t)PERF_CONTEXT_MAX) {
                        context = address;
                        walk->n_in_context = 0;
                } else if (context == (uint64_t)PERF_CONTEXT_USER) {
                        push_user(walk, address, locator->injected.unwound);
                } else if (context == (uint64_t)PERF_CONTEXT_KERNEL) {
                        push(walk,
                             find(walk, true, (struct spot){ address - is_caller, is_caller }));
                } else {
                        push(walk,
                             describe_name(locator->profile, (struct spot){ address, is_caller },
                                           FRAME_UNKNOWN, "", "[unknown guest code]"));
                }
        }
}

static void push_unwound(struct walk *walk)
{
        struct chain *chain = walk->reader->chain;

        unwind(&walk->reader->locator->code, walk->process, walk->sample, chain);
        walk->n_in_context = 0;
        for (size_t i = 0; i < chain->count; i++)
                push_user(walk, chain->addresses[i], true);
        if (chain->end != UNWOUND_WHOLE)
                push_user(walk, stacks_marker(chain->end), true);
}

static void push_ip(struct walk *walk)
{
        const struct event *event = walk->sample;
        struct spot spot = { event->sample.ip, false };

        push(walk, event->sample.in_user || event->sample.in_kernel
                           ? find(walk, event->sample.in_kernel, spot)
                           : describe_name(walk->reader->locator->profile, spot, FRAME_UNKNOWN, "",
                                           "[unknown guest code]"));
}

static uint32_t take_stack(struct stack_reader *reader)
{
        size_t size = reader->locations.size;

        exit_unless_allocated(!reader->locations.failed);
        reader->locations.size = 0;
        return intern(&reader->locator->profile->stacks, reader->locations.data, size);
}

uint32_t stack_read(struct stack_reader *reader, const struct process *process,
                    const struct event *sample)
{
        struct walk walk = { reader, process, .sample = sample };

        push_recorded(&walk);
        if (!sample->attr)
                return take_stack(reader);
        if (reader->chain && attr_copies_stacks(sample->attr))
                push_unwound(&walk);
        if (reader->locations.size == 0)
                push_ip(&walk);
        return take_stack(reader);
}

uint32_t stack_join(struct stack_reader *reader, uint32_t inner, uint32_t outer)
{
        const struct intern *stacks = &reader->locator->profile->stacks;
        const struct bytes parts[] = { intern_key(stacks, inner), intern_key(stacks, outer) };

        for (size_t i = 0; i < N_ELEMENTS(parts); i++)
                buffer_append(&reader->locations, parts[i].data, parts[i].size);
        return take_stack(reader);
}
