/* SPDX-License-Identifier: MIT */
#include <fnmatch.h>
#include <string.h>

#include "ctl/runtimes/runtime.h"

/* Those that run no query. A cluster's name may come before the type, and an activity after it. */
#define HELPER_TITLES                                                                              \
        "postgres: ?(*: )@(archiver|autovacuum launcher|background writer|checkpointer|io worker|" \
        "logger|logical replication launcher|startup|stats collector|walreceiver|walsummarizer|"   \
        "walwriter)?( *)"

/* A backend's title begins with its user's name, and goes on to "[local]" or "HOST(PORT)". */
static bool is_helper(const char *title)
{
        return fnmatch(HELPER_TITLES, title, FNM_EXTMATCH) == 0 && !strpbrk(title, "[(");
}

const struct runtime runtime_postgresql = {
        .name = "postgresql",
        .title = "PostgreSQL",
        .files = { "postgres", "postmaster", "llvmjit.so" },
        .starts_with_code = true,
        .is_helper = is_helper,
        .proviso = "a backend has code only for a query that costs more than jit_above_cost, with "
                   "jit on, which jitdumpctl leaves to you",
        .arguments = ARGUMENTS_GONE, /* a backend's are a title, and its server starts it */
};
