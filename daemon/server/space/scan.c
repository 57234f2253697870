/* SPDX-License-Identifier: MIT */
#include "server/space/scan.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <fts.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/now.h"
#include "store/metadata.h"
#include "store/reader.h"
#include "store/statedir.h"

/* No daemon takes this long between making a directory and writing its sidecar. */
#define CREATION_TIME_MAX (60 * NS_PER_S)

DEFINE_CLEANUP(FTS *, fts_close)

static uint64_t modification_time(const struct stat *status)
{
        if (status->st_mtim.tv_sec <= 0)
                return ITEM_END_REMOVED + 1;
        return timespec_ns(status->st_mtim);
}

static int measure(struct scan_entry *found)
{
        CLEANUP(fts_closep)
        FTS *tree = fts_open((char *[]){ found->path, NULL }, FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV,
                             NULL);
        uint64_t dump = 0, sidecar = 0, rolling = 0;

        if (!tree)
                return negative_errno();

        for (const FTSENT *entry; (entry = fts_read(tree));) {
                if (entry->fts_info != FTS_F && entry->fts_info != FTS_D)
                        continue;

                uint64_t size = align_up((uint64_t)entry->fts_statp->st_size, LEDGER_BLOCK);
                if (entry->fts_level == 0) {
                        found->status.end = modification_time(entry->fts_statp);
                        found->extra += max_u64(size, LEDGER_BLOCK) - LEDGER_BLOCK;
                } else if (entry->fts_level == 1 &&
                           strcmp(entry->fts_name, STATEDIR_SIDECAR) == 0) {
                        found->status.end = modification_time(entry->fts_statp);
                        sidecar = size;
                } else if (entry->fts_level == 1 &&
                           fnmatch("jit-*.dump", entry->fts_name, 0) == 0) {
                        dump = max_u64(dump, size); /* One file, with up to two names. */
                } else if (entry->fts_level == 1 &&
                           fnmatch(STATEDIR_ROLLING "*", entry->fts_name, 0) == 0) {
                        rolling += size;
                } else {
                        found->extra += size;
                        if (entry->fts_level == 1 && entry->fts_info == FTS_F &&
                            fnmatch(STATEDIR_JITTED, entry->fts_name, 0) == 0)
                                found->jitted += size;
                }
        }
        found->status.bytes = LEDGER_BLOCK + dump + sidecar + rolling + found->extra;
        return 0;
}

static int read_sidecar(struct scan_entry *found, struct identity *ret_identity)
{
        CLEANUP(metadata_deinit) struct metadata meta = { 0 };
        CLEANUP(reader_deinit) struct reader reader = { 0 };
        struct sidecar_entry entry;

        int r = reader_init(&reader, found->path, TIME_NEVER, ACCESS_NONE, ret_identity);
        for (struct bytes rest = reader.entries; r == 0 && sidecar_take_entry(&rest, &entry);)
                r = metadata_read(&meta, &entry);
        if (!meta.copied)
                memcpy(found->parent, meta.parent, sizeof(found->parent));
        found->fork_time = meta.fork_time;
        return r;
}

static void classify(struct scan_entry *found)
{
        bool finished = statedir_is_finished(found->path);
        struct item_status *status = &found->status;
        struct identity identity = { 0 };

        int r = read_sidecar(found, &identity);
        status->uid = identity.uid;
        if (r == -ENOENT || r == -ENODATA)
                status->state = status->end + CREATION_TIME_MAX < now_ns(CLOCK_REALTIME)
                                        ? ITEM_EVICTED
                                        : ITEM_FOREIGN;
        else if (finished || r == -EBADMSG || (r == 0 && !identity_is_alive(&identity)))
                status->state = ITEM_FINISHED;
        else
                status->state = ITEM_FOREIGN; /* Perhaps of a newer daemon. */
        if (status->state == ITEM_FINISHED && statedir_is_marked_removed(found->path))
                status->end = ITEM_END_REMOVED;
}

static int visit(const char *path, const char *id, void *userdata)
{
        struct scan *scan = userdata;

        if (array_grow(&scan->entries, scan->n_entries, sizeof(struct scan_entry)) < 0)
                return -ENOMEM;

        struct scan_entry *found = &scan->entries[scan->n_entries++];
        *found = (struct scan_entry){ .path = strdup(path) };
        snprintf(found->id, sizeof(found->id), "%s", id);

        int r = found->path ? measure(found) : -ENOMEM;
        if (r == 0)
                classify(found);
        return r;
}

DEFINE_COMPARE(compare_ends, struct scan_entry, status.end)

int scan_init(struct scan *scan, const char *state_dir)
{
        int r = statedir_walk(state_dir, visit, scan);

        ARRAY_SORT(scan->entries, scan->n_entries, compare_ends);
        return r;
}

void scan_deinit(struct scan *scan)
{
        for (size_t i = 0; i < scan->n_entries; i++)
                free(scan->entries[i].path);
        free(scan->entries);
        *scan = (struct scan){ 0 };
}
