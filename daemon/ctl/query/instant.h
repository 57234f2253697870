/* SPDX-License-Identifier: MIT */
/* What a --time option means. */
#pragma once

#include "ctl/cli/verb.h"
#include "store/history.h"

struct instant {
        enum {
                INSTANT_LATEST,
                INSTANT_ELAPSED, /* nanoseconds since the capture began */
                INSTANT_READING, /* of `clock` */
        } kind;
        enum clock_kind clock;
        uint64_t value;
};

/* Takes SECONDS or CLOCK:VALUE. Fails with -EINVAL. */
int instant_parse(const char *text, struct instant *ret_instant);

/* The same, for an option. */
int instant_parse_option(const struct verb_option *option, const char *text);

/* The anchors through which a reading of `clock` is converted. Logs if perf's clock has none. */
int instant_find_anchors(const struct history *history, enum clock_kind clock,
                         const struct clock_map **ret_map);

/* Puts it on the capture's timeline. Logs its failure. */
int instant_resolve(const struct instant *instant, const struct history *history,
                    uint64_t *ret_time);

/* The same, but it also fails for a time whose history has been dropped. */
int instant_resolve_whole(const struct instant *instant, const struct history *history,
                          uint64_t *ret_time);

/* How much of a capture a question about the instant needs. */
static inline struct history_scope instant_scope(const struct instant *instant)
{
        return instant->kind == INSTANT_LATEST ? HISTORY_PRESENT : HISTORY_WHOLE;
}

/* Nanoseconds from the capture's beginning to a time on its timeline. False if that is unknown. */
bool instant_elapsed(const struct history *history, uint64_t time, uint64_t *ret_ns);

/*
 * Conversion is inexact, but a function's own stamp in the dump must mean its beginning. Returns
 * that if the instant, resolved as `time`, is this version's stamp and falls short of it; or else
 * `time`.
 */
uint64_t instant_snap(const struct instant *instant, const struct history *history,
                      const struct version *version, uint64_t time);

struct instant_text {
        char text[48];
};

/* A time on the timeline, as --time takes it. */
struct instant_text instant_text(const struct history *history, uint64_t time);

#define INSTANT_HELP                                                                               \
        "T is seconds since the capture began, or CLOCK:VALUE with the clock tsc (ticks),\n"       \
        "or monotonic, monotonic_raw, realtime or perf (nanoseconds, or seconds if it\n"           \
        "has a point).\n"
