/* SPDX-License-Identifier: MIT */
#include "ctl/query/method.h"

#include <inttypes.h>

#include "base/log.h"
#include "ctl/cli/alloc.h"
#include "ctl/query/instant.h"
#include "ctl/runtimes/tier.h"

/* A move or patch is stored as a new version, which begins as one of the same name ends. */
struct ending {
        uint64_t time;
        uint64_t name_hash;
        size_t version;
};

struct chaining {
        const struct history *history;
        struct ending *endings; /* sorted */
        size_t n_endings;
        size_t *method_of; /* by version */
};

static int read_version(const struct history *history, const struct version *version,
                        struct function *ret_function)
{
        int r = history_read_without_lines(history, version, ret_function);

        if (r < 0)
                log_error("%s is damaged: cannot read the function at 0x%" PRIx64, history->path,
                          version->address);
        return r;
}

static int make_ending(const struct history *history, size_t index, uint64_t time,
                       struct ending *ret_ending)
{
        const struct version *version = &history->timeline.versions[index];
        struct function function;

        int r = read_version(history, version, &function);
        if (r == 0)
                *ret_ending =
                        (struct ending){ time, bytes_hash(function.name) + version->size, index };
        return r;
}

static int compare_endings(const void *left, const void *right)
{
        const struct ending *a = left, *b = right;

        return compare_u64(a->time, b->time) ?: compare_u64(a->name_hash, b->name_hash) ?: compare_u64(a->version, b->version);
}

static bool continues_another(const struct version *version)
{
        return version->origin == ORIGIN_MOVED || version->origin == ORIGIN_PATCHED;
}

static int chaining_init(struct chaining *chaining)
{
        const struct timeline *timeline = &chaining->history->timeline;
        struct ending ending;

        chaining->method_of = xcalloc(timeline->n_versions, sizeof(*chaining->method_of));
        for (size_t i = 0; i < timeline->n_versions; i++) {
                if (timeline->versions[i].end == TIME_NEVER)
                        continue;

                int r = make_ending(chaining->history, i, timeline->versions[i].end, &ending);
                if (r < 0)
                        return r;
                XAPPEND(chaining->endings, chaining->n_endings, ending);
        }
        if (chaining->endings)
                qsort(chaining->endings, chaining->n_endings, sizeof(ending), compare_endings);
        return 0;
}

static void chaining_deinit(struct chaining *chaining)
{
        free(chaining->endings);
        free(chaining->method_of);
}

/* The method whose latest version ended as this one began, or NULL. */
static struct method *find_continued(struct chaining *chaining, struct method_list *list,
                                     size_t index)
{
        const struct version *versions = chaining->history->timeline.versions;
        size_t low = 0, high = chaining->n_endings;
        struct ending wanted;

        if (make_ending(chaining->history, index, versions[index].begin, &wanted) != 0)
                return NULL;
        while (low < high) {
                size_t middle = low + (high - low) / 2;

                if (compare_endings(&chaining->endings[middle], &wanted) < 0)
                        low = middle + 1;
                else
                        high = middle;
        }

        const struct ending *found = low > 0 ? &chaining->endings[low - 1] : NULL;
        if (!found || found->time != wanted.time || found->name_hash != wanted.name_hash)
                return NULL;

        struct method *method = &list->methods[chaining->method_of[found->version]];
        return method->last == &versions[found->version] ? method : NULL;
}

int method_list_init(struct method_list *list, const struct history *history)
{
        CLEANUP(chaining_deinit) struct chaining chaining = { .history = history };
        const struct timeline *timeline = &history->timeline;
        bool has_chains = false;

        *list = (struct method_list){ xcalloc(timeline->n_versions, sizeof(*list->methods)), 0 };
        for (size_t i = 0; i < timeline->n_versions; i++)
                has_chains |= continues_another(&timeline->versions[i]);
        int r = has_chains ? chaining_init(&chaining) : 0;
        if (r < 0)
                return r;

        for (size_t i = 0; i < timeline->n_versions; i++) {
                const struct version *version = &timeline->versions[i];
                struct method *method = has_chains && continues_another(version)
                                                ? find_continued(&chaining, list, i)
                                                : NULL;

                if (!method) {
                        method = &list->methods[list->n_methods++];
                        method->first = version;
                }
                method->last = version;
                if (has_chains)
                        chaining.method_of[i] = (size_t)(method - list->methods);
        }
        return 0;
}

void method_list_deinit(struct method_list *list)
{
        free(STEAL(list->methods));
}

void method_warn_of_losses(const struct history *history)
{
        if (losses_any(&history->losses))
                log_warning(
                        "%s has lost or torn records, so it may lack methods that were compiled",
                        history->path);
}

static void derive_time(struct statistics *statistics, enum statistic cycles, enum statistic ns,
                        uint64_t counter_hz)
{
        if (statistics_has(statistics, ns) || !statistics_has(statistics, cycles) ||
            counter_hz == 0)
                return;

        unsigned __int128 time =
                (unsigned __int128)statistics->values[cycles] * NS_PER_S / counter_hz;
        statistics->values[ns] = (uint64_t)time;
        statistics->known |= (uint64_t)(time <= UINT64_MAX) << ns;
}

int method_read(const struct method *method, const struct history *history,
                struct method_facts *ret_facts)
{
        struct statistics *statistics = &ret_facts->statistics;
        uint64_t counter_hz = history->identity.counter_hz;

        int r = read_version(history, method->first, &ret_facts->function);
        if (r < 0)
                return r;

        bytes_read_padded(ret_facts->function.statistics, statistics, sizeof(*statistics));
        statistics->opt_level[sizeof(statistics->opt_level) - 1] = '\0';
        if (!statistics->opt_level[0])
                strncat(statistics->opt_level, tier_of_name(ret_facts->function.name),
                        sizeof(statistics->opt_level) - 1);
        derive_time(statistics, STATISTIC_COMPILE_CYCLES, STATISTIC_COMPILE_NS, counter_hz);
        derive_time(statistics, STATISTIC_RUNTIME_CYCLES, STATISTIC_RUNTIME_NS, counter_hz);
        return 0;
}

bool method_lifetime(const struct method *method, const struct history *history, uint64_t *ret_ns)
{
        uint64_t end = min_u64(method->last->end,
                               history->end_reason == END_UNSEEN ? TIME_NEVER : history->end);
        uint64_t from, to;

        if (end == TIME_NEVER ||
            !instant_elapsed(history, max_u64(method->first->begin, history->identity.begin),
                             &from) ||
            !instant_elapsed(history, end, &to))
                return false;
        *ret_ns = excess_u64(to, from);
        return true;
}
