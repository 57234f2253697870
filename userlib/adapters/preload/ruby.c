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

/*
 * YJIT's map also lacks its outlined code, which has the second half of each page of code to
 * itself. On x86-64 it appends that to a filler, and then makes all its pages executable in one
 * call.
 */
#define OUTLINED "[JIT] exit or stub"
#define CODE_PAGE (16 * (size_t)1024)
#define FILLER 0x1e

static struct {
        const bool *enabled;
        const uint8_t *start;
        size_t size;
        size_t done;    /* the outlined code before this offset is reported */
        bool collected; /* since then it is neither written in order nor over a filler */
} yjit;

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
        if (advice == MADV_DONTNEED) {
                report_unload(address, size);
                if ((uintptr_t)address - (uintptr_t)yjit.start < yjit.size)
                        yjit.collected = true;
        }
        return madvise(address, size, advice);
}

static void report_outlined(void)
{
        for (size_t page = yjit.done - yjit.done % CODE_PAGE; page < yjit.size; page += CODE_PAGE) {
                size_t half = page + CODE_PAGE / 2, begin = yjit.done > half ? yjit.done : half;
                size_t end = yjit.size < page + CODE_PAGE ? yjit.size : page + CODE_PAGE;

                while (end > begin && yjit.start[end - 1] == FILLER)
                        end--;
                if (end > begin) {
                        report_code(OUTLINED, yjit.start + begin, end - begin);
                        yjit.done = end;
                }
        }
}

/* YJIT holds the VM's lock here, and none of its new code has run yet. */
static int on_mprotect(void *address, size_t size, int protection)
{
        int r = mprotect(address, size, protection);

        if (r < 0 || protection != (PROT_READ | PROT_EXEC) || !*yjit.enabled || yjit.collected ||
            (yjit.start && address != yjit.start))
                return r;
        yjit.start = address;
        yjit.size = size;
        if (report_is_open())
                report_outlined();
        return r;
}

/* That layout is private, and known from Ruby 3.3 to 4.0. */
static void watch_outlined(const char *library)
{
        const int *version = loaded_symbol("ruby_api_version");
        int release = version ? version[0] * 100 + version[1] : 0;

        yjit.enabled = loaded_symbol("rb_yjit_enabled_p");
        if (IS_X86_64 && yjit.enabled && release >= 303 && release <= 400)
                loaded_redirect_imports(library, "mprotect", on_mprotect);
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
        watch_outlined(library);
        if (command_has_word(command, PATTERNS(USERS_OPTION)) ||
            fnmatch("*" USERS_OPTION, command_variable("RUBYOPT") ?: "", 0) == 0)
                return;

        /* On musl the JITs call open() like the rest of Ruby, and their map would stay behind. */
        if (!loaded_redirect_imports(library, "open64", on_open64))
                return;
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
