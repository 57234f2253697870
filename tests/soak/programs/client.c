/* SPDX-License-Identifier: MIT */
/*
 * A JIT that uses the library as its manual says, for tests/soak/workloads.py. It also takes the
 * commands `swap`, `hide` and `leak`, which are mistakes that the soak must notice.
 */
#include <err.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "jitdump.h"

#define SLOTS 16
#define FUNCTION_SIZE 64
#define BALLAST_SIZE 16384
#define LEAK_SIZE (1U << 20)
/* A stall of about a second fills it. */
#define RING_BYTES (256U << 10)

/* 1: imul %rax, %rax; dec %rdi; jnz 1b; ret */
static const uint8_t loop[] = { 0x48, 0x0f, 0xaf, 0xc0, 0x48, 0xff, 0xcf, 0x75, 0xf7, 0xc3 };

static struct function {
        uint8_t *code;
        uint64_t number; /* 0 while the slot is empty */
} functions[SLOTS];

static struct jitdump *jitdump;
static uint8_t *vacant; /* the place that was given up last, and so is taken next */

static uint64_t now(void)
{
        struct timespec time;

        clock_gettime(CLOCK_MONOTONIC, &time);
        return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static uint8_t *map(size_t size, int protection)
{
        uint8_t *memory = mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

        if (memory == MAP_FAILED)
                err(1, "mmap");
        return memory;
}

static void report(uint64_t number, const void *code, size_t size)
{
        char name[32];

        snprintf(name, sizeof(name), "soak_%" PRIu64, number);
        jitdump_load(jitdump, name, code, size);
}

static void catch_up(void)
{
        static uint64_t lost;
        struct jitdump_status status = { .size = sizeof(status) };
        bool lacking = jitdump_poll(jitdump) == 1;

        jitdump_get_status(jitdump, &status);
        if (!lacking && (status.lost == lost || status.state != JITDUMP_STATE_CAPTURING))
                return;
        lost = status.lost;
        for (size_t i = 0; i < SLOTS; i++)
                if (functions[i].number)
                        report(functions[i].number, functions[i].code, FUNCTION_SIZE);
}

/* Returns its old place. */
static uint8_t *relocate(struct function *function)
{
        uint8_t *old = function->code;

        function->code = memcpy(vacant, old, FUNCTION_SIZE);
        return vacant = old;
}

static void load_ballast(uint64_t number)
{
        static uint8_t *ballast;

        if (ballast) {
                jitdump_unload(jitdump, ballast);
                munmap(ballast, BALLAST_SIZE);
        }
        ballast = map(BALLAST_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC);
        memcpy(ballast, &number, sizeof(number));
        report(number, ballast, BALLAST_SIZE);
}

static void load(struct function *function, uint64_t number)
{
        struct function *other = &functions[number * 7 % SLOTS];

        if (function->number)
                jitdump_unload(jitdump, function->code);
        relocate(function);
        function->number = number;
        memcpy(function->code + sizeof(loop), &number, sizeof(number));
        report(number, function->code, FUNCTION_SIZE);
        load_ballast(number);

        if (other->number && number % 5 == 0) {
                const uint8_t *from = relocate(other);

                jitdump_move(jitdump, from, other->code);
        } else if (other->number && number % 5 == 1) {
                uint8_t *field = other->code + FUNCTION_SIZE - sizeof(number);

                jitdump_patch(jitdump, memcpy(field, &number, sizeof(number)), NULL,
                              sizeof(number));
        }
}

static void obey(const char *command, struct function *function, uint64_t value)
{
        if (strcmp(command, "run") == 0) {
                ((void (*)(uint64_t))function->code)(value);
        } else if (strcmp(command, "load") == 0) {
                load(function, value);
        } else if (strcmp(command, "swap") == 0) {
                function->number = value;
        } else if (strcmp(command, "hide") == 0) {
                jitdump_unload(jitdump, function->code);
                function->number = value;
        } else if (strcmp(command, "leak") == 0) {
                memset(map(LEAK_SIZE, PROT_READ | PROT_WRITE), 1, LEAK_SIZE);
                if (dup(STDIN_FILENO) < 0)
                        err(1, "dup");
        } else {
                errx(2, "no such command: %s", command);
        }
}

int main(void)
{
        struct jitdump_options options = { .size = sizeof(options), .ring_bytes = RING_BYTES };
        char line[64];

        if (jitdump_open(&options, &jitdump) < 0)
                errx(1, "cannot open a handle");

        vacant = map((SLOTS + 1UL) * FUNCTION_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC);
        for (size_t i = 0; i < SLOTS; i++)
                functions[i].code = memcpy(vacant + (i + 1) * FUNCTION_SIZE, loop, sizeof(loop));

        setlinebuf(stdout);
        printf("%d\n", getpid());
        while (fgets(line, sizeof(line), stdin)) {
                char *rest = line;
                const char *command = strsep(&rest, " ");
                size_t slot = strtoul(rest, &rest, 10) % SLOTS;

                catch_up();

                uint64_t begin = now();
                obey(command, &functions[slot], strtoull(rest, NULL, 10));
                printf("%" PRIu64 " %" PRIu64 "\n", begin, now());
        }
        return 0;
}
