/* SPDX-License-Identifier: MIT */
#include "native/symtab.h"

#include <elf.h>

#include "base/alloc.h"
#include "base/bisect.h"
#include "native/demangle.h"

void symtab_deinit(struct symtab *table)
{
        free(table->entries);
        buffer_deinit(&table->names);
        *table = (struct symtab){ 0 };
}

void symtab_add(struct symtab *table, struct symtab_entry entry, const char *name)
{
        entry.name = table->names.size;
        buffer_append(&table->names, name, strlen(name) + 1);
        exit_unless_allocated(!table->names.failed);
        XAPPEND(table->entries, table->n_entries, entry);
}

static const char *name_of(const struct symtab *table, const struct symtab_entry *entry)
{
        return (const char *)table->names.data + entry->name;
}

/* Aliases stay in the order in which they came. */
static int compare_entries(const void *left, const void *right)
{
        const struct symtab_entry *a = left, *b = right;

        return compare_u64(a->start, b->start) ?: compare_u64(a->name, b->name);
}

void symtab_finish(struct symtab *table)
{
        struct symtab_entry *all = table->entries;
        uint64_t covered = 0; /* by the functions that begin earlier */
        size_t n_kept = 0;

        ARRAY_SORT(all, table->n_entries, compare_entries);
        for (size_t i = 0, first_alias = 0; i < table->n_entries; i++) {
                struct symtab_entry it = all[i];

                for (; first_alias < n_kept && all[first_alias].start < it.start; first_alias++)
                        if (all[first_alias].is_sized && !all[first_alias].is_label)
                                covered = max_u64(covered, all[first_alias].end);

                /* Of aliases without a size, only the last is left, as in perf. */
                struct symtab_entry *next = i + 1 < table->n_entries ? &all[i + 1] : NULL;
                if (next && !it.is_sized) {
                        if (next->start == it.start && !next->is_sized)
                                next->end = max_u64(next->end, it.end);
                        it.end = min_u64(it.end, next->start);
                }
                if (it.end <= it.start || (!it.is_sized && it.start < covered))
                        continue;

                it.outer = n_kept;
                while (it.outer > 0 && all[it.outer - 1].end <= it.start)
                        it.outer = all[it.outer - 1].outer;
                all[n_kept++] = it;
        }
        table->n_entries = n_kept;
}

/* Positive if `a` is the better name. */
static int compare_aliases(const struct symtab *table, const struct symtab_entry *a,
                           const struct symtab_entry *b)
{
        int order = compare_u64(b->is_label, a->is_label)
                ?: compare_u64(b->binding == STB_WEAK, a->binding == STB_WEAK)
                ?: compare_u64(a->binding == STB_GLOBAL, b->binding == STB_GLOBAL);
        if (order != 0)
                return order;

        CLEANUP(freep) char *first = allocated(demangle(name_of(table, a)));
        CLEANUP(freep) char *second = allocated(demangle(name_of(table, b)));
        return compare_u64(strspn(second, "_"), strspn(first, "_"))
                       ?: compare_u64(strlen(first), strlen(second));
}

const char *symtab_find(const struct symtab *table, uint64_t address)
{
        const struct symtab_entry *best = NULL;
        size_t low = BISECT(i, table->n_entries, table->entries[i].start <= address);

        for (size_t at = low; at > 0; at = table->entries[at - 1].outer) {
                const struct symtab_entry *it = &table->entries[at - 1];

                if (best && it->start != best->start)
                        break;
                if (address < it->end && (!best || compare_aliases(table, it, best) >= 0))
                        best = it;
        }
        return best && *name_of(table, best) ? name_of(table, best) : NULL;
}
