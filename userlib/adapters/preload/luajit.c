/* SPDX-License-Identifier: MIT */
/*
 * Each Lua state gets a handler of trace events as its "jit" library is opened. That needs neither
 * a variable nor an argument, and so works alike in the luajit program and in one that embeds it.
 */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "loaded.h"
#include "report.h"
#include "runtime.h"

#define LIBRARY "libluajit-5.1.so.2"

/* From lua.h, of Lua 5.1. */
#define REGISTRY (-10000)
#define FIRST_UPVALUE (-10003)
#define TYPE_TABLE 5
#define TYPE_FUNCTION 6

struct lua_state;
typedef int lua_function(struct lua_state *);

#define API(X)                                                                                     \
        X(int, luaopen_jit)                                                                        \
        X(void, luaL_checktype, int, int)                                                          \
        X(const char *, luaL_optlstring, int, const char *, size_t *)                              \
        X(void, lua_call, int, int)                                                                \
        X(int, lua_cpcall, lua_function *, void *)                                                 \
        X(void, lua_createtable, int, int)                                                         \
        X(void, lua_getfield, int, const char *)                                                   \
        X(int, lua_gettop)                                                                         \
        X(void, lua_insert, int)                                                                   \
        X(void *, lua_newuserdata, size_t)                                                         \
        X(void, lua_pushcclosure, lua_function *, int)                                             \
        X(void, lua_pushinteger, ptrdiff_t)                                                        \
        X(void, lua_pushnil)                                                                       \
        X(void, lua_pushstring, const char *)                                                      \
        X(void, lua_pushvalue, int)                                                                \
        X(int, lua_rawequal, int, int)                                                             \
        X(void, lua_rawgeti, int, int)                                                             \
        X(void, lua_rawseti, int, int)                                                             \
        X(void, lua_setfield, int, const char *)                                                   \
        X(int, lua_setmetatable, int)                                                              \
        X(void, lua_settop, int)                                                                   \
        X(ptrdiff_t, lua_tointeger, int)                                                           \
        X(const char *, lua_tolstring, int, size_t *)                                              \
        X(void *, lua_touserdata, int)                                                             \
        X(int, lua_type, int)

#define DECLARE(type, name, ...) static type (*name)(struct lua_state *, ##__VA_ARGS__);
API(DECLARE)

/* Our functions share one upvalue: a jit.util table of their own, with these slots added. */
#define UTIL FIRST_UPVALUE
enum {
        SLOT_CODE = 1,
        SLOT_ATTACH,
        SLOT_USERS_HANDLER,
        SLOT_START_FUNCTION,
        SLOT_START_PC
};

/* All that a state has reported since its last flush. */
struct code {
        struct range {
                struct range *next;
                const void *address;
                size_t size;
        } * ranges;
        ptrdiff_t n_exit_stubs;
};

static void load(struct code *code, const char *name, ptrdiff_t address, size_t size)
{
        struct range *range = address != 0 ? malloc(sizeof(*range)) : NULL;

        if (!range)
                return;
        *range = (struct range){ code->ranges, (void *)address, size };
        code->ranges = range;
        report_code(name, range->address, size);
}

static void unload_all(struct code *code)
{
        for (struct range *range; (range = code->ranges); free(range)) {
                report_unload(range->address, range->size);
                code->ranges = range->next;
        }
        code->n_exit_stubs = 0;
}

static int on_close(struct lua_state *state)
{
        unload_all(lua_touserdata(state, 1));
        return 0;
}

static void call_util(struct lua_state *state, const char *name, ptrdiff_t argument, int n_results)
{
        lua_getfield(state, UTIL, name);
        lua_pushinteger(state, argument);
        lua_call(state, 1, n_results);
}

/* On x86 all traces leave through shared groups of stubs, which are made as they are needed. */
static void load_exit_stubs(struct lua_state *state, struct code *code, ptrdiff_t trace)
{
#ifdef __x86_64__
        /* Each is a push and a jump to the group's end, which is one more push and a far jump. */
        const int per_group = 32, group_size = per_group * 4 + 5;

        call_util(state, "traceinfo", trace, 1);
        lua_getfield(state, -1, "nexit");
        for (ptrdiff_t n = lua_tointeger(state, -1); code->n_exit_stubs < n;
             code->n_exit_stubs += per_group) {
                call_util(state, "traceexitstub", code->n_exit_stubs, 1);
                load(code, "exit stubs", lua_tointeger(state, -1), group_size);
                lua_settop(state, -2);
        }
#endif
}

/* The name is the one that LuaJIT's own perf map would have, if it were built with that. */
static void load_trace(struct lua_state *state, struct code *code, ptrdiff_t trace)
{
        char name[4096];
        size_t size;

        lua_getfield(state, UTIL, "funcinfo");
        lua_rawgeti(state, UTIL, SLOT_START_FUNCTION);
        lua_rawgeti(state, UTIL, SLOT_START_PC);
        lua_call(state, 2, 1);
        lua_getfield(state, -1, "source");
        lua_getfield(state, -2, "currentline");

        const char *source = lua_tolstring(state, -2, NULL) ?: "";
        snprintf(name, sizeof(name), "TRACE_%td::%.4000s:%td", trace,
                 *source == '@' || *source == '=' ? source + 1 : "(string)",
                 lua_tointeger(state, -1));

        call_util(state, "tracemc", trace, 2);
        if (lua_tolstring(state, -2, &size)) {
                load(code, name, lua_tointeger(state, -1), size);
                load_exit_stubs(state, code, trace);
        }
}

/* Its arguments are the event and the trace's number; at a start, then a function and a pc. */
static int on_trace(struct lua_state *state)
{
        const char *event = lua_tolstring(state, 1, NULL);
        int n_arguments = lua_gettop(state);

        lua_rawgeti(state, UTIL, SLOT_CODE);
        struct code *code = lua_touserdata(state, -1);

        if (strcmp(event, "stop") == 0)
                load_trace(state, code, lua_tointeger(state, 2));
        else if (strcmp(event, "flush") == 0)
                unload_all(code);

        /* Any other event clears the slots, lest we keep the function alive. */
        for (int i = 0; i < 2; i++) {
                if (strcmp(event, "start") == 0)
                        lua_pushvalue(state, 3 + i);
                else
                        lua_pushnil(state);
                lua_rawseti(state, UTIL, SLOT_START_FUNCTION + i);
        }

        lua_settop(state, n_arguments);
        lua_rawgeti(state, UTIL, SLOT_USERS_HANDLER);
        if (lua_type(state, -1) == TYPE_FUNCTION) {
                lua_insert(state, 1);
                lua_call(state, n_arguments, 0);
        }
        return 0;
}

/* Stands in for jit.attach(), as an event has only one handler. Without an event it detaches. */
static int attach(struct lua_state *state)
{
        luaL_checktype(state, 1, TYPE_FUNCTION);
        const char *event = luaL_optlstring(state, 2, NULL, NULL);

        lua_settop(state, 2);
        if (event && strcmp(event, "trace") == 0) {
                lua_pushvalue(state, 1);
                lua_rawseti(state, UTIL, SLOT_USERS_HANDLER);
                return 0;
        }

        lua_rawgeti(state, UTIL, SLOT_USERS_HANDLER);
        if (!event && lua_rawequal(state, 1, -1)) {
                lua_pushnil(state);
                lua_rawseti(state, UTIL, SLOT_USERS_HANDLER);
        }
        lua_rawgeti(state, UTIL, SLOT_ATTACH);
        lua_pushvalue(state, 1);
        lua_pushvalue(state, 2);
        lua_call(state, 2, 0);
        return 0;
}

static void push_code(struct lua_state *state)
{
        *(struct code *)lua_newuserdata(state, sizeof(struct code)) = (struct code){ 0 };
        lua_createtable(state, 0, 1);
        lua_pushcclosure(state, on_close, 0);
        lua_setfield(state, -2, "__gc");
        lua_setmetatable(state, -2);
}

/* Where this raises an error, as LuaJIT 2.0 does for its lack of a loader, nothing has changed. */
static int install_handler(struct lua_state *state)
{
        lua_getfield(state, REGISTRY, "_LOADED");
        lua_getfield(state, -1, "jit");
        int jit = lua_gettop(state);

        /* Unlike require(), this leaves no entry in package.loaded. */
        lua_getfield(state, REGISTRY, "_PRELOAD");
        lua_getfield(state, -1, "jit.util");
        lua_call(state, 0, 1);
        int util = lua_gettop(state);

        luaL_checktype(state, util, TYPE_TABLE);
        push_code(state);
        lua_rawseti(state, util, SLOT_CODE);
        lua_getfield(state, jit, "attach");
        lua_rawseti(state, util, SLOT_ATTACH);

        lua_getfield(state, jit, "attach");
        lua_pushvalue(state, util);
        lua_pushcclosure(state, on_trace, 1);
        lua_pushstring(state, "trace");
        lua_call(state, 2, 0);

        lua_pushvalue(state, util);
        lua_pushcclosure(state, attach, 1);
        lua_setfield(state, jit, "attach");
        return 0;
}

static int open_jit(struct lua_state *state)
{
        int n_results = luaopen_jit(state), top = lua_gettop(state);

        if (report_handle("luajit"))
                lua_cpcall(state, install_handler, NULL);
        lua_settop(state, top);
        return n_results;
}

static void switch_on(struct command *command)
{
        /* Another Lua may come before it in the process. This also keeps it loaded. */
        void *library =
                dlopen(loaded_has_library(LIBRARY) ? LIBRARY : NULL, RTLD_LAZY | RTLD_NOLOAD);
        bool complete = library;

#define FIND(type, name, ...) complete = complete && (name = dlsym(library, #name));
        API(FIND)
        dlerror();

        /* luaL_openlibs() goes through a table of such functions. */
        if (complete)
                loaded_redirect_pointers(luaopen_jit, open_jit);
}

const struct runtime preload_luajit = {
        .symbol = "luaJIT_setmode",
        .library = LIBRARY,
        .switch_on = switch_on,
};
