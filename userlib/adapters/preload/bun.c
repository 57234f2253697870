/* SPDX-License-Identifier: MIT */
/*
 * Bun takes JavaScriptCore's options from the array of its environment, from which it also fills
 * process.env and its children's. So ours is there only while the engine starts.
 */
#include <fnmatch.h>
#include <unistd.h>

#include "adapters/runtimes.h"
#include "daemon.h"
#include "divert.h"
#include "loaded.h"
#include "runtime.h"
#include "segments.h"
#include "text.h"
#include "v8-flags.h"

#define SWITCH "JSC_useJITDump"
#define JIT_SWITCH "JSC_useJIT"
#define ENGINES_FIRST_VARIABLE "JSC_SIGNAL_FOR_GC"

/* Bun has counted the entries by then, so ours takes the place of one that nobody needs meanwhile.
 */
#define DISPLACED "LD_PRELOAD="

static struct {
        _Atomic pid_t thread; /* that is starting the engine, or 0 */
        char **place;
        char *entry;
} displaced;

/* It imitates a part of V8 for Node's addons. */
static bool is_bun(void)
{
        return !loaded_symbol(V8_GET_VERSION) && segments_find_text("BUN_");
}

static void show_switch(void)
{
        static char entry[] = "BUN_" SWITCH "=1";
        char **it = environ;

        while (*it && !begins_with(*it, DISPLACED))
                it++;
        if (!*it)
                return;
        daemon_claim_dump();
        displaced.thread = gettid();
        displaced.place = it;
        displaced.entry = *it;
        *it = entry;
}

/* Until it has read its options, the engine asks only for variables with these prefixes. */
static char *on_getenv(const char *name)
{
        if (!displaced.thread && strcmp(name, ENGINES_FIRST_VARIABLE) == 0) {
                show_switch();
        } else if (displaced.thread && displaced.thread == gettid() && !begins_with(name, "JSC_") &&
                   !begins_with(name, "WTF_")) {
                *displaced.place = displaced.entry;
                displaced.thread = 0;
        }
        return getenv(name);
}

/* Its dump is jit-TID-PID-XXXXXX. */
static int on_mkostemp(char *template, int flags)
{
        char pattern[48];

        snprintf(pattern, sizeof(pattern), "jit-[0-9]*-%d-XXXXXX", getpid());
        int fd =
                fnmatch(pattern, basename(template), 0) == 0 ? divert_dump(template) : NOT_DIVERTED;
        return fd != NOT_DIVERTED ? fd : mkostemp(template, flags);
}

static void before_quick_exit(void)
{
        daemon_tend(DAEMON_LAST_CHANCE);
}

static bool jit_is_off(void)
{
        const char *value = getenv("BUN_" JIT_SWITCH) ?: getenv(JIT_SWITCH);

        return value && (strcmp(value, "0") == 0 || strcasecmp(value, "false") == 0 ||
                         strcasecmp(value, "no") == 0);
}

static void switch_on(struct command *command)
{
        if (!daemon_may_serve() || jit_is_off())
                return;

        at_quick_exit(before_quick_exit);
        loaded_redirect_imports(LOADED_PROGRAM, "mkostemp", on_mkostemp);
        if (!getenv("BUN_" SWITCH) && !getenv(SWITCH))
                loaded_redirect_imports(LOADED_PROGRAM, "getenv", on_getenv);
}

const struct runtime preload_bun = {
        .symbol = V8_GET_ISOLATE,
        .confirm = is_bun,
        .switch_on = switch_on,
};
