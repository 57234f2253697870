/* SPDX-License-Identifier: MIT */
#include "model/timeline.h"

#include "base/buffer.h"
#include "base/cleanup.h"
#include "base/macro.h"
#include "model/model.h"

#define FACTS_MAX ((1U << 27) - 1)
#define ORIGIN_UNKNOWN 7

const char *version_origin_name(const struct version *version)
{
        static const char *const names[] = {
                [ORIGIN_LOADED] = "loaded",     [ORIGIN_MOVED] = "moved",
                [ORIGIN_PATCHED] = "patched",   [ORIGIN_INHERITED] = "inherited",
                [ORIGIN_OBSERVED] = "observed",
        };

        return version->origin < N_ELEMENTS(names) ? names[version->origin] : NULL;
}

void timeline_deinit(struct timeline *timeline)
{
        free(timeline->versions);
        free(timeline->regions);
        free(timeline->gaps);
        free(timeline->revisions);
        free(timeline->unmatched);
        free(timeline->facts);
        rangemap_deinit(&timeline->former);
        *timeline = (struct timeline){ 0 };
}

int timeline_add(struct timeline *timeline, const struct fact *fact)
{
        struct fact numbered = *fact;

        if (timeline->n_facts == FACTS_MAX)
                return -E2BIG;
        numbered.order = (uint32_t)timeline->n_facts + (fact->first ? 0 : FACTS_MAX);
        return ARRAY_APPEND(timeline->facts, timeline->n_facts, numbered);
}

static int add_version(struct timeline *timeline, struct range *range, const struct fact *fact)
{
        struct version version = {
                .address = range->start,
                .begin = fact->time,
                .end = TIME_NEVER,
                .locator = fact->locator,
                .size = (uint32_t)(range->end - range->start),
                .origin = min_u64(fact->detail, ORIGIN_UNKNOWN),
                .observed = fact->observed,
                .bytecode = fact->bytecode,
        };

        if (fact->type != FACT_LOAD) {
                const struct version *former = &timeline->versions[range->value];

                if (ARRAY_APPEND(timeline->revisions, timeline->n_revisions,
                                 (struct revision){ fact->locator, former->revision }) < 0)
                        return -ENOMEM;
                version.locator = former->locator;
                version.observed = former->observed;
                version.bytecode = former->bytecode;
                version.revision = timeline->n_revisions;
                version.origin = fact->type == FACT_MOVE ? ORIGIN_MOVED : ORIGIN_PATCHED;
        }
        range->value = timeline->n_versions;
        return ARRAY_APPEND(timeline->versions, timeline->n_versions, version);
}

/* A range's value is its index in the array of its layer. */
static int on_began(void *userdata, enum layer layer, struct range *range, const struct fact *fact)
{
        struct timeline *timeline = userdata;
        uint64_t size = range->end - range->start;

        if (layer == LAYER_FUNCTIONS)
                return add_version(timeline, range, fact);
        if (layer == LAYER_GAPS) {
                range->value = timeline->n_gaps;
                return ARRAY_APPEND(
                        timeline->gaps, timeline->n_gaps,
                        (struct gap){ range->start, size, fact->time, TIME_NEVER, range->time });
        }
        range->value = timeline->n_regions;
        return ARRAY_APPEND(
                timeline->regions, timeline->n_regions,
                (struct region){ range->start, size, fact->time, TIME_NEVER, range->time });
}

static void on_ended(void *userdata, enum layer layer, const struct range *range, uint64_t time)
{
        struct timeline *timeline = userdata;

        if (layer == LAYER_FUNCTIONS)
                timeline->versions[range->value].end = time;
        else if (layer == LAYER_GAPS)
                timeline->gaps[range->value].end = time;
        else
                timeline->regions[range->value].end = time;
}

static int compare_facts(const void *left, const void *right)
{
        const struct fact *a = left, *b = right;

        return a->time != b->time ? compare_u64(a->time, b->time) : compare_u64(a->order, b->order);
}

/* Nearly all come in order, so only the others are sorted, and then merged in. */
static int sort_facts(struct fact *facts, size_t count)
{
        CLEANUP(freep) struct fact *late = NULL;
        size_t n_kept = 0, n_late = 0;

        for (size_t i = 0; i < count; i++) {
                if (n_kept == 0 || compare_facts(&facts[i], &facts[n_kept - 1]) > 0)
                        facts[n_kept++] = facts[i];
                else if (ARRAY_APPEND(late, n_late, facts[i]) < 0)
                        return -ENOMEM;
        }
        if (!late)
                return 0;

        qsort(late, n_late, sizeof(*late), compare_facts);
        while (n_late > 0) {
                bool kept_is_last =
                        n_kept > 0 && compare_facts(&facts[n_kept - 1], &late[n_late - 1]) > 0;

                facts[--count] = kept_is_last ? facts[--n_kept] : late[--n_late];
        }
        return 0;
}

static void end_all(struct timeline *timeline, uint64_t time)
{
        for (size_t i = 0; i < timeline->n_versions; i++)
                timeline->versions[i].end = min_u64(timeline->versions[i].end, time);
        for (size_t i = 0; i < timeline->n_gaps; i++)
                timeline->gaps[i].end = min_u64(timeline->gaps[i].end, time);
        for (size_t i = 0; i < timeline->n_regions; i++)
                timeline->regions[i].end = min_u64(timeline->regions[i].end, time);
}

/* An observer cannot know of a load that is reported after its stub, but dated before. */
static bool would_displace_function(const struct timeline *timeline, const struct model *model,
                                    const struct fact *fact)
{
        const struct rangemap *functions = &model->layers[LAYER_FUNCTIONS];
        uint64_t start = fact->address, end = sum_u64(start, fact->size);

        if (fact->type != FACT_LOAD || !fact->observed)
                return false;
        for (const struct range *it; (it = rangemap_first_in(functions, start, end));
             start = it->end)
                if (!timeline->versions[it->value].observed)
                        return true;
        return false;
}

int timeline_settle(struct timeline *timeline, uint64_t end)
{
        static const struct model_observer observer = { on_began, on_ended };
        CLEANUP(model_deinit) struct model model = { .observer = &observer, .userdata = timeline };
        CLEANUP(freep) struct fact *facts = STEAL(timeline->facts);

        int r = sort_facts(facts, timeline->n_facts);
        for (size_t i = 0; i < timeline->n_facts && r == 0; i++) {
                if (would_displace_function(timeline, &model, &facts[i]))
                        continue;
                r = model_apply(&model, &facts[i]);
                if (r == -ENOENT)
                        r = facts[i].observed
                                    ? 0
                                    : ARRAY_APPEND(timeline->unmatched, timeline->n_unmatched,
                                                   facts[i].locator);
        }
        timeline->n_facts = 0;
        if (end != TIME_NEVER)
                end_all(timeline, end);
        return r;
}

/* A gap may be as wide as the address space, so only what can hold code counts. */
static uint64_t count_unknown(const struct timeline *timeline, uint64_t time)
{
        CLEANUP(rangemap_deinit) struct rangemap code = { 0 };
        const struct range *range;
        uint64_t bytes = 0;

        RANGEMAP_FOREACH(range, &timeline->former)
                (void)rangemap_cover(&code, range->start, range->end);
        for (size_t i = 0; i < timeline->n_versions; i++) {
                const struct version *version = &timeline->versions[i];

                if (version->begin <= time && !version->bytecode)
                        (void)rangemap_cover(&code, version->address,
                                             version->address + version->size);
        }
        for (size_t i = 0; i < timeline->n_regions; i++) {
                const struct region *region = &timeline->regions[i];

                if (region_is_live(region, time))
                        (void)rangemap_cover(&code, region->address,
                                             region->address + region->size);
        }

        for (size_t i = 0; i < timeline->n_gaps; i++) {
                const struct gap *gap = &timeline->gaps[i];
                uint64_t start = gap->address, end = start + gap->size;

                /* With no regions to go by, one that is no larger than a function counts whole. */
                if (gap_is_live(gap, time) && timeline->n_regions == 0 &&
                    gap->size <= FUNCTION_SIZE_MAX)
                        (void)rangemap_cover(&code, start, end);
                for (; gap_is_live(gap, time) && (range = rangemap_first_in(&code, start, end));
                     start = range->end)
                        bytes += min_u64(end, range->end) - max_u64(start, range->start);
        }
        return bytes;
}

struct coverage timeline_coverage(const struct timeline *timeline, uint64_t time)
{
        struct coverage coverage = { 0 };

        for (size_t i = 0; i < timeline->n_versions; i++) {
                if (version_is_live(&timeline->versions[i], time) &&
                    !version_is_auxiliary(&timeline->versions[i])) {
                        coverage.functions++;
                        coverage.named_bytes += timeline->versions[i].size;
                }
        }
        for (size_t i = 0; i < timeline->n_regions; i++) {
                if (region_is_live(&timeline->regions[i], time)) {
                        coverage.regions++;
                        coverage.mapped_bytes += timeline->regions[i].size;
                }
        }
        coverage.unknown_bytes = timeline->n_gaps > 0 ? count_unknown(timeline, time) : 0;
        return coverage;
}

struct step {
        uint64_t time;
        uint64_t bytes; /* added modulo 2^64 */
};

DEFINE_COMPARE(compare_steps, struct step, time)

int timeline_peak_time(const struct timeline *timeline, uint64_t limit, uint64_t *ret_time)
{
        size_t n_steps = 2 * timeline->n_regions;
        CLEANUP(freep) struct step *steps = calloc(n_steps + 1, sizeof(*steps));
        uint64_t bytes = 0, peak = 0;

        if (!steps)
                return -ENOMEM;

        for (size_t i = 0; i < timeline->n_regions; i++) {
                const struct region *region = &timeline->regions[i];

                steps[2 * i] = (struct step){ region->begin, region->size };
                steps[2 * i + 1] = (struct step){ region->end, -region->size };
        }
        qsort(steps, n_steps, sizeof(*steps), compare_steps);

        *ret_time = limit;
        for (size_t i = 0; i + 1 < n_steps && steps[i].time <= limit; i++) {
                bytes += steps[i].bytes;
                if (steps[i + 1].time > steps[i].time && bytes >= peak && bytes > 0) {
                        peak = bytes;
                        *ret_time = min_u64(steps[i + 1].time - 1, limit);
                }
        }
        return 0;
}
