/* SPDX-License-Identifier: MIT */
/*
 * A JIT for x86-64 that writes, reports and runs its code within one stretch of stepper.c. It then
 * prints "MONOTONIC ADDRESS SIZE NAME" for each function, with the time at which it was written.
 *
 *   changing   reuses addresses, patches, moves and protects its code
 *   prompt     uses each address once, and reports a function before it runs
 *   late       likewise, but reports it after its first run
 *   forgetful  reports its functions, but not how it then changes them
 *   silent     does the same, and reports nothing at all
 */
#include <err.h>
#include <inttypes.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#include "jitdump.h"

#define PAGE ((size_t)4096)
#define ARENA (8 * PAGE)
#define SLOT ((size_t)96)
#define FRESH_FUNCTIONS 24

struct function {
        char name[16];
        uint8_t *start, *end;
        uint8_t *operand; /* of its direct call or jump */
        struct timespec written;
};

static struct function functions[64];
static size_t n_functions;
static struct jitdump *handle;

static void must(int r)
{
        if (r < 0)
                errx(1, "libjitdump: %s", strerror(-r));
}

static struct function *begin(uint8_t *at)
{
        struct function *f = &functions[n_functions++];

        f->start = f->end = at;
        clock_gettime(CLOCK_MONOTONIC, &f->written);
        return f;
}

static void append(struct function *f, const void *bytes, size_t size)
{
        f->end = mempcpy(f->end, bytes, size);
}

#define EMIT(f, ...) append(f, (uint8_t[]){ __VA_ARGS__ }, sizeof((uint8_t[]){ __VA_ARGS__ }))

static void link_to(struct function *f, const struct function *target)
{
        int32_t distance = (int32_t)(target->start - (f->operand + sizeof(distance)));

        memcpy(f->operand, &distance, sizeof(distance));
}

static void emit_branch(struct function *f, uint8_t opcode, const struct function *target)
{
        EMIT(f, opcode, 0, 0, 0, 0);
        f->operand = f->end - sizeof(int32_t);
        link_to(f, target);
}

/* Neighbours in time differ in the number and places of their branches, so stale bytes mislead. */
static struct function *write_leaf(uint8_t *at)
{
        struct function *f = begin(at);

        EMIT(f, 0x6a, 12, 0x59); /* push 12; pop rcx */
        uint8_t *loop = f->end;
        for (size_t bit = 0; bit <= n_functions % 4; bit++)
                EMIT(f, 0xf6, 0xc1, 1 << bit, 0x75, 2, 0x01, 0xc8); /* test cl; jnz; add eax,ecx */
        EMIT(f, 0xe2, (uint8_t)(loop - (f->end + 2)), 0xc3);        /* loop; ret */
        return f;
}

/* It calls the callee, then its argument, then the callee again from the same site. */
static struct function *write_caller(uint8_t *at, const struct function *callee)
{
        struct function *f = begin(at);

        EMIT(f, 0x57); /* push rdi */
        uint8_t *again = f->end;
        emit_branch(f, 0xe8, callee);
        EMIT(f, 0x58, 0x48, 0x85, 0xc0, 0x75, 1, 0xc3); /* pop rax; test rax,rax; jnz; ret */
        EMIT(f, 0x6a, 0, 0xff, 0xd0);                   /* push 0; call rax */
        EMIT(f, 0xeb, (uint8_t)(again - (f->end + 2))); /* jmp */
        return f;
}

static struct function *write_thunk(uint8_t *at, const struct function *target)
{
        struct function *f = begin(at);

        emit_branch(f, 0xe9, target);
        return f;
}

static struct function *report(struct function *f)
{
        size_t number = (size_t)(f - functions);

        memcpy(f->name, (char[]){ 'f', (char)('0' + number / 10), (char)('0' + number % 10) }, 3);
        if (handle)
                must(jitdump_load(handle, f->name, f->start, (size_t)(f->end - f->start)));
        return f;
}

static struct function *run_with(struct function *f, void (*callback)(void))
{
        ((void (*)(void (*)(void)))f->start)(callback);
        return f;
}

static struct function *run(struct function *f)
{
        return run_with(f, NULL);
}

static void patch(struct function *f, const struct function *target)
{
        link_to(f, target);
        must(jitdump_patch(handle, f->operand, NULL, sizeof(int32_t)));
}

/* The newest function is on the stack, and gets the one before it as its callee. */
static void patch_caller(void)
{
        patch(&functions[n_functions - 1], &functions[n_functions - 2]);
}

static void protect(uint8_t *page, int protection)
{
        if (mprotect(page, PAGE, protection) < 0)
                err(1, "mprotect");
}

static void on_signal(int signal)
{
        run(&functions[n_functions - 1]);
}

static void changing(uint8_t *arena)
{
        for (size_t i = 0; i < 6; i++) {
                struct function *f = run(report(write_leaf(arena + i / 2 * 3)));

                if (i % 3 == 2)
                        must(jitdump_unload(handle, f->start));
        }

        struct function *straddling = run(report(write_leaf(arena + 2 * PAGE - 4)));
        struct function *other = report(write_leaf(arena + SLOT));
        struct function *caller = report(write_caller(arena + 2 * SLOT, straddling));
        run_with(caller, patch_caller);

        struct function *thunk = run(report(write_thunk(arena + 3 * SLOT, other)));
        patch(thunk, straddling);
        patch(caller, thunk);
        run(caller);

        struct function *moved = begin(arena + 3 * PAGE);
        append(moved, other->start, (size_t)(other->end - other->start));
        memcpy(moved->name, other->name, sizeof(moved->name));
        must(jitdump_move(handle, other->start, moved->start));
        run(moved);
        run(report(write_leaf(other->start)));

        for (int i = 0; i < 3; i++) {
                uint8_t *page = arena + 5 * PAGE;

                protect(page, PROT_READ | PROT_WRITE);
                struct function *f = report(write_leaf(page));
                protect(page, PROT_READ | PROT_EXEC);
                run(f);
        }

        signal(SIGUSR1, on_signal);
        raise(SIGUSR1);
}

static void fresh(uint8_t *arena, bool late)
{
        struct function *f = NULL;

        for (size_t i = 0; i < FRESH_FUNCTIONS; i++) {
                uint8_t *at = arena + i * 7 * SLOT;

                f = i % 3 == 2 ? write_caller(at, f) : write_leaf(at);
                if (late)
                        run(f);
                run(report(f));
        }
}

/* For several polls of a paced stepper. */
static void linger(void)
{
        for (volatile int i = 0; i < 300; i++)
                continue;
}

/* Only what lasts from one poll to the next can be seen. */
static void change_secretly(uint8_t *arena)
{
        fresh(arena, false);
        for (size_t i = 0; i < 3; i++) {
                struct function *caller = &functions[2];

                linger();
                link_to(caller, &functions[3 * i + 3]);
                write_leaf(functions[3 * i + 3].start);
                linger();
                run(caller);
        }
        linger();
}

int main(int argc, char **argv)
{
        const char *mode = argc == 2 ? argv[1] : "";

        if (strcmp(mode, "silent") != 0)
                must(jitdump_open(&(struct jitdump_options){ .size = sizeof(struct jitdump_options),
                                                             .wait_ms = 60000 },
                                  &handle));

        uint8_t *arena = mmap(NULL, ARENA, PROT_READ | PROT_WRITE | PROT_EXEC,
                              MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (arena == MAP_FAILED)
                err(1, "mmap");

        raise(SIGUSR2);
        if (strcmp(mode, "changing") == 0)
                changing(arena);
        else if (strcmp(mode, "prompt") == 0 || strcmp(mode, "late") == 0)
                fresh(arena, strcmp(mode, "late") == 0);
        else if (strcmp(mode, "forgetful") == 0 || strcmp(mode, "silent") == 0)
                change_secretly(arena);
        else
                errx(2, "usage: traced-jit changing|prompt|late|forgetful|silent");
        raise(SIGUSR2);

        if (handle)
                must(jitdump_flush(handle, -1));
        for (const struct function *f = functions; f < functions + n_functions; f++)
                printf("%jd%09ld %" PRIuPTR " %td %s\n", (intmax_t)f->written.tv_sec,
                       f->written.tv_nsec, (uintptr_t)f->start, f->end - f->start, f->name);
        jitdump_close(handle);
        return 0;
}
