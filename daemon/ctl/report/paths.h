/* SPDX-License-Identifier: MIT */
/* The distinct stacks of a report by their frames' names. */
#pragma once

#include "ctl/report/report.h"

struct label {
        uint32_t name, tier; /* among `strings`; the tier is as from profile_tier() */
        uint32_t kind;
};

struct path {
        struct numbers labels; /* from the outermost */
        uint64_t samples, base_samples;
};

struct paths {
        struct path *all;
        size_t count;
        struct intern strings, labels, lists;
        uint32_t *ranks; /* of the strings */
};

/*
 * `by_method` gives all tiers of a function one name, and keeps their labels apart; else labels are
 * names alone. Beside a base, names lose what differs from run to run.
 */
void paths_init(struct paths *paths, const struct report *report, bool by_method);
void paths_deinit(struct paths *paths);

/* As in a flame graph: by the names, with a caller before its callees. */
void paths_sort(struct paths *paths);

static inline const struct label *paths_label(const struct paths *paths, uint32_t label)
{
        return (const struct label *)paths->labels.keys.data + label;
}
