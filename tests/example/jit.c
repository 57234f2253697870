/* SPDX-License-Identifier: MIT */
/*
 * A very small JIT, with all that a runtime needs of libjitdump in steps 1 to 6. It compiles a
 * loop, runs it, and frees it. Try: JITDUMP_TIMERS=1 jitdumpctl record -- build/tests/example-jit
 */
#include <err.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include <jitdump-timer.h>
#include <jitdump.h>

#define CODE_MEMORY_SIZE 4096
#define ITERATIONS 50000000UL

/* Adds up the numbers from n down to 1. */
typedef unsigned long sum_function(unsigned long n);

#if defined(__x86_64__)
static const uint8_t sum_code[] = {
        0x31, 0xc0,       /*    xor  %eax, %eax */
        0x48, 0x01, 0xf8, /* 1: add  %rdi, %rax */
        0x48, 0xff, 0xcf, /*    dec  %rdi */
        0x75, 0xf8,       /*    jnz  1b */
        0xc3,             /*    ret */
};
#elif defined(__aarch64__)
static const uint32_t sum_code[] = {
        0xaa0003e1, /*    mov  x1, x0 */
        0xd2800000, /*    mov  x0, #0 */
        0x8b010000, /* 1: add  x0, x0, x1 */
        0xf1000421, /*    subs x1, x1, #1 */
        0x54ffffc1, /*    b.ne 1b */
        0xd65f03c0, /*    ret */
};
#else
#error "This example generates code for x86-64 and arm64."
#endif

static struct jitdump_timer *compiling, *emitting, *allocating;

static char *compile(struct jitdump_statistics *statistics)
{
        jitdump_timer_start(compiling);

        jitdump_timer_start(allocating);
        char *code = mmap(NULL, CODE_MEMORY_SIZE, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        jitdump_timer_stop(allocating);
        if (code == MAP_FAILED)
                err(1, "mmap");

        jitdump_timer_start(emitting);
        memcpy(code, sum_code, sizeof(sum_code));
        if (mprotect(code, CODE_MEMORY_SIZE, PROT_READ | PROT_EXEC) < 0)
                err(1, "mprotect");
        __builtin___clear_cache(code, code + sizeof(sum_code));
        jitdump_timer_stop(emitting);

        jitdump_timer_stop(compiling);
        jitdump_timers_fill_statistics(statistics);
        return code;
}

int main(void)
{
        struct jitdump_options options = { .size = sizeof(options), .runtime = "example" };
        struct jitdump_status status = { .size = sizeof(status) };
        struct jitdump *jitdump;
        unsigned long total = 0;

        /* 1. Open before creating code memory. A failure leaves NULL, which every call takes. */
        jitdump_open(&options, &jitdump);

        /* 2. If you like, time the compiler. Timers cost a branch until they are switched on. */
        jitdump_timer_create("compile", JITDUMP_TIMER_COMPILE, &compiling);
        jitdump_timer_create("emit", JITDUMP_TIMER_PHASE, &emitting);
        jitdump_timer_create("allocate code", JITDUMP_TIMER_CALLBACK, &allocating);

        /* 3. Report code when it is in place, before it runs. jitdump_load() is the short way. */
        struct jitdump_statistics statistics = {
                .size = sizeof(statistics),
                .opt_level = "baseline",
                .basic_blocks = 3,
        };
        char *code = compile(&statistics);
        struct jitdump_code load = {
                .size = sizeof(load),
                .name = "example::sum",
                .address = code,
                .code_size = sizeof(sum_code),
                .statistics = &statistics,
        };
        jitdump_load_code(jitdump, &load);

        for (int i = 0; i < 10; i++) {
                /* 4. Now and then, ask whether a daemon has appeared that lacks the code. */
                if (jitdump_poll(jitdump) == 1)
                        jitdump_load_code(jitdump, &load);
                total += ((sum_function *)code)(ITERATIONS);
        }

        /* 5. Report its end before the memory is used again. */
        jitdump_unload(jitdump, code);
        munmap(code, CODE_MEMORY_SIZE);

        /* 6. The library never prints. Show its status where your users would look for it. */
        jitdump_get_status(jitdump, &status);
        printf("total: %lu\njitdump: %s\n", total, status.message);
        jitdump_close(jitdump);
        return 0;
}
