/* SPDX-License-Identifier: MIT */
/* Has V8 write its jitdump, in any runtime that embeds it, without an option that shows. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/*
 * Call it once, when V8 has read its flags and drawn their implications, and before it makes an
 * isolate. `call_stacks` gives interpreted functions a name in those.
 */
void v8_dump_start(bool call_stacks);

/* For struct runtime. */
bool v8_dump_is_stray_log(const char *path);

/* A dump does not give V8's version, on which it depends which of its lines are right. */
uint64_t v8_dump_header_flags(const char *version);
