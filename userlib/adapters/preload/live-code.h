/* SPDX-License-Identifier: MIT */
/* What has been reported and is still there, without its bytes. The caller serialises the calls. */
#pragma once

#include "jitdump.h"

typedef void live_code_visitor(const struct jitdump_code *code);

/* Keeps a copy, in place of all that it overlaps. Without memory it only forgets those. */
void live_code_add(const struct jitdump_code *code);

/* Forgets all that overlaps the range. `on_removal` may be NULL. */
void live_code_remove(const void *address, size_t size, live_code_visitor *on_removal);

/* These two allocate nothing, and so may run in a signal handler. */
void live_code_visit(live_code_visitor *visit);
void live_code_visit_range(const void *address, size_t size, live_code_visitor *visit);
