/* SPDX-License-Identifier: MIT */
#include "ctl/samples/perf-maps.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/text.h"
#include "store/perfmap.h"
#include "symbolize/map-names.h"

/* From a recording's last event until its file is written, by perf and then by inject. */
#define FINISHING_TIME (600 * NS_PER_S)

void perf_maps_deinit(struct perf_maps *maps)
{
        for (size_t i = 0; i < maps->count; i++)
                rangemap_deinit(&maps->names[i]);
        free(maps->names);
        rangemap_deinit(&maps->read);
        intern_deinit(&maps->strings);
}

static uint64_t date_of(struct statx_timestamp time)
{
        return (uint64_t)time.tv_sec * NS_PER_S + time.tv_nsec;
}

/* Nobody removes these files, so one may be of an earlier or a later process with that pid. */
static bool belongs(const char *path, const struct processes *processes,
                    const struct recording_info *info, const struct process *process)
{
        uint64_t age =
                process->n_births > 0
                        ? excess_u64(processes->last, process->births[0].time) + FINISHING_TIME
                        : UINT64_MAX;
        struct statx file;

        return statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS | STATX_BTIME, &file) ==
                       0 &&
               S_ISREG(file.stx_mode) &&
               (file.stx_uid == 0 || file.stx_uid == geteuid() || geteuid() == 0) &&
               date_of(file.stx_mtime) >= excess_u64(info->modified, age) &&
               (!(file.stx_mask & STATX_BTIME) || date_of(file.stx_btime) <= info->modified) &&
               !perf_map_is_marked(path);
}

static void read_map(struct perf_maps *maps, struct rangemap *names, const char *path)
{
        CLEANUP(mapped_file_deinit) struct mapped_file file = { 0 };
        struct perf_map_entry it;
        struct perf_map map;

        if (mapped_file_init_copy(&file, AT_FDCWD, path) < 0 ||
            perf_map_init(&map, mapped_file_bytes(&file)) < 0)
                return;
        while (perf_map_take(&map, &it)) {
                if (it.mistake)
                        continue;

                CLEANUP(freep)
                char *name = allocated(strndup((const char *)it.name.data, it.name.size));
                map_names_add(names,
                              (struct range){ it.address, it.address + it.size,
                                              .value = intern_string(&maps->strings, name) });
        }
}

const char *perf_maps_find(struct perf_maps *maps, const struct processes *processes,
                           const struct recording_info *info, const struct process *process,
                           uint64_t address)
{
        if (!maps->names) {
                maps->count = processes->count;
                maps->names = xcalloc(maps->count, sizeof(*maps->names));
        }

        struct rangemap *names = &maps->names[process->number];
        if (!rangemap_at(&maps->read, process->number)) {
                const char *path = TEXT_PRINT(32, PERF_MAP_PATH, process->pid);

                xrangemap_cover(&maps->read, process->number, process->number + 1);
                if (belongs(path, processes, info, process))
                        read_map(maps, names, path);
        }

        const struct range *it = rangemap_at(names, address);
        return it && it->value != MAP_NAME_AMBIGUOUS && !rangemap_at(&process->memfds, address)
                       ? interned_string(&maps->strings, (uint32_t)it->value)
                       : NULL;
}
