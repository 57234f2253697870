/* SPDX-License-Identifier: MIT */
/* Which of a recording's events a profile is of. Samples of different events are never added up. */
#pragma once

#include "perfdata/header.h"

/*
 * The event of that name, or for NULL the first that has samples. Logs a note of the others, and
 * its failure.
 */
int choose_event(const struct header *header, const char *name,
                 const struct attribute **ret_chosen);

/* A hybrid processor has an event for each kind of core, where the user asked for one. */
bool is_same_event(const struct attribute *a, const struct attribute *b);

const char *event_name(const struct attribute *attribute);
