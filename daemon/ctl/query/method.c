/* SPDX-License-Identifier: MIT */
#include "ctl/query/method.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/rangemap.h"
#include "ctl/query/instant.h"
#include "ctl/runtimes/runtimes.h"
#include "disasm/hotspot.h"
#include "store/versions.h"

static int read_version(const struct history *history, const struct version *version,
                        struct function *ret_function)
{
        int r = history_read_without_lines(history, version, ret_function);

        if (r < 0)
                log_error("%s is damaged: cannot read the function at 0x%" PRIx64, history->path,
                          version->address);
        return r;
}

static bool continues_another(const struct version *version)
{
        return version->origin == ORIGIN_MOVED || version->origin == ORIGIN_PATCHED;
}

/* A move or patch is a new version, which begins as one of the same name and size ends. */
static uint64_t chain_key(struct bytes name, const struct version *version, uint64_t time)
{
        uint8_t rest[sizeof(time) + sizeof(version->size)];

        memcpy(mempcpy(rest, &time, sizeof(time)), &version->size, sizeof(version->size));
        return bytes_hash_more(bytes_hash(name), (struct bytes){ rest, sizeof(rest) }) >> 1;
}

/* `ends` maps the key of each method's end so far to the method's index. */
static int add_chained(struct method_list *list, struct rangemap *ends,
                       const struct history *history, const struct version *version)
{
        size_t index = list->n_methods;
        struct function function;

        int r = read_version(history, version, &function);
        if (r < 0)
                return r;

        uint64_t key = chain_key(function.name, version, version->begin);
        const struct range *end =
                continues_another(version) ? rangemap_first_in(ends, key, key + 1) : NULL;
        if (end) {
                index = end->value;
                rangemap_remove(ends, key);
                list->successors[list->methods[index].last - list->versions] =
                        (uint32_t)(version - list->versions);
                list->methods[index].last = version;
        } else {
                list->methods[list->n_methods++] = (struct method){ version, version };
        }

        key = chain_key(function.name, version, version->end);
        if (version->end != TIME_NEVER)
                xrangemap_insert(ends, &(struct range){ key, key + 1, .value = index });
        return 0;
}

int method_list_init(struct method_list *list, const struct history *history)
{
        CLEANUP(rangemap_deinit) struct rangemap ends = { 0 };
        const struct version *versions = history->timeline.versions;
        size_t n_versions = history->timeline.n_versions;
        bool has_chains = false;
        int r = 0;

        for (size_t i = 0; i < n_versions; i++)
                has_chains |= continues_another(&versions[i]);

        *list = (struct method_list){
                .methods = xcalloc(n_versions, sizeof(*list->methods)),
                .versions = versions,
                .successors = has_chains ? xcalloc(n_versions, sizeof(*list->successors)) : NULL
        };
        for (size_t i = 0; r == 0 && i < n_versions; i++) {
                const struct version *version = &versions[i];

                if (version_is_auxiliary(version))
                        continue;
                if (has_chains && (continues_another(version) || version->end != TIME_NEVER))
                        r = add_chained(list, &ends, history, version);
                else
                        list->methods[list->n_methods++] = (struct method){ version, version };
        }
        return r;
}

void method_list_deinit(struct method_list *list)
{
        free(STEAL(list->methods));
        free(STEAL(list->successors));
}

void method_warn_of_losses(const struct history *history)
{
        if (losses_any(&history->meta.losses))
                log_warning(
                        "%s has lost or torn records, so it may lack methods that were compiled",
                        history->path);
        if (history->files.header.whole_since > 0)
                log_warning("%s has dropped its old history, so it lacks the methods that were "
                            "gone by then",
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

struct hotspot_frame method_hotspot(const struct history *history, const struct function *function)
{
        struct hotspot_frame frame = hotspot_frame_of(history, function);

        return frame.kind == HOTSPOT_COMPILED ? frame : (struct hotspot_frame){ 0 };
}

int method_read(const struct method *method, const struct history *history,
                struct method_facts *ret_facts)
{
        struct statistics *statistics = &ret_facts->statistics;
        uint64_t counter_hz = history->identity.counter_hz;

        int r = read_version(history, method->first, &ret_facts->function);
        if (r < 0)
                return r;

        ret_facts->hotspot = method_hotspot(history, &ret_facts->function);
        bytes_read_padded(ret_facts->function.statistics, statistics, sizeof(*statistics));
        statistics->opt_level[sizeof(statistics->opt_level) - 1] = '\0';
        if (!statistics->opt_level[0])
                strncat(statistics->opt_level, runtimes_find_tier(ret_facts->function.name),
                        sizeof(statistics->opt_level) - 1);
        derive_time(statistics, STATISTIC_COMPILE_CYCLES, STATISTIC_COMPILE_NS, counter_hz);
        derive_time(statistics, STATISTIC_RUNTIME_CYCLES, STATISTIC_RUNTIME_NS, counter_hz);
        return 0;
}

bool method_lifetime(const struct method *method, const struct history *history, uint64_t *ret_ns)
{
        uint64_t end =
                min_u64(method->last->end,
                        history->meta.end_reason == END_UNSEEN ? TIME_NEVER : history->meta.end);
        uint64_t from, to;

        if (end == TIME_NEVER ||
            !instant_elapsed(history, max_u64(method->first->begin, history->identity.begin),
                             &from) ||
            !instant_elapsed(history, end, &to))
                return false;
        *ret_ns = excess_u64(to, from);
        return true;
}
