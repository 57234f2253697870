/* SPDX-License-Identifier: MIT */
#include "inject/tables.h"

#include "base/alloc.h"
#include "inject/polls.h"
#include "store/versions.h"

static struct tables *tables_of(const struct range *entry)
{
        return entry ? (struct tables *)(uintptr_t)entry->value : NULL;
}

const struct tables *tables_find(const struct rangemap *cache, const struct version *version)
{
        return tables_of(rangemap_at(cache, (uintptr_t)version));
}

struct tables *tables_get(struct rangemap *cache, const struct history *history,
                          const struct version *version)
{
        uint64_t key = (uintptr_t)version;
        struct tables *tables = tables_of(rangemap_at(cache, key));

        if (tables)
                return tables;

        tables = xcalloc(1, sizeof(*tables));
        xrangemap_insert(cache, &(struct range){ key, key + 1, .value = (uintptr_t)tables });
        if (history_read(history, version, &tables->function) < 0)
                tables->function = (struct function){ 0 };
        exit_unless_allocated(
                inlines_init(&tables->inlines, &tables->function) == 0 &&
                function_sort_lines(&tables->function, &tables->lines, &tables->n_lines) == 0);
        if (tables->inlines.n_ranges > 0)
                polls_find(history, version, &tables->inlines, &tables->polls);
        return tables;
}

void tables_forget(struct rangemap *cache)
{
        const struct range *entry;

        RANGEMAP_FOREACH(entry, cache) {
                struct tables *tables = tables_of(entry);

                inlines_deinit(&tables->inlines);
                free(tables->lines);
                rangemap_deinit(&tables->outermost);
                rangemap_deinit(&tables->polls);
                free(tables);
        }
        rangemap_deinit(cache);
}

uint64_t tables_leaf_offset(const struct tables *tables, uint64_t offset)
{
        const struct range *loop = rangemap_at(&tables->polls, offset);

        return loop && inlines_find(&tables->inlines, loop->value) != 0 ? loop->value : offset;
}

size_t tables_positions(const struct tables *tables, uint64_t offset,
                        struct position ret_positions[INLINE_DEPTH_MAX + 1])
{
        const struct inlines *inlines = &tables->inlines;
        struct line line = lines_find(tables->lines, tables->n_lines, offset);
        size_t count = 0;

        for (uint32_t call = inlines_find(inlines, offset); call != 0;
             call = inlines->calls[call].caller) {
                ret_positions[count++] =
                        (struct position){ inlines->strings[inlines->calls[call].name], line };
                line = inlines_call_site(inlines, call);
        }
        ret_positions[count] = (struct position){ NULL, line };
        return count + 1;
}
