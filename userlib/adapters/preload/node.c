/* SPDX-License-Identifier: MIT */
/*
 * Node is given no option. V8's jitdump writer is switched on once V8 has read its flags and drawn
 * their implications, and before it makes an isolate.
 */
#include <fnmatch.h>
#include <pthread.h>

#include "daemon.h"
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

static void start_writer(void)
{
        UNNOTICED;

        if (!v8_flag_set("perf_prof", true)) {
                v8_writer_mend(NULL); /* The user has switched it on. */
                return;
        }

        if (!v8_writer_mend(v8_flag_hide("compact_code_space")))
                v8_flag_set("compact_code_space", false);
        v8_flag_set("perf_prof_unwinding_info", true);
        /* perf loses the names of code whose pages change their protection. */
        v8_flag_set("write_protect_code_memory", false);
        /* Without this, V8 does not tell of the code that it starts with. */
        log_is_stray = v8_flag_set("log", true);
}

static void on_register_isolate(void *platform, void *isolate, void *loop)
{
        static pthread_once_t once = PTHREAD_ONCE_INIT;

        pthread_once(&once, start_writer);
        register_isolate(platform, isolate, loop);
}

static void switch_on(struct command *command)
{
        if (!daemon_is_there())
                return;

        int slot = segments_find_slot(PLATFORM_VTABLE, REGISTER_ISOLATE);
        register_isolate = segments_override(PLATFORM_VTABLE, slot, on_register_isolate);
}

static bool is_stray_log(const char *path)
{
        return log_is_stray && fnmatch("isolate-0x*-v8.log", path, 0) == 0;
}

const struct runtime preload_node = {
        .symbol = PLATFORM_VTABLE,
        .switch_on = switch_on,
        .is_stray_log = is_stray_log,
        .never_flushes = true,
        .survives_errors = true,
};
