/* SPDX-License-Identifier: MIT */
#include "ctl/inspect/recompiles.h"

#include "base/alloc.h"
#include "base/intern.h"
#include "ctl/runtimes/runtimes.h"

struct tally {
        uint32_t compiles;
        bool has_tier;
};

static uint64_t hash_number(uint64_t hash, uint64_t number)
{
        return bytes_hash_more(hash, (struct bytes){ (const uint8_t *)&number, sizeof(number) });
}

/* Methods of one name are told apart by what else their runtime knows them by. */
static uint64_t identify(const struct method_facts *facts, struct tier_mark mark)
{
        struct bytes name = facts->function.name, after = name;

        bytes_skip(&after, mark.at + mark.size);
        name.size = mark.at;

        uint64_t hash = bytes_hash_more(bytes_hash(name), after);
        return facts->hotspot.method ? hash_number(hash, facts->hotspot.method) : hash;
}

/* After a loss, a runtime reports all its code again. */
static bool is_repeated(struct intern *seen, uint64_t method, const struct version *version,
                        const struct method_facts *facts)
{
        uint64_t key[] = { method, version->address, version->size, facts->hotspot.compile_id };
        size_t n_seen = seen->count;

        return INTERN(seen, key) < n_seen;
}

int recompiles_count(const struct method_list *list, const struct history *history,
                     uint32_t **ret_counts)
{
        CLEANUP(intern_deinit) struct intern methods = { 0 }, seen = { 0 };
        CLEANUP(freep) struct tally *tallies = xcalloc(list->n_methods, sizeof(*tallies));
        CLEANUP(freep) uint32_t *numbers = xcalloc(list->n_methods, sizeof(*numbers));
        bool has_tiers = false;
        struct method_facts facts;

        for (size_t i = 0; i < list->n_methods; i++) {
                int r = method_read(&list->methods[i], history, &facts);
                if (r < 0)
                        return r;

                struct tier_mark mark = runtimes_find_mark(facts.function.name);
                uint64_t method = identify(&facts, mark);
                struct tally *tally = &tallies[numbers[i] = INTERN(&methods, method)];

                tally->has_tier |= facts.statistics.opt_level[0] != '\0';
                has_tiers |= tally->has_tier;
                tally->compiles += !mark.interpreted &&
                                   !(history->timeline.n_gaps > 0 &&
                                     is_repeated(&seen, method, list->methods[i].first, &facts));
        }
        for (size_t i = 0; i < list->n_methods; i++) {
                const struct tally *tally = &tallies[numbers[i]];

                numbers[i] = tally->has_tier || !has_tiers
                                     ? (uint32_t)excess_u64(tally->compiles, 1)
                                     : RECOMPILES_UNKNOWN;
        }
        *ret_counts = STEAL(numbers);
        return 0;
}
