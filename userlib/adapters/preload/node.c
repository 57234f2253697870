/* SPDX-License-Identifier: MIT */
#include <fnmatch.h>

#include "daemon.h"
#include "runtime.h"

/* V8's own, since a script's --profile or --log-level is among the same words. */
#define LOGGING_FLAGS                                                                              \
        "--prof", "--prof[-_]cpp", "--log", "--log[-_]all", "--log[-_]code*", "--log[-_]deopt",    \
                "--log[-_]feedback*", "--log[-_]ic", "--log[-_]maps*", "--log[-_]source*",         \
                "--log[-_]*[-_]events"

/* V8 opens a log for each isolate along with the dump. */
static bool log_is_stray;

static void switch_on(struct command *command)
{
        log_is_stray = daemon_is_there() && !command_has(command, PATTERNS(LOGGING_FLAGS));
        command_lend_variable("NODE_OPTIONS", "--perf-prof %s",
                              command_variable("NODE_OPTIONS") ?: "");
}

static bool is_stray_log(const char *path)
{
        return log_is_stray && fnmatch("isolate-0x*-v8.log", path, 0) == 0;
}

const struct runtime preload_node = {
        .symbol = "node_module_register",
        .switch_on = switch_on,
        .is_stray_log = is_stray_log,
        .never_flushes = true,
        .survives_errors = true,
};
