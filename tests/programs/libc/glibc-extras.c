/* SPDX-License-Identifier: MIT */
/*
 * What conda-forge's JDK, .NET and Node take from glibc, and musl lacks. With this they run on
 * musl's loader and C library, and so stand in for Alpine's builds.
 */
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DEFINE(type, name, ...)                                                                    \
        type extra_##name(__VA_ARGS__) __asm__(#name);                                             \
        type extra_##name(__VA_ARGS__)

/* For a function that at most has further arguments. */
#define JUMP(name, target) __asm__(".text; .globl " #name "; " #name ": jmp " #target "@PLT");
#define RETURN(name, value)                                                                        \
        __asm__(".text; .globl " #name "; " #name ": mov $" #value ", %rax; ret");

#ifdef __x86_64__
JUMP(__getpagesize, getpagesize)
JUMP(__memcpy_chk, memcpy)
JUMP(__memmove_chk, memmove)
JUMP(__memset_chk, memset)
JUMP(__open_2, open)
JUMP(__poll_chk, poll)
JUMP(__pread_chk, pread)
JUMP(__pthread_key_create, pthread_key_create)
JUMP(__read_chk, read)
JUMP(__realpath_chk, realpath)
JUMP(__register_atfork, pthread_atfork)
JUMP(__sched_cpufree, free)
JUMP(__strcat_chk, strcat)
JUMP(__strcpy_chk, strcpy)
JUMP(__strdup, strdup)
JUMP(__strftime_l, strftime_l)
JUMP(__strtok_r, strtok_r)
JUMP(dlvsym, dlsym)
RETURN(__cpu_indicator_init, 0)
RETURN(__syslog_chk, 0)
RETURN(backtrace, 0)
RETURN(backtrace_symbols, 0)
RETURN(getcontext, -1)
RETURN(makecontext, 0)
RETURN(malloc_info, -1)
RETURN(malloc_trim, 0)
RETURN(setcontext, -1)
#endif

unsigned cpu_model[4] __asm__("__cpu_model");
void *stack_end __asm__("__libc_stack_end");

DEFINE(const char *, gnu_get_libc_version, void)
{
        return "2.17";
}

DEFINE(void *, __sched_cpualloc, size_t count)
{
        return calloc(count / 64 + 1, 8);
}

DEFINE(void *, __rawmemchr, const void *data, int byte)
{
        return memchr(data, byte, SSIZE_MAX);
}

DEFINE(int, __isnan, double value)
{
        return __builtin_isnan(value);
}

DEFINE(int, __isnanf, float value)
{
        return __builtin_isnan(value);
}

/* musl has the one of POSIX, which returns a number. */
DEFINE(char *, strerror_r, int error, char *room, size_t size)
{
        return strerror(error);
}

DEFINE(long, __fdelt_chk, long fd)
{
        return fd / 64;
}

DEFINE(size_t, __fread_chk, void *data, size_t room, size_t size, size_t count, FILE *file)
{
        return fread(data, size, count, file);
}

#pragma GCC diagnostic ignored "-Wformat-nonliteral"

DEFINE(int, __vfprintf_chk, FILE *file, int level, const char *format, va_list rest)
{
        return vfprintf(file, format, rest);
}

DEFINE(int, __vsnprintf_chk, char *text, size_t size, int level, size_t room, const char *format,
       va_list rest)
{
        return vsnprintf(text, size, format, rest);
}

#define PASS_ON(call)                                                                              \
        va_list rest;                                                                              \
        va_start(rest, format);                                                                    \
        int result = call;                                                                         \
        va_end(rest);                                                                              \
        return result

DEFINE(int, __fprintf_chk, FILE *file, int level, const char *format, ...)
{
        PASS_ON(vfprintf(file, format, rest));
}

DEFINE(int, __printf_chk, int level, const char *format, ...)
{
        PASS_ON(vprintf(format, rest));
}

DEFINE(int, __snprintf_chk, char *text, size_t size, int level, size_t room, const char *format,
       ...)
{
        PASS_ON(vsnprintf(text, size, format, rest));
}
