/* SPDX-License-Identifier: MIT */
/*
 * Node is given no option. V8's jitdump writer is switched on once V8 has read its flags and drawn
 * their implications, and before it makes an isolate.
 */
#include <fnmatch.h>
#include <pthread.h>
#include <string.h>

#include "adapters/runtimes.h"
#include "daemon.h"
#include "dump.h"
#include "loaded.h"
#include "runtime.h"
#include "segments.h"
#include "system.h"
#include "v8-flags.h"
#include "v8-writer.h"

/* Bun and Electron have Node's interface for addons, but export no such class. */
#define PLATFORM_VTABLE "_ZTVN4node12NodePlatformE"
#define REGISTER_ISOLATE "_ZN4node12NodePlatform15RegisterIsolateEPN2v87IsolateEP9uv_loop_s"

static void (*register_isolate)(void *platform, void *isolate, void *loop);

/* V8 opens a log for each isolate along with the dump. */
static bool log_is_stray;

static bool names_interpreted;

static void start_writer(void)
{
        UNNOTICED;

        /* Each function gets its own copy of the interpreter's entry, which has its name. */
        if (names_interpreted && !v8_flag_is_on(V8_JITLESS))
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
        /* Without this, V8 does not tell of the code that it starts with. */
        log_is_stray = v8_flag_set(V8_LOG, true);
}

static void on_register_isolate(void *platform, void *isolate, void *loop)
{
        static pthread_once_t once = PTHREAD_ONCE_INIT;

        pthread_once(&once, start_writer);
        register_isolate(platform, isolate, loop);
}

static void switch_on(struct command *command)
{
        if (!daemon_may_serve())
                return;

        /* Node 22 would write a snapshot that crashes whoever loads it. */
        names_interpreted =
                variable_is_on(CALL_STACKS_VARIABLE) &&
                !command_has_word(command, PATTERNS("--build[-_]snapshot*", "--build[-_]sea*",
                                                    "--experimental[-_]sea[-_]config*"));

        int slot = segments_find_slot(PLATFORM_VTABLE, REGISTER_ISOLATE);
        register_isolate = segments_override(PLATFORM_VTABLE, slot, on_register_isolate);
}

static bool is_stray_log(const char *path)
{
        return log_is_stray && fnmatch("isolate-0x*-v8.log", path, 0) == 0;
}

/* A dump does not give V8's version, on which it depends which of its lines are right. */
static uint64_t header_flags(void)
{
        const char *(*get_version)(void) = loaded_symbol(V8_GET_VERSION);

        return get_version && strverscmp(get_version(), "14.6") >= 0 ? DUMP_FLAG_V8_NAMES_INLINED
                                                                     : 0;
}

const struct runtime preload_node = {
        .symbol = PLATFORM_VTABLE,
        .switch_on = switch_on,
        .is_stray_log = is_stray_log,
        .header_flags = header_flags,
        .never_flushes = true,
};
