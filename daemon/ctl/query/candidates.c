/* SPDX-License-Identifier: MIT */
#include "ctl/query/candidates.h"

#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "base/macro.h"

void candidates_offer(struct candidates *candidates, struct candidate candidate)
{
        size_t position = candidates->count;

        while (position > 0 && candidate.distance < candidates->best[position - 1].distance)
                position--;
        if (position == CANDIDATES_MAX)
                return;
        for (size_t i = 0; i < candidates->count; i++)
                if (strcmp(candidates->best[i].name, candidate.name) == 0)
                        return;

        candidates->count = min_u64(candidates->count + 1, CANDIDATES_MAX);
        memmove(&candidates->best[position + 1], &candidates->best[position],
                (candidates->count - 1 - position) * sizeof(candidate));
        candidates->best[position] = candidate;
}

void candidates_log(const struct candidates *candidates)
{
        if (candidates->count > 0)
                log_info("the nearest are:");
        for (size_t i = 0; i < candidates->count; i++)
                log_info("  0x%" PRIx64 "  %s", candidates->best[i].address,
                         candidates->best[i].name);
}

/* Two neighbouring characters, whatever their case. */
static uint16_t pair_at(const char *text)
{
        uint16_t pair;

        memcpy(&pair, text, sizeof(pair));
        return pair | 0x2020;
}

/* Nearest is the name with the most of the wanted pairs, and then the shortest: one cheap pass. */
void candidates_offer_similar(struct candidates *candidates, const struct timeline *timeline,
                              const char *const *names, const char *text)
{
        uint8_t numbers[UINT16_MAX + 1] = { 0 }; /* of the wanted pairs, from 1 */
        size_t n_pairs = 0;

        for (const char *c = text; c[0] && c[1] && n_pairs < UINT8_MAX; c++)
                if (numbers[pair_at(c)] == 0)
                        numbers[pair_at(c)] = (uint8_t)++n_pairs;

        for (size_t i = 0; i < timeline->n_versions; i++) {
                const char *name = names[i];
                size_t size = strlen(name), missing = n_pairs;
                uint8_t seen[UINT8_MAX + 1] = { 0 };

                for (size_t j = 0; j + 1 < size; j++)
                        seen[numbers[pair_at(name + j)]] = 1;
                for (size_t number = 1; number <= n_pairs; number++)
                        missing -= seen[number];
                candidates_offer(candidates,
                                 (struct candidate){ name, timeline->versions[i].address,
                                                     (uint64_t)missing << 32 | (uint32_t)size });
        }
}

void candidates_offer_neighbours(struct candidates *candidates, const struct timeline *timeline,
                                 const char *const *names, uint64_t address)
{
        for (size_t i = 0; i < timeline->n_versions; i++) {
                const struct version *version = &timeline->versions[i];
                uint64_t distance = address < version->address
                                            ? version->address - address
                                            : address - version->address - version->size;

                candidates_offer(candidates,
                                 (struct candidate){ names[i], version->address, distance });
        }
}
