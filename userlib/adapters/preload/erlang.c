/* SPDX-License-Identifier: MIT */
#include <fnmatch.h>

#include "adapters/runtimes.h"
#include "daemon.h"
#include "runtime.h"
#include "segments.h"

/* OTP 25 keeps frame pointers only along with a perf map. */
static bool map_is_stray;

/* An emulator without the JIT refuses the flag. One with it has the name that perf dictates. */
static void switch_on(struct command *command)
{
        bool call_stacks = variable_is_on(CALL_STACKS_VARIABLE);

        if (!segments_find_text("jit-%d.dump"))
                return;
        if (!command_has(command, "-JPperf", PATTERNS("dump", "true")))
                daemon_claim_dump();
        map_is_stray = call_stacks && !command_has(command, "-JPperf", PATTERNS("map", "true"));
        command_insert(command, "-JPperf", call_stacks ? "true" : "dump");
}

static bool is_stray_log(const char *path)
{
        return map_is_stray && fnmatch("*/perf-[0-9]*.map", path, 0) == 0;
}

const struct runtime preload_erlang = {
        .symbol = "enif_alloc", /* of the interface for NIFs */
        .switch_on = switch_on,
        .is_stray_log = is_stray_log,
};
