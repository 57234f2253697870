/* SPDX-License-Identifier: MIT */
#include "unwind/origins.h"

#include <sys/utsname.h>

#include "base/now.h"
#include "store/perfclock.h"
#include "symbolize/injected.h"

/* The dates of files lag behind the clock by up to a tick. */
#define TICK (10 * NS_PER_MS)

/* NTP steers the wall clock by at most one part in so many, and perf's own not at all. */
#define AGE_PER_DRIFT 2000

/* How long after its last record perf may still be reading build ids. */
#define FINISHING_TIME (30 * NS_PER_S)

/* A suspension or a new boot since then only makes the answer later. UINT64_MAX if there is none.
 */
static uint64_t date_by_perf_clock(uint64_t time)
{
        CLEANUP(perf_clock_deinit) struct perf_clock clock = { 0 };
        struct anchor now;

        if (perf_clock_init(&clock) < 0 || !perf_clock_take_anchor(&clock, &now))
                return UINT64_MAX;

        uint64_t age = excess_u64(anchor_get(&now, CLOCK_KIND_PERF), time);
        return excess_u64(anchor_get(&now, CLOCK_KIND_REALTIME), age - age / AGE_PER_DRIFT);
}

void origins_init(struct origins *origins, const struct header *header)
{
        const struct recording_info *info = &header->info;
        struct utsname system = { 0 };

        uname(&system);
        *origins = (struct origins){
                .header = header,
                .same_host = !info->host[0] || strcmp(info->host, system.nodename) == 0,
                .same_release = !info->release[0] || strcmp(info->release, system.release) == 0,
                .end = sum_u64(info->modified, TICK),
        };
        build_id_index_add(&origins->build_ids, buffer_bytes(&header->build_ids));
        build_id_index_add(&origins->build_ids, buffer_bytes(&header->build_id_records));

        if (info->reference_realtime != 0)
                origins->end = sum_u64(info->reference_realtime,
                                       excess_u64(info->last_time, info->reference_time));
        else if (info->host[0] && origins->same_host && info->last_time != 0 &&
                 info->clock_id == RECORDING_DEFAULT_CLOCK)
                origins->end = min_u64(origins->end, date_by_perf_clock(info->last_time));
}

void origins_deinit(struct origins *origins)
{
        build_id_index_deinit(&origins->build_ids);
}

/* A write sets both times, so a date beyond the last change is made up. */
uint64_t time_written(const struct stat *status)
{
        uint64_t written = timespec_ns(status->st_mtim);

        return written <= timespec_ns(status->st_ctim) ? written : 0;
}

/* What perf found mapped as it began has no time. */
uint64_t origins_time_mapped(const struct origins *origins, const struct mapping *mapping)
{
        const struct recording_info *info = &origins->header->info;

        /* Those were written afterwards. */
        if (injected_is_object(mapping->path))
                return info->modified;
        if (info->reference_realtime != 0)
                return sum_u64(info->reference_realtime,
                               excess_u64(mapping->time, info->reference_time));
        return excess_u64(origins->end,
                          excess_u64(info->last_time, mapping->time ?: info->first_time));
}

/* perf fills its table as it ends, from whatever has each path by then. */
static bool was_replaced_meanwhile(const struct origins *origins, const struct mapping *mapping)
{
        uint64_t finished =
                min_u64(origins->header->info.modified, sum_u64(origins->end, FINISHING_TIME));
        struct stat status;

        return origins->same_host && stat(mapping->path, &status) == 0 &&
               time_written(&status) > origins_time_mapped(origins, mapping) &&
               time_written(&status) <= finished;
}

struct build_id origins_build_id(const struct origins *origins, const struct mapping *mapping)
{
        struct build_id id = mapping->build_id;

        if (id.text[0])
                return id;
        if (injected_is_ours(mapping->path) &&
            sscanf(basename(mapping->path), "jit-%40[0-9a-f]", id.text) == 1)
                return id;
        if (was_replaced_meanwhile(origins, mapping))
                return id;
        return build_id_index_find(&origins->build_ids, mapping->path);
}
