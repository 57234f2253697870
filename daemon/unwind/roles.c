/* SPDX-License-Identifier: MIT */
#include "unwind/roles.h"

/* How the names of JIT functions begin. */
static const struct {
        const char *prefix;
        enum role role;
} functions[] = {
        /* Each Erlang process returns to this, and each scheduler stays in that. */
        { "erts_beamasm:normal_exit/0", ROLE_OUTERMOST },
        { "global::process_main", ROLE_OUTERMOST },
        { "Builtin:InterpreterEntryTrampoline", ROLE_INTERPRETER },
        /* PHP's functions and traces. */
        { "JIT$", ROLE_CALLERS_OFF_STACK },
        { "TRACE-", ROLE_CALLERS_OFF_STACK },
        /* LuaJIT's traces, QEMU's blocks, and YJIT's, which call Ruby methods by a jump. */
        { "TRACE_", ROLE_CALLERS_OFF_STACK },
        { "guest-0x", ROLE_CALLERS_OFF_STACK },
        { "[JIT] ", ROLE_CALLERS_OFF_STACK },
};

static const struct {
        const char *name;
        enum role role;
} symbols[] = {
        { "Builtins_InterpreterEntryTrampoline", ROLE_INTERPRETER },
        { "execute_ex", ROLE_MUTE_INTERPRETER },
        { "vm_exec_core", ROLE_MUTE_INTERPRETER },
        { "_PyEval_EvalFrameDefault", ROLE_BEHIND_TRAMPOLINE },
};

static enum role role_of_function(struct bytes name)
{
        /* Newer releases of Erlang put this before each name. */
        if (name.size > 0 && name.data[0] == '$')
                (void)bytes_skip(&name, 1);
        for (size_t i = 0; i < N_ELEMENTS(functions); i++) {
                size_t length = strlen(functions[i].prefix);

                if (name.size >= length && memcmp(name.data, functions[i].prefix, length) == 0)
                        return functions[i].role;
        }
        return ROLE_NONE;
}

static uint64_t role_of_symbol(const char *name)
{
        for (size_t i = 0; i < N_ELEMENTS(symbols); i++)
                if (strcmp(name, symbols[i].name) == 0)
                        return symbols[i].role;
        return ROLE_NONE;
}

enum role role_of(const struct site *site, uint64_t address)
{
        if (site->kind == SITE_FILE)
                return (enum role)library_find_mark(site->library, site_offset_of(site, address),
                                                    role_of_symbol);
        return site->kind == SITE_FUNCTION ? role_of_function(site->function.name) : ROLE_NONE;
}
