/* SPDX-License-Identifier: MIT */
#include "loaded.h"
#include "runtime.h"

/* An emulator without the JIT, and so without this symbol, refuses the flag. */
static void switch_on(struct command *command)
{
        if (loaded_symbol("__jit_debug_descriptor"))
                command_insert(command, "-JPperf", "dump");
}

const struct runtime preload_erlang = {
        .symbol = "enif_alloc",
        .switch_on = switch_on,
        .survives_errors = true,
};
