/* SPDX-License-Identifier: MIT */
#include "perfdata/kernelmap.h"

#include "base/alloc.h"
#include "perfdata/buildids.h"

struct record_ksymbol {
        uint64_t address;
        uint32_t size;
        uint16_t type, flags;
        /* Then the name. */
};

void kernel_map_deinit(struct kernel_map *map)
{
        for (size_t i = 0; i < map->n_ranges; i++)
                free(map->ranges[i].name);
        free(map->ranges);
        *map = (struct kernel_map){ 0 };
}

static void add_range(struct kernel_map *map, struct kernel_range range, struct bytes rest)
{
        struct bytes name;

        if (!bytes_take_string(&rest, &name))
                return;
        range.name = allocated(strdup((const char *)name.data));
        XAPPEND(map->ranges, map->n_ranges, range);
}

static void learn_mapping(struct kernel_map *map, const struct record *record)
{
        struct recorded_build_id recorded = { 0 };
        struct bytes body = record->body;
        struct record_mmap it;

        if ((record->header.misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_KERNEL ||
            !bytes_read(&body, &it, sizeof(it)) ||
            (record->header.type == PERF_RECORD_MMAP2 &&
             !bytes_skip(&body, sizeof(struct record_mmap2))))
                return;
        build_id_of_record(record->raw, &recorded);
        add_range(map,
                  (struct kernel_range){ it.address, sum_u64(it.address, it.size),
                                         .reference = it.offset, .id = recorded.id },
                  body);
}

static void learn_function(struct kernel_map *map, struct bytes body)
{
        struct record_ksymbol it;

        if (bytes_read(&body, &it, sizeof(it)))
                add_range(map,
                          (struct kernel_range){ it.address, sum_u64(it.address, it.size),
                                                 .is_function = true },
                          body);
}

void kernel_map_learn(struct kernel_map *map, const struct record *record)
{
        if (record->header.type == PERF_RECORD_MMAP || record->header.type == PERF_RECORD_MMAP2)
                learn_mapping(map, record);
        else if (record->header.type == PERF_RECORD_KSYMBOL)
                learn_function(map, record->body);
}
