/* SPDX-License-Identifier: MIT */
/*
 * Two functions take turns at one address: `one_quarter` and `three_quarters` of the CPU time. Each
 * begins by loading a constant of its own, by which a disassembly tells them apart.
 */
#include <err.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#include "jitdump.h"

#define TURNS 5
#define QUARTER_TURN (CLOCKS_PER_SEC / 20)

static void take_turn(struct jitdump *jitdump, char *memory, const char *name, uint16_t constant,
                      clock_t duration)
{
#ifdef __x86_64__
        /* mov $constant, %eax; 1: dec %rdi; jnz 1b; ret */
        uint8_t code[] = {
                0xb8, constant, constant >> 8, 0, 0, 0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3
        };
#else
        /* mov w1, #constant; 1: subs x0, x0, #1; b.ne 1b; ret */
        uint32_t code[] = { 0x52800001U | constant << 5U, 0xf1000400, 0x54ffffe1, 0xd65f03c0 };
#endif

        memcpy(memory, code, sizeof(code));
        __builtin___clear_cache(memory, memory + sizeof(code));
        int r = jitdump_load(jitdump, name, memory, sizeof(code));
        if (r < 0)
                errx(1, "jitdump_load: %s", strerror(-r));

        for (clock_t end = clock() + duration; clock() < end;)
                ((void (*)(unsigned long))memory)(1000000);
}

int main(void)
{
        struct jitdump *jitdump;

        if (jitdump_open(NULL, &jitdump) < 0)
                errx(1, "jitdump_open");

        char *memory = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
                            MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (memory == MAP_FAILED)
                err(1, "mmap");

        for (int i = 0; i < TURNS; i++) {
                take_turn(jitdump, memory, "one_quarter", 0x1111, QUARTER_TURN);
                take_turn(jitdump, memory, "three_quarters", 0x3333, 3 * QUARTER_TURN);
        }

        int r = jitdump_flush(jitdump, 10000);
        jitdump_close(jitdump);
        return r < 0;
}
