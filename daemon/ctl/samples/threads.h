/* SPDX-License-Identifier: MIT */
/* The threads of a profile, and their names. */
#pragma once

#include "ctl/samples/profile.h"
#include "perfdata/event.h"

/* Zeroed, it is empty. */
struct threads {
        struct intern ids;
        struct naming *namings;
        size_t n_namings;
};

void threads_deinit(struct threads *threads);

/* For every event. */
void threads_note(struct threads *threads, struct profile *profile, const struct event *event);

/* A number for the sample's `thread`, until threads_finish() gives it the final one. */
uint32_t threads_add(struct threads *threads, const struct event *sample);

void threads_finish(struct threads *threads, struct profile *profile);
