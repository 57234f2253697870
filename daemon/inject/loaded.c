/* SPDX-License-Identifier: MIT */
#include "inject/loaded.h"

#include "base/alloc.h"

static uint64_t base_of(const struct recorded_mapping *mapping)
{
        return excess_u64(mapping->start, mapping->offset);
}

/* Whether its file was loaded elsewhere already. V8 maps its builtins once more, near its code. */
static bool is_alias(const struct process *process, const struct hits *hits,
                     const struct recorded_mapping *mapping)
{
        uint64_t birth = process_life(process, mapping->time, 0).from - 1;

        for (const struct recorded_mapping *it = hits->mappings; it < mapping; it++)
                if (it->span > 0 && it->backing == mapping->backing && it->time >= birth &&
                    it->time <= mapping->time)
                        return base_of(it) != base_of(mapping);
        return false;
}

void loaded_init(struct loaded *loaded, const struct processes *processes, const struct hits *hits)
{
        *loaded = (struct loaded){ 0 };
        for (struct process *process = NULL; (process = processes_next(processes, process));) {
                const struct hits *own = &hits[process->number];

                for (size_t i = 0; i < own->n_mappings; i++) {
                        const struct recorded_mapping *it = &own->mappings[i];

                        if (it->span == 0 || is_alias(process, own, it))
                                continue;
                        xrangemap_cover(&loaded->texts, it->start, it->end);
                        xrangemap_cover(&loaded->spans, base_of(it),
                                        sum_u64(base_of(it), it->span));
                }
        }
}

void loaded_deinit(struct loaded *loaded)
{
        rangemap_deinit(&loaded->texts);
        rangemap_deinit(&loaded->spans);
}
