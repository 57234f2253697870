/* SPDX-License-Identifier: MIT */
#include <inttypes.h>
#include <time.h>

#include "base/log.h"
#include "base/text.h"
#include "ctl/cli/output.h"
#include "ctl/cli/verb.h"
#include "ctl/query/captures.h"
#include "ctl/query/instant.h"
#include "store/counter.h"
#include "store/perfclock.h"

#define MEASURING_NS (100 * NS_PER_MS)

/* Gives `anchor` a reading of each further clock that the map relates to `from`. */
static void complete_anchor(struct anchor *anchor, const struct clock_map *map,
                            enum clock_kind from)
{
        uint64_t time = anchor_get(anchor, from);

        for (enum clock_kind to = CLOCK_KIND_MONOTONIC; to < CLOCK_KIND_COUNT; to++) {
                if (anchor_get(anchor, to) != 0 || !clock_map_relates(map, from, to))
                        continue;

                /* Out of a clock's range, a conversion stops at 0 or at the largest value. */
                uint64_t reading = clock_map_convert(map, time, from, to);
                anchor_set(anchor, to, reading == UINT64_MAX ? 0 : reading);
        }
}

static void output_wall_time(struct output *output, uint64_t ns)
{
        time_t seconds = (time_t)(ns / NS_PER_S);
        struct tm date;
        char whole[32];

        OUTPUT_IF(ns != 0 && gmtime_r(&seconds, &date) &&
                          strftime(whole, sizeof(whole), "%FT%T", &date),
                  output_text, output, "date", "Wall time",
                  TEXT_PRINT(64, "%s.%09" PRIu64 "Z", whole, ns % NS_PER_S));
}

static void output_readings(struct output *output, const struct anchor *anchor)
{
        output_begin_object(output, "time");
        for (enum clock_kind clock = CLOCK_KIND_MONOTONIC; clock < CLOCK_KIND_COUNT; clock++) {
                const char *name = clock_kind_name(clock);
                uint64_t reading = anchor_get(anchor, clock);
                const char *ticks = TEXT_PRINT(32, "%" PRIu64, reading);
                const char *seconds = TEXT_PRINT(32, "%" PRIu64 ".%09" PRIu64, reading / NS_PER_S,
                                                 reading % NS_PER_S);

                /* A string in JSON, where many readers would round it. */
                OUTPUT_IF(reading != 0, output_text, output, name, NULL, ticks);
                OUTPUT_IF(reading != 0, output_text, output, NULL, name,
                          clock == CLOCK_KIND_COUNTER ? ticks : seconds);
        }
        output_wall_time(output, anchor_get(anchor, CLOCK_KIND_REALTIME));
        output_end(output);
}

/* Returns the frequency. */
static uint64_t output_counter(struct output *output)
{
        struct counter_measurement measured = counter_measure(MEASURING_NS);
        struct counter_facts facts;

        counter_probe(&facts);
        if (strcmp(facts.hz_source, "measured") == 0)
                facts.hz = measured.hz;

        uint64_t error_hz = measured.error_hz + distance_u64(facts.hz, measured.hz);

        output_begin_object(output, "counter");
        output_count(output, "hz", "Frequency", facts.hz);
        output_remark(output, " Hz");
        output_text(output, "source", "Source", facts.hz_source);
        output_count(output, "measured_hz", facts.hz == measured.hz ? NULL : "Measured",
                     measured.hz);
        output_count(output, "error_hz", "Error", error_hz);
        output_remark(output, " Hz at most (%.2f ppm), against CLOCK_MONOTONIC_RAW",
                      1e6 * (double)error_hz / (double)max_u64(facts.hz, 1));
        output_flag(output, "invariant", "Invariant", facts.invariant);
        output_end(output);
        return facts.hz;
}

static int output_machine(struct output *output, const struct instant *instant)
{
        CLEANUP(perf_clock_deinit) struct perf_clock perf_clock = { 0 };
        struct anchor now, then = { 0 };
        struct clock_map map = { &now, 1, output_counter(output) };

        if (perf_clock_init(&perf_clock) < 0 || !perf_clock_take_anchor(&perf_clock, &now))
                counter_take_anchor(&now);
        if (instant->kind == INSTANT_LATEST) {
                output_readings(output, &now);
                return 0;
        }
        if (!clock_map_relates(&map, instant->clock, CLOCK_KIND_MONOTONIC))
                return log_errno(-EDOM, "cannot read the clock %s here; try --capture",
                                 clock_kind_name(instant->clock));

        anchor_set(&then, instant->clock, instant->value);
        complete_anchor(&then, &map, instant->clock);
        output_readings(output, &then);
        return 0;
}

static void output_stored_counter(struct output *output, uint64_t hz)
{
        output_begin_object(output, "counter");
        OUTPUT_IF(hz != 0, output_count, output, "hz", "Frequency", hz);
        if (hz != 0)
                output_remark(output, " Hz");
        output_text(output, "source", "Source", hz != 0 ? "capture" : NULL);
        output_unknown(output, "measured_hz", NULL);
        output_unknown(output, "error_hz", NULL);
        output_unknown(output, "invariant", NULL);
        output_end(output);
}

static int output_capture(struct output *output, const char *capture, const struct instant *instant)
{
        CLEANUP(history_freep) struct history *history = NULL;
        struct anchor then = { 0 };

        int r = capture_open(capture, &history);
        if (r != 0)
                return r;

        enum clock_kind timeline = history->identity.timeline;
        enum clock_kind from = instant->kind == INSTANT_READING ? instant->clock : timeline;
        uint64_t time = instant->kind == INSTANT_READING ? instant->value : history->identity.begin;
        const struct clock_map *map;

        r = instant_find_anchors(history, from, &map);
        if (r < 0)
                return r;
        if (map->n_anchors == 0 || !clock_map_relates(map, from, timeline))
                return log_errno(-EDOM, "%s does not tell how %s relates to other clocks",
                                 history->path, clock_kind_name(from) ?: "its time");
        if (instant->kind == INSTANT_ELAPSED && (r = instant_resolve(instant, history, &time)) < 0)
                return r;

        anchor_set(&then, from, time);
        complete_anchor(&then, map, from);
        if (from != CLOCK_KIND_PERF && anchor_get(&then, timeline) != 0)
                complete_anchor(&then, &history->meta.perf_clock, timeline);

        output_stored_counter(output, history->identity.counter_hz);
        output_readings(output, &then);
        return 0;
}

static const char *arg_capture;

static const struct verb_option options[] = {
        { "capture", 0, "CAPTURE", "convert as in that capture, of any boot",
          .text = &arg_capture },
        { 0 },
};

static int clock_main(char **operands, bool json)
{
        CLEANUP(output_freep) struct output *output = output_new(OUTPUT_OBJECT, json);
        struct instant instant = { .kind = INSTANT_LATEST };
        const char *time = operands[0];

        if (time && instant_parse(time, &instant) < 0)
                return verb_usage_error("'%s' is not CLOCK:VALUE, as in tsc:1234", time);
        if (instant.kind == INSTANT_ELAPSED && !arg_capture)
                return verb_usage_error("name the clock of '%s', or give --capture", time);
        if (instant.kind == INSTANT_READING && instant.value == 0)
                return verb_usage_error(
                        "cannot convert '%s': a reading of 0 stands for an unknown time", time);

        int r = arg_capture ? output_capture(output, arg_capture, &instant)
                            : output_machine(output, &instant);
        return r < 0 ? r : output_print(output);
}

const struct verb verb_clock = {
        .name = "clock",
        .arguments = "[OPTION...] [T]",
        .summary = "Show the cycle counter's frequency, and convert between clocks",
        .description = INSTANT_HELP "Without T, it shows the present, or when the capture began.\n",
        .examples = "  jitdumpctl clock tsc:81723519023412\n"
                    "  jitdumpctl clock --capture 4242 perf:5123.004211\n",
        .options = options,
        .json = true,
        .max_operands = 1,
        .run = clock_main,
};
