/* SPDX-License-Identifier: MIT */
/* Node is given no option. V8's writer is switched on as Node registers its first isolate. */
#include <pthread.h>

#include "adapters/runtimes.h"
#include "daemon.h"
#include "loaded.h"
#include "runtime.h"
#include "v8-dump.h"
#include "v8-flags.h"
#include "vtable.h"

/* Bun, Deno and Electron have Node's interface for addons, but export no such class. */
#define PLATFORM_VTABLE "_ZTVN4node12NodePlatformE"
#define REGISTER_ISOLATE "_ZN4node12NodePlatform15RegisterIsolateEPN2v87IsolateEP9uv_loop_s"

static void (*register_isolate)(void *platform, void *isolate, void *loop);

static bool names_interpreted;

static void start_writer(void)
{
        v8_dump_start(names_interpreted);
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

        int slot = vtable_find_slot(PLATFORM_VTABLE, REGISTER_ISOLATE);
        register_isolate = vtable_override(PLATFORM_VTABLE, slot, on_register_isolate);
}

static uint64_t header_flags(void)
{
        const char *(*get_version)(void) = loaded_symbol(V8_GET_VERSION);

        return v8_dump_header_flags(get_version ? get_version() : "");
}

const struct runtime preload_node = {
        .symbol = PLATFORM_VTABLE,
        .switch_on = switch_on,
        .is_stray_log = v8_dump_is_stray_log,
        .header_flags = header_flags,
        .never_flushes = true,
};
