/* SPDX-License-Identifier: MIT */
#include "inject/stacks.h"

#include "base/alloc.h"

#define MARKERS_ADDRESS 0x400U

static const char *const marker_names[UNWOUND_COUNT] = {
        [UNWOUND_PAST_COPY] = "[truncated: past the copy of the stack]",
        [UNWOUND_UNKNOWN_CODE] = "[truncated: unknown code]",
        [UNWOUND_MISSING_FILE] = "[truncated: missing file]",
        [UNWOUND_UNKNOWN_JVM] = "[truncated: unknown JVM]",
        [UNWOUND_VIRTUAL_THREAD] = "[truncated: virtual thread]",
        [UNWOUND_LOST] = "[truncated: caller not found]",
};

static const uint8_t traps[] = { 0xcc, 0xcc };

/* Other readers than perf take 1 from each caller's address. */
uint64_t stacks_marker(enum unwound end)
{
        return MARKERS_ADDRESS + (end - UNWOUND_PAST_COPY) * sizeof(traps) + 1;
}

const char *stacks_marker_name(uint64_t address)
{
        uint64_t number = (address - MARKERS_ADDRESS) / sizeof(traps);

        return number < UNWOUND_COUNT - UNWOUND_PAST_COPY ? marker_names[UNWOUND_PAST_COPY + number]
                                                          : NULL;
}

int stacks_new(const struct header *header, struct stacks **ret_stacks)
{
        int r = unwind_check(header);
        if (r < 0)
                return r;

        struct stacks *stacks = *ret_stacks = xcalloc(1, sizeof(*stacks));
        unwind_init_cache(&stacks->cache, header);
        for (size_t i = 0; i < N_ELEMENTS(stacks->markers); i++) {
                const char *name = marker_names[UNWOUND_PAST_COPY + i];

                stacks->markers[i].function =
                        (struct function){ MARKERS_ADDRESS + i * sizeof(traps),
                                           bytes_of_string(name),
                                           .code = { traps, sizeof(traps) } };
        }
        return 0;
}

void stacks_free(struct stacks *stacks)
{
        if (!stacks)
                return;
        code_cache_deinit(&stacks->cache);
        inlined_deinit(&stacks->inlined);
        objects_deinit(&stacks->objects);
        free(stacks);
}

const struct chain *stacks_unwind(struct stacks *stacks, const struct process *process,
                                  const struct event *sample)
{
        if (!stacks || !sample->attr || !attr_copies_stacks(sample->attr))
                return NULL;

        struct chain *chain = &stacks->chain;
        unwind(&stacks->cache, process, sample, chain);

        /* A sample in an interpreter is the interpreted method's. */
        const struct version *leaf =
                chain->count > 0 ? symbolize(process, sample->time, chain->addresses[0]).version
                                 : NULL;
        stacks->ip = leaf && leaf->bytecode ? chain->addresses[0] : sample->sample.ip;
        inlined_expand(&stacks->inlined, process, sample->time, chain);
        if (chain->end != UNWOUND_WHOLE)
                chain->addresses[chain->count++] = stacks_marker(chain->end);
        return chain;
}

void stack_counts_add(struct stack_counts *counts, const struct chain *chain)
{
        counts->ends[chain->end] += chain->count > 0;
        counts->nameless += chain->end == UNWOUND_WHOLE && chain->has_nameless;
        counts->nameable += chain->end == UNWOUND_WHOLE && chain->has_nameable;
        counts->deepest = max_u64(counts->deepest, chain->count);
}

uint64_t stack_counts_truncated(const struct stack_counts *counts)
{
        uint64_t sum = 0;

        for (size_t end = UNWOUND_PAST_COPY; end < UNWOUND_COUNT; end++)
                sum += counts->ends[end];
        return sum;
}
