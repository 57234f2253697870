/* SPDX-License-Identifier: MIT */
#include "disasm/builtins.h"

#include "base/alloc.h"
#include "base/rangemap.h"
#include "base/text.h"
#include "store/v8lines.h"
#include "store/versions.h"

#define PREFIX "Builtin:"

/* The copy begins on a page, as the original does. */
#define PAGE_MIN 4096

/* Enough witnesses for each isolate, whose code has a range of at least this size to itself. */
#define RANGE_SIZE (128 * MIB)
#define WITNESSES_PER_RANGE 256

/* With fewer distinct targets, or than the second where builtins may be missing, nothing is sure.
 */
#define TARGETS_MIN 3
#define TARGETS_MIN_AFTER_LOSS 8

struct addresses {
        uint64_t *at;
        size_t count;
};

/* As they are kept. They end with a zeroed one. */
struct copies {
        struct builtins_copy *all;
        size_t count;
};

static void addresses_deinit(struct addresses *addresses)
{
        free(addresses->at);
}

static void addresses_settle(struct addresses *it)
{
        size_t kept = 0;

        ARRAY_SORT(it->at, it->count, compare_u64_at);
        for (size_t i = 0; i < it->count; i++)
                if (kept == 0 || it->at[i] != it->at[kept - 1])
                        it->at[kept++] = it->at[i];
        it->count = kept;
}

static bool is_builtin(const struct function *function)
{
        return text_has_prefix((const char *)function->name.data, PREFIX);
}

static bool is_direct_call(const struct instruction *instruction)
{
        return instruction->flow == FLOW_CALL && instruction->has_target &&
               instruction->read_size == 0;
}

static void add_bare_targets(struct addresses *targets, const struct symbols *symbols,
                             const struct version *version)
{
        CLEANUP(listing_deinit) struct listing listing = { 0 };

        if (listing_init(&listing, symbols->history, version, false) < 0)
                return;
        for (size_t i = 0; i < listing.n_instructions; i++) {
                const struct instruction *it = &listing.instructions[i];

                if (is_direct_call(it) &&
                    !symbols_find(symbols, it->target, version->begin).version)
                        XAPPEND(targets->at, targets->count, it->target);
        }
}

static bool takes_witness(struct rangemap *counts, uint64_t address)
{
        uint64_t range = address / RANGE_SIZE;
        const struct range *known = rangemap_at(counts, range);
        uint64_t count = known ? known->value : 0;

        if (count == WITNESSES_PER_RANGE)
                return false;
        xrangemap_assign(counts, (struct range){ range, range + 1, .value = count + 1 });
        return true;
}

static void gather(const struct symbols *symbols, struct addresses *builtins,
                   struct addresses *targets)
{
        CLEANUP(rangemap_deinit) struct rangemap counts = { 0 };
        const struct history *history = symbols->history;
        struct function function;

        for (size_t i = 0; i < history->timeline.n_versions; i++) {
                const struct version *it = &history->timeline.versions[i];

                if (history_read_without_lines(history, it, &function) < 0)
                        continue;
                if (is_builtin(&function))
                        XAPPEND(builtins->at, builtins->count, it->address);
                else if (v8_find_tier(function.name) != V8_NO_TIER && !function.code_unknown &&
                         takes_witness(&counts, it->address))
                        add_bare_targets(targets, symbols, it);
        }
        addresses_settle(builtins);
        addresses_settle(targets);
}

static bool explains(const struct addresses *builtins, struct addresses targets, uint64_t distance)
{
        for (size_t i = 0; i < targets.count; i++)
                if (!bsearch(&(uint64_t){ targets.at[i] - distance }, builtins->at, builtins->count,
                             sizeof(uint64_t), compare_u64_at))
                        return false;
        return true;
}

/* For targets that lie together. The first is some builtin, so each is tried for it. */
static void deduce(struct copies *copies, const struct addresses *builtins,
                   struct addresses targets)
{
        uint64_t first = builtins->at[0], size = builtins->at[builtins->count - 1] - first + 1;
        uint64_t found = 0;
        size_t n_found = 0;

        for (size_t i = 0; i < builtins->count && n_found < 2; i++) {
                uint64_t distance = targets.at[0] - builtins->at[i];

                if (distance % PAGE_MIN == 0 && explains(builtins, targets, distance)) {
                        found = distance;
                        n_found++;
                }
        }
        if (n_found == 1)
                XAPPEND(copies->all, copies->count,
                        (struct builtins_copy){ first + found, size, first });
}

static const struct builtins_copy *find_copies(const struct symbols *symbols)
{
        CLEANUP(addresses_deinit) struct addresses builtins = { 0 }, targets = { 0 };
        const struct history *history = symbols->history;
        size_t least = losses_any(&history->meta.losses) ? TARGETS_MIN_AFTER_LOSS : TARGETS_MIN;
        struct copies copies = { 0 };

        gather(symbols, &builtins, &targets);
        for (size_t first = 0, end = 1; builtins.count > 0 && first < targets.count;
             first = end++) {
                uint64_t size = builtins.at[builtins.count - 1] - builtins.at[0];

                while (end < targets.count && targets.at[end] - targets.at[end - 1] <= size)
                        end++;
                if (end - first >= least)
                        deduce(&copies, &builtins,
                               (struct addresses){ targets.at + first, end - first });
        }
        XAPPEND(copies.all, copies.count, (struct builtins_copy){ 0 });

        CLEANUP(freep) struct builtins_copy *all = copies.all;
        return allocated(byte_cache_add(
                history->cache, HISTORY_CACHE_BUILTINS,
                (struct bytes){ (const uint8_t *)all, copies.count * sizeof(*all) }));
}

/* A later isolate, which was no witness, may have a copy of its own over an earlier one's. */
static bool fits(const struct builtins_copy *copy, const struct listing *listing,
                 const struct symbols *symbols)
{
        bool is_used = false;

        for (size_t i = 0; i < listing->n_instructions; i++) {
                const struct instruction *it = &listing->instructions[i];
                uint64_t original = it->target - copy->address + copy->original;

                if (!it->has_target || it->target - copy->address >= copy->size)
                        continue;

                const struct version *builtin =
                        symbols_find(symbols, original, listing->version->begin).version;
                if (!builtin || builtin->address != original)
                        return false;
                is_used = true;
        }
        return is_used;
}

struct builtins_copy builtins_find_copy(const struct listing *listing,
                                        const struct symbols *symbols)
{
        const struct builtins_copy *copy =
                (const void *)byte_cache_find(listing->history->cache, HISTORY_CACHE_BUILTINS)
                        ?: find_copies(symbols);
        while (copy->size > 0 && !fits(copy, listing, symbols))
                copy++;
        return *copy;
}
