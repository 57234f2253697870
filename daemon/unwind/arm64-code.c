/* SPDX-License-Identifier: MIT */
#include "unwind/arm64-code.h"

#define FP 29U
#define LR 30U
#define STEPS_MAX 256
#define WAYS_MAX 16
#define COPY_DISTANCE_MAX 64 /* only short stubs keep their return address in a register */
#define RECORD_SETUP_MAX 4   /* instructions from storing a record to pointing x29 at it */

/* Where there is no code this gives 0, which is `udf`. */
static uint32_t fetch(const struct site *site, uint64_t address)
{
        struct bytes code = site_code_at(site, address);
        uint32_t word;

        return bytes_read(&code, &word, sizeof(word)) ? word : 0;
}

static bool is_call(uint32_t word)
{
        return (word & 0xfc000000) == 0x94000000 || (word & 0xfeff0000) == 0xd63f0000;
}

/* ret, retaa and retab. */
static bool is_return(uint32_t word)
{
        return word == 0xd65f03c0 || (word & ~0x400U) == 0xd65f0bff;
}

/* udf, brk, hlt, dcps, and any jump to a register. */
static bool ends_way(uint32_t word)
{
        return word >> 16 == 0 || (word >> 24 == 0xd4 && (word & 0xe00000)) || word >> 25 == 0x6b;
}

static bool is_jump(uint32_t word)
{
        return word >> 26 == 0x05;
}

static uint64_t distance(uint32_t word, unsigned low, unsigned n_bits)
{
        uint64_t sign = UINT64_C(1) << (n_bits - 1), field = word >> low & (2 * sign - 1);

        return ((field ^ sign) - sign) * ARM64_INSTRUCTION_BYTES;
}

/* Of b.cond, cbz, cbnz, tbz and tbnz; else 0. */
static uint64_t branch_distance(uint32_t word)
{
        if (word >> 24 == 0x54 || (word & 0x7e000000) == 0x34000000)
                return distance(word, 5, 19);
        return (word & 0x7e000000) == 0x36000000 ? distance(word, 5, 14) : 0;
}

/* A bit for each general register that a load or a store moves. */
static uint32_t moved_registers(uint32_t word, bool loaded)
{
        uint32_t first = 1U << (word & 31), second = 1U << (word >> 10 & 31);

        if ((word & 0x3c000000) == 0x28000000)
                return (word >> 22 & 1) == loaded ? first | second : 0;
        if ((word & 0x3e000000) == 0x38000000)
                return (word >> 22 & 3 ? loaded : !loaded) ? first : 0;
        return (word & 0x3f000000) == 0x18000000 && loaded ? first : 0;
}

static bool stores_record(uint32_t word)
{
        return moved_registers(word, false) == (1U << FP | 1U << LR);
}

/* `mov xN, x30` */
static bool copies_link(uint32_t word)
{
        return (word & ~31U) == 0xaa1e03e0;
}

static bool stores_link(uint32_t word)
{
        return moved_registers(word, false) >> LR & 1;
}

static bool writes_link(uint32_t word)
{
        bool computes = (word & 0x1c000000) == 0x10000000 || (word & 0x0e000000) == 0x0a000000;

        return is_call(word) || (computes && (word & 31) == LR) ||
               (moved_registers(word, true) >> LR & 1);
}

/* `add x29, sp, #n`, unless x29 is just another register there. */
static bool points_at_record(const struct site *site, uint64_t address)
{
        if ((fetch(site, address) & 0xff8003ff) != 0x910003fd)
                return false;
        for (uint64_t back = 1; back <= RECORD_SETUP_MAX; back++)
                if (stores_record(fetch(site, address - back * ARM64_INSTRUCTION_BYTES)))
                        return true;
        return false;
}

struct way {
        uint64_t address;
        bool has_kept_link; /* so x30 may have been the only place of the return address */
};

enum link_use arm64_find_link_use(const struct site *site, uint64_t address)
{
        struct way ways[WAYS_MAX] = { { .address = address } };
        enum link_use use = LINK_UNCLEAR;
        size_t n_ways = 1;

        /* The ways take turns, so that a loop on one does not hide the others. */
        for (size_t step = 0; step < STEPS_MAX && n_ways > 0; step++) {
                struct way *way = &ways[step % n_ways];
                uint32_t word = fetch(site, way->address);

                if (is_return(word) || stores_record(word) || points_at_record(site, way->address))
                        return LINK_LIVE;
                way->has_kept_link |= stores_link(word) || copies_link(word);
                if (writes_link(word) && !way->has_kept_link)
                        use = LINK_DEAD;
                if (writes_link(word) || ends_way(word)) {
                        *way = ways[--n_ways];
                        continue;
                }
                if (branch_distance(word) != 0 && n_ways < WAYS_MAX)
                        ways[n_ways++] = (struct way){ way->address + branch_distance(word),
                                                       way->has_kept_link };
                way->address += is_jump(word) ? distance(word, 0, 26) : ARM64_INSTRUCTION_BYTES;
        }
        return use;
}

bool arm64_has_made_record(const struct site *site, uint64_t address)
{
        while (site->kind == SITE_FUNCTION && address >= site->start + ARM64_INSTRUCTION_BYTES) {
                address -= ARM64_INSTRUCTION_BYTES;
                if (points_at_record(site, address))
                        return true;
                if (stores_link(fetch(site, address)))
                        break;
        }
        return false;
}

bool arm64_has_copied_link(const struct site *site, uint64_t address)
{
        for (uint64_t back = 1; back <= COPY_DISTANCE_MAX; back++) {
                uint32_t word = fetch(site, address - back * ARM64_INSTRUCTION_BYTES);

                if (copies_link(word) || stores_link(word))
                        return copies_link(word);
        }
        return false;
}

bool arm64_is_call(const struct site *site, uint64_t address)
{
        return is_call(fetch(site, address));
}
