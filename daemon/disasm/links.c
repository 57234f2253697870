/* SPDX-License-Identifier: MIT */
#include "disasm/links.h"

#include "base/alloc.h"
#include "base/bisect.h"
#include "store/versions.h"
#include "wire.h"

struct sighting {
        uint64_t address, time; /* of the stub, or of its cell */
        uint64_t stub, target;
};

struct sightings {
        size_t count;
        struct sighting all[];
};

static int compare_sightings(const void *left, const void *right)
{
        const struct sighting *a = left, *b = right;

        return compare_u64(a->address, b->address) ?: compare_u64(a->time, b->time);
}

static const struct sightings *gather(const struct history *history)
{
        CLEANUP(buffer_deinit) struct buffer buffer = { 0 };
        struct function function;

        allocated(buffer_extend(&buffer, sizeof(struct sightings)));
        for (size_t i = 0; i < history->timeline.n_versions; i++) {
                const struct version *it = &history->timeline.versions[i];

                /* A patch repeats the links of the load, at a time when nobody saw them. */
                if (it->origin == ORIGIN_PATCHED || it->origin == ORIGIN_MOVED ||
                    history_read_without_lines(history, it, &function) < 0)
                        continue;
                for (struct wire_link link; bytes_read(&function.links, &link, sizeof(link));) {
                        struct sighting both[] = {
                                { link.cell, it->begin, link.stub, link.target },
                                { link.stub, it->begin, link.stub, link.target },
                        };

                        buffer_append(&buffer, both, link.stub ? sizeof(both) : sizeof(*both));
                }
        }
        exit_unless_allocated(!buffer.failed);

        struct sightings *sightings = (struct sightings *)buffer.data;
        sightings->count = (buffer.size - sizeof(*sightings)) / sizeof(struct sighting);
        qsort(sightings->all, sightings->count, sizeof(struct sighting), compare_sightings);
        return allocated(
                byte_cache_add(history->cache, HISTORY_CACHE_LINKS, buffer_bytes(&buffer)));
}

/* The first that is not less than the key, or NULL. */
static const struct sighting *find_from(const struct sightings *sightings, struct sighting key)
{
        size_t low = BISECT(i, sightings->count, compare_sightings(&sightings->all[i], &key) < 0);

        return low < sightings->count ? &sightings->all[low] : NULL;
}

/* The first since the caller was loaded. */
static const struct sighting *find_sighting(const struct history *history,
                                            const struct version *caller, uint64_t address)
{
        const struct sightings *sightings =
                (const void *)byte_cache_find(history->cache, HISTORY_CACHE_LINKS)
                        ?: gather(history);
        const struct sighting *it =
                find_from(sightings, (struct sighting){ address, .time = caller->begin });

        return it && it->address == address && it->time < caller->end ? it : NULL;
}

static const struct version *find_target(const struct symbols *symbols,
                                         const struct version *caller,
                                         const struct sighting *sighting)
{
        /* An attach lists the existing methods in any order. */
        struct answer answer = symbols_find(symbols, sighting->target, sighting->time);
        const struct version *callee =
                answer.version || answer.gap || answer.before ? answer.version : answer.after;

        return callee && callee->address == sighting->target && callee->begin < caller->end &&
                               !version_is_auxiliary(callee)
                       ? callee
                       : NULL;
}

/* A stub is one function's while that has a caller, but its memory may then serve another. */
static const struct version *follow_stub(const struct symbols *symbols,
                                         const struct version *caller,
                                         const struct sighting *sighting)
{
        struct answer then = symbols_find(symbols, sighting->stub, sighting->time);

        return !then.gap && then.version ==
                                       symbols_find(symbols, sighting->stub, caller->begin).version
                       ? find_target(symbols, caller, sighting)
                       : NULL;
}

/* A variable with a pointer to a function looks like a slot, but leads to no instance's method. */
static const struct version *follow_slot(const struct symbols *symbols,
                                         const struct version *caller,
                                         const struct sighting *sighting)
{
        const struct sighting *next = find_sighting(symbols->history, caller, sighting->target);
        const struct version *callee = next && next->stub ? follow_stub(symbols, caller, next)
                                                          : find_target(symbols, caller, sighting);
        struct function function;

        return sighting->time == caller->begin && callee &&
                               history_read_without_lines(symbols->history, callee, &function) ==
                                       0 &&
                               strncmp((const char *)function.name.data, "instance ",
                                       strlen("instance ")) == 0
                       ? callee
                       : NULL;
}

const struct version *links_follow(const struct symbols *symbols, const struct version *caller,
                                   uint64_t address)
{
        const struct sighting *it = find_sighting(symbols->history, caller, address);

        return !it ? NULL : (it->stub ? follow_stub : follow_slot)(symbols, caller, it);
}
