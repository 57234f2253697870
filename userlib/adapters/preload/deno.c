/* SPDX-License-Identifier: MIT */
/*
 * Deno is given no option: under DENO_V8_FLAGS, V8 would refuse the code that Deno has cached. It
 * exports nothing of V8, so the writer is switched on as V8 makes its flags read-only.
 */
#include <ctype.h>
#include <sys/mman.h>

#include "adapters/runtimes.h"
#include "daemon.h"
#include "loaded.h"
#include "runtime.h"
#include "segments.h"
#include "v8-dump.h"
#include "v8-flags.h"

static bool call_stacks;
static atomic_bool started;

/* Node, Bun and Electron export V8's interface as well, and so are spared the search. */
static bool is_deno(void)
{
        return !loaded_symbol(V8_GET_ISOLATE) && segments_find_text("DENO_");
}

static int on_mprotect(void *start, size_t size, int protection)
{
        int r = mprotect(start, size, protection);

        if (r == 0 && !started && v8_flags_are_settled_by(start, size, protection) &&
            !atomic_exchange(&started, true))
                v8_dump_start(call_stacks);
        return r;
}

static void switch_on(struct command *command)
{
        call_stacks = variable_is_on(CALL_STACKS_VARIABLE);
        if (daemon_may_serve())
                loaded_redirect_imports(LOADED_PROGRAM, "mprotect", on_mprotect);
}

/* Its V8 has a version such as "14.9.207.2-rusty". */
static uint64_t header_flags(void)
{
        const char *version = segments_find_text("-rusty");

        while (version && (isdigit((unsigned char)version[-1]) || version[-1] == '.'))
                version--;
        return v8_dump_header_flags(version ?: "");
}

const struct runtime preload_deno = {
        .symbol = "napi_create_function", /* of the interface for addons */
        .confirm = is_deno,
        .switch_on = switch_on,
        .is_stray_log = v8_dump_is_stray_log,
        .header_flags = header_flags,
        .never_flushes = true,
};
