/* SPDX-License-Identifier: MIT */
/*
 * Ruby's JITs write only a perf map. An option for that would also switch the JIT on, so their own
 * parsers are given it, which leaves that to the user.
 */
#include <fcntl.h>
#include <fnmatch.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "adapters/runtimes.h"
#include "daemon.h"
#include "divert.h"
#include "loaded.h"
#include "perf-map.h"
#include "report.h"
#include "runtime.h"

#define SYMBOL "ruby_options"
#define NOTICE "YJIT perf map: /tmp/perf-"
#define USERS_OPTION "--[yz]jit-perf*"

/* Both JITs write code without padding, and leave their entry code out of the map. */
#define GLUE "[JIT] entry or stub"

/* Only the JITs, which are in Rust, call it by this name. So a script's own map stays a file. */
static int on_open64(const char *path, int flags, ...)
{
        va_list rest;

        if ((flags & O_APPEND) && perf_map_is_own(path))
                return perf_map_open_phantom(GLUE);

        va_start(rest, flags);
        mode_t mode = open_takes_mode(flags) ? va_arg(rest, mode_t) : 0;
        va_end(rest);
        return open(path, flags, mode);
}

/* This is how YJIT frees pages of code, which it may then fill with stubs that it does not name. */
static int on_madvise(void *address, size_t size, int advice)
{
        if (advice == MADV_DONTNEED)
                report_unload(address, size);
        return madvise(address, size, advice);
}

/* YJIT prints the map's path as it starts, which may be at any time. */
static ssize_t on_write(int fd, const void *data, size_t size)
{
        char notice[64];

        if (fd == STDOUT_FILENO && size < sizeof(notice) && size > strlen(NOTICE) &&
            memcmp(data, NOTICE, strlen(NOTICE)) == 0 &&
            (size_t)snprintf(notice, sizeof(notice), NOTICE "%d.map\n", getpid()) == size &&
            memcmp(data, notice, size) == 0)
                return (ssize_t)size;
        return write(fd, data, size);
}

/* False if this Ruby has no such JIT, or that has no such option. */
static bool give_option(const char *parser, const char *option)
{
        bool (*parse)(const char *option) = loaded_symbol(parser);

        return parse && parse(option);
}

static void switch_on(struct command *command)
{
        if (!daemon_may_serve())
                return;

        const char *library = loaded_library_at(loaded_symbol(SYMBOL));
        loaded_redirect_imports(library, "madvise", on_madvise);
        if (command_has_word(command, PATTERNS(USERS_OPTION)) ||
            fnmatch("*" USERS_OPTION, command_variable("RUBYOPT") ?: "", 0) == 0)
                return;

        loaded_redirect_imports(library, "open64", on_open64);
        loaded_redirect_imports(library, "write", on_write);
        /* "map" names methods in 3.3, and bytecodes from 3.4 on. */
        if (!give_option("rb_yjit_parse_option", "perf=iseq"))
                give_option("rb_yjit_parse_option", "perf=map");
        if (variable_is_on(CALL_STACKS_VARIABLE))
                give_option("rb_yjit_parse_option", "perf=fp");
        give_option("rb_zjit_parse_option", "perf");
}

const struct runtime preload_ruby = {
        .symbol = SYMBOL,
        .switch_on = switch_on,
};
