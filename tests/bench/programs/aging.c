/* SPDX-License-Identifier: MIT */
/*
 * A process with a history. It prints the address of its code, and a line of figures for each
 * command once all is stored. Meanwhile it runs its first function now and then.
 *
 *   load COUNT SIZE GAP_NS SLOTS   the next functions, f_N at address + N % SLOTS * SIZE
 *   patch COUNT SIZE               patches of four bytes, all over a first function of that size
 */
#include <err.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "jitdump.h"
#include "timing.h"

#define MEMORY_SIZE (64U << 20)

/* 1: dec %rdi; jnz 1b; ret */
static const uint8_t loop[] = { 0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3 };

static struct jitdump *jitdump;
static uint8_t *memory;

/* Returns the ticks of the longest call. */
static uint64_t load(size_t count, size_t size, size_t gap_ns, size_t slots)
{
        static size_t number;
        uint64_t gap = (uint64_t)((double)gap_ns * ticks_per_ns()), longest = 0;

        for (size_t i = 0; i < count; i++, number++) {
                uint8_t *code = memory + number % slots * size;
                char name[32];

                /* No two have the same bytes. */
                memcpy(mempcpy(code, loop, sizeof(loop)), &number, sizeof(number));
                snprintf(name, sizeof(name), "f_%zu", number);

                uint64_t start = ticks();
                if (jitdump_load(jitdump, name, code, size) < 0)
                        errx(1, "%s was not accepted", name);

                uint64_t duration = ticks() - start;
                longest = duration > longest ? duration : longest;
                while (ticks() - start < gap)
                        continue;
        }
        return longest;
}

static void patch(size_t count, size_t size)
{
        for (uint32_t i = 1; i <= count; i++) {
                uint8_t *field = memory + i * (size / (count + 1));

                if (jitdump_patch(jitdump, memcpy(field, &i, sizeof(i)), NULL, sizeof(i)) < 0)
                        errx(1, "a patch was not accepted");
        }
}

static long count_waits(void)
{
        struct rusage usage;

        getrusage(RUSAGE_SELF, &usage);
        return usage.ru_nvcsw;
}

static void obey(char *line)
{
        const char *command = strsep(&line, " ");
        size_t words[4];
        uint64_t longest = 0;
        long waits = count_waits();

        for (size_t i = 0; i < 4; i++)
                words[i] = strtoul(line, &line, 10);
        if (strcmp(command, "patch") == 0)
                patch(words[0], words[1]);
        else
                longest = load(words[0], words[1], words[2], words[3]);
        waits = count_waits() - waits;

        if (jitdump_flush(jitdump, -1) < 0)
                errx(1, "not all was stored");
        printf("{\"longest_us\": %.1f, \"waits\": %ld}\n", (double)longest / ticks_per_ns() / 1000,
               waits);
}

int main(void)
{
        struct jitdump_options options = { .size = sizeof(options), .wait_ms = 60000 };
        struct pollfd input = { .fd = STDIN_FILENO, .events = POLLIN };
        char line[128];

        if (jitdump_open(&options, &jitdump) < 0)
                errx(1, "cannot open a handle");
        memory = mmap(NULL, MEMORY_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
        if (memory == MAP_FAILED)
                err(1, "mmap");
        memcpy(memory, loop, sizeof(loop));

        setlinebuf(stdout);
        printf("%p\n", memory);
        for (;;) {
                while (poll(&input, 1, 10) == 0)
                        ((void (*)(long))memory)(1000000);
                if (!fgets(line, sizeof(line), stdin))
                        return 0;
                obey(line);
        }
}
