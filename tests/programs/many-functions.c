/* SPDX-License-Identifier: MIT */
/* many-functions COUNT HOT MILLISECONDS: reports COUNT functions, and runs HOT of them in turn. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#include "jitdump.h"

#define FUNCTION_SIZE 32

/* 1: dec %rdi; jnz 1b; ret */
static const uint8_t loop[] = { 0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3 };

static uint8_t *compile(struct jitdump *jitdump, size_t count)
{
        uint8_t *memory = mmap(NULL, count * FUNCTION_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC,
                               MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

        if (memory == MAP_FAILED)
                err(1, "mmap");
        for (size_t i = 0; i < count; i++) {
                uint8_t *code = memory + i * FUNCTION_SIZE;
                char name[32];

                /* As in a real program, no two have the same bytes. */
                memcpy(mempcpy(code, loop, sizeof(loop)), &i, sizeof(i));
                snprintf(name, sizeof(name), "function_%zu", i);
                if (jitdump_load(jitdump, name, code, FUNCTION_SIZE) < 0)
                        errx(1, "%s was not accepted", name);
        }
        return memory;
}

int main(int argc, char **argv)
{
        struct jitdump_options options = { .size = sizeof(options), .wait_ms = 60000 };
        struct jitdump *jitdump;

        if (argc != 4 || jitdump_open(&options, &jitdump) < 0)
                errx(2, "usage: many-functions COUNT HOT MILLISECONDS");

        size_t count = strtoul(argv[1], NULL, 10), hot = strtoul(argv[2], NULL, 10);
        uint8_t *memory = compile(jitdump, count);
        if (jitdump_flush(jitdump, -1) < 0)
                errx(1, "not all functions were stored");

        clock_t end = clock() + strtol(argv[3], NULL, 10) * (CLOCKS_PER_SEC / 1000);
        while (clock() < end)
                for (size_t i = 0; i < hot; i++)
                        ((void (*)(long))(memory + i * (count / hot) * FUNCTION_SIZE))(100000);
        jitdump_close(jitdump);
        return 0;
}
