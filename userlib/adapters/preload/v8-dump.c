/* SPDX-License-Identifier: MIT */
#include "v8-dump.h"

#include <fnmatch.h>
#include <string.h>

#include "daemon.h"
#include "dump.h"
#include "records.h"
#include "system.h"
#include "text.h"
#include "v8-flags.h"
#include "v8-writer.h"

/* V8 opens a log for each isolate along with the dump. */
static bool log_is_stray;

/*
 * A new isolate lists two thousand builtins in one loop, Builtins::EmitCodeCreateEvents(). It ends
 * with the bytecodes' handlers, and those with the ones for the widest operands.
 */
static bool is_amid_builtins(const char *name)
{
        return begins_with(name, "Builtin:") ||
               (begins_with(name, "BytecodeHandler:") && !strstr(name, ".ExtraWide"));
}

void v8_dump_start(bool call_stacks)
{
        UNNOTICED;

        /* Each function gets its own copy of the interpreter's entry, which has its name. */
        if (call_stacks && !v8_flag_is_on(V8_JITLESS))
                v8_flag_set(V8_INTERPRETED_FRAMES_NATIVE_STACK, true);
        if (!v8_flag_set(V8_PERF_PROF, true)) {
                v8_writer_mend(NULL); /* The user has switched it on. */
                return;
        }

        daemon_claim_dump();
        if (!v8_writer_mend(v8_flag_hide(V8_COMPACT_CODE_SPACE)))
                v8_flag_set(V8_COMPACT_CODE_SPACE, false);
        v8_flag_set(V8_PERF_PROF_UNWINDING_INFO, true);
        /* perf loses the names of code whose pages change their protection. */
        v8_flag_set(V8_WRITE_PROTECT_CODE_MEMORY, false);
        v8_flag_set(V8_WASM_WRITE_PROTECT_CODE_MEMORY, false);
        /* Without this, V8 does not tell of the code that it starts with. */
        log_is_stray = v8_flag_set(V8_LOG, true);
        if (log_is_stray)
                records_gather(is_amid_builtins);
}

bool v8_dump_is_stray_log(const char *path)
{
        return log_is_stray && fnmatch("isolate-0x*-v8.log", path, 0) == 0;
}

uint64_t v8_dump_header_flags(const char *version)
{
        return strverscmp(version, "14.6") >= 0 ? DUMP_FLAG_V8_NAMES_INLINED : 0;
}
