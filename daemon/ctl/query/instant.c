/* SPDX-License-Identifier: MIT */
#include "ctl/query/instant.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/log.h"
#include "store/instants.h"
#include "store/versions.h"

/* In integers throughout, since a double would round a time to more than a nanosecond. */
static int parse_decimal(const char *text, unsigned decimals, uint64_t *ret_value)
{
        const char *point = strchr(text, '.');
        size_t n_given = point ? strlen(point + 1) : 0;
        uint64_t value = 0;

        if (!strpbrk(text, "0123456789") || n_given > decimals)
                return -EINVAL;
        for (const char *at = text; *at; at++)
                if (at != point &&
                    (*at < '0' || *at > '9' || __builtin_mul_overflow(value, 10, &value) ||
                     __builtin_add_overflow(value, *at - '0', &value)))
                        return -EINVAL;
        for (; n_given < decimals; n_given++)
                if (__builtin_mul_overflow(value, 10, &value))
                        return -EINVAL;
        *ret_value = value;
        return 0;
}

int instant_parse(const char *text, struct instant *ret_instant)
{
        for (enum clock_kind clock = CLOCK_KIND_MONOTONIC; clock < CLOCK_KIND_COUNT; clock++) {
                size_t length = strlen(clock_kind_name(clock));

                if (strncmp(text, clock_kind_name(clock), length) == 0 && text[length] == ':') {
                        *ret_instant = (struct instant){ .kind = INSTANT_READING, .clock = clock };
                        /* With a point it is seconds, as perf prints them. */
                        bool seconds = clock != CLOCK_KIND_COUNTER && strchr(text, '.');

                        return parse_decimal(text + length + 1, seconds ? 9 : 0,
                                             &ret_instant->value);
                }
        }
        *ret_instant = (struct instant){ .kind = INSTANT_ELAPSED, .clock = CLOCK_KIND_MONOTONIC };
        return parse_decimal(text, 9, &ret_instant->value);
}

int instant_parse_option(const struct verb_option *option, const char *text)
{
        if (instant_parse(text, option->to) < 0)
                return verb_bad_value(option, text, "seconds, as in 1.5, or CLOCK:VALUE");
        return 0;
}

static uint64_t to_monotonic(const struct history *history, uint64_t time)
{
        return clock_map_convert(&history->meta.clocks, time, history->identity.timeline,
                                 CLOCK_KIND_MONOTONIC);
}

int instant_find_anchors(const struct history *history, enum clock_kind clock,
                         const struct clock_map **ret_map)
{
        *ret_map = clock == CLOCK_KIND_PERF ? &history->meta.perf_clock : &history->meta.clocks;
        if (clock != CLOCK_KIND_PERF || (*ret_map)->n_anchors > 0)
                return 0;
        return log_errno(-EDOM,
                         "%s has no reading of perf's default clock: a daemon takes them only "
                         "where it may open a perf event and the kernel gives perf no TSC "
                         "conversion; give a time from a '-k mono' recording as monotonic:SECONDS",
                         history->path);
}

int instant_resolve(const struct instant *instant, const struct history *history,
                    uint64_t *ret_time)
{
        enum clock_kind timeline = history->identity.timeline;
        uint64_t value = instant->value, earliest = 0;

        if (instant->kind == INSTANT_LATEST) {
                *ret_time = history_latest(history);
                return 0;
        }
        if (history->of_recording && instant->clock == CLOCK_KIND_PERF) {
                *ret_time = min_u64(value, TIME_NEVER - 1);
                return 0;
        }
        if (history->provenance.imported == IMPORT_PERF_MAP)
                return log_errno(-EDOM, "%s was made from a perf map, which has no times",
                                 history->path);

        const struct clock_map *map;
        int r = instant_find_anchors(history, instant->clock, &map);
        if (r < 0)
                return r;
        if (!clock_map_relates(map, instant->clock, timeline)) {
                log_error("%s does not tell how %s relate%s to its clock; use --time %s:VALUE",
                          history->path,
                          instant->kind == INSTANT_ELAPSED ? "seconds"
                                                           : clock_kind_name(instant->clock),
                          instant->kind == INSTANT_ELAPSED ? "" : "s", clock_kind_name(timeline));
                return -EDOM;
        }

        if (instant->kind == INSTANT_ELAPSED) {
                earliest = history->identity.begin;
                value = sum_u64(value, to_monotonic(history, earliest));
        }
        value = clock_map_convert(map, value, instant->clock, timeline);
        *ret_time = min_u64(max_u64(value, earliest), TIME_NEVER - 1);
        return 0;
}

int instant_resolve_whole(const struct instant *instant, const struct history *history,
                          uint64_t *ret_time)
{
        uint64_t since = history->files.header.whole_since;

        int r = instant_resolve(instant, history, ret_time);
        if (r != 0 || *ret_time >= since)
                return r;
        return log_errno(-ENODATA,
                         "%s has dropped its history of that time to stay within the limits on "
                         "disk use; it is whole since %s",
                         history->path, instant_text(history, since).text);
}

bool instant_elapsed(const struct history *history, uint64_t time, uint64_t *ret_ns)
{
        uint64_t begin = history->identity.begin;

        if (time < begin || !clock_map_relates(&history->meta.clocks, history->identity.timeline,
                                               CLOCK_KIND_MONOTONIC))
                return false;
        *ret_ns = to_monotonic(history, time) - to_monotonic(history, begin);
        return true;
}

/* In the timeline's units. It is far above any error of conversion. */
#define CONVERSION_SLACK 100000

uint64_t instant_snap(const struct instant *instant, const struct history *history,
                      const struct version *version, uint64_t time)
{
        struct function function;

        if (instant->kind == INSTANT_READING && instant->clock == history->meta.dump_clock &&
            history->meta.dump_clock != history->identity.timeline && version->begin > time &&
            version->begin - time < CONVERSION_SLACK &&
            history_read_without_lines(history, version, &function) == 0 &&
            function.dump_time == instant->value)
                return version->begin;
        return time;
}

struct instant_text instant_text(const struct history *history, uint64_t time)
{
        struct instant_text result;

        snprintf(result.text, sizeof(result.text), "%s:%" PRIu64,
                 clock_kind_name(history->identity.timeline), time);
        return result;
}
