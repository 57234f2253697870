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
#include "store/sidecar.h"
#include "store/statedir.h"

/* No daemon takes this long between making a directory and writing its sidecar. */
#define CREATION_TIME_MAX (60 * NS_PER_S)

DEFINE_CLEANUP(FTS *, fts_close)

static uint64_t modification_time(const struct stat *status)
{
        if (status->st_mtim.tv_sec < 0)
                return 0;
        return (uint64_t)status->st_mtim.tv_sec * NS_PER_S + (uint64_t)status->st_mtim.tv_nsec;
}

static int measure(struct scan_entry *found)
{
        CLEANUP(fts_closep)
        FTS *tree = fts_open((char *[]){ found->path, NULL }, FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV,
                             NULL);
        uint64_t dump = 0, sidecar = 0;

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
                } else {
                        found->extra += size;
                }
        }
        found->status.bytes = LEDGER_BLOCK + dump + sidecar + found->extra;
        return 0;
}

static void find_needed_parent(struct bytes rest, struct scan_entry *found)
{
        for (struct sidecar_entry entry; sidecar_take_entry(&rest, &entry);) {
                if (entry.type == SIDECAR_PARENT)
                        snprintf(found->parent, sizeof(found->parent), "%.*s", CAPTURE_ID_SIZE - 1,
                                 SIDECAR_BODY(&entry, struct sidecar_parent).id);
                if (entry.type == SIDECAR_INHERITED) {
                        found->parent[0] = '\0';
                        return;
                }
        }
}

static int read_sidecar(struct scan_entry *found, bool finished, struct identity *ret_identity)
{
        CLEANUP(mapped_file_deinit) struct mapped_file file = { 0 };
        struct bytes rest;

        int r = (finished ? mapped_file_init : mapped_file_init_copy)(
                &file, AT_FDCWD, STATEDIR_SIDECAR_PATH(found->path));
        struct bytes bytes = mapped_file_bytes(&file);
        if (r == 0)
                r = sidecar_find_committed(bytes, UINT64_MAX, &rest);
        if (r < 0)
                return r;

        find_needed_parent(rest, found);
        return sidecar_read_identity(bytes, ret_identity);
}

static void classify(struct scan_entry *found)
{
        bool finished = statedir_is_finished(found->path);
        struct item_status *status = &found->status;
        struct identity identity = { 0 };

        int r = read_sidecar(found, finished, &identity);
        status->uid = identity.uid;
        if (r == -ENOENT || r == -ENODATA)
                status->state = status->end + CREATION_TIME_MAX < now_ns(CLOCK_REALTIME)
                                        ? ITEM_EVICTED
                                        : ITEM_FOREIGN;
        else if (finished || r == -EBADMSG || (r == 0 && !identity_is_alive(&identity)))
                status->state = ITEM_FINISHED;
        else
                status->state = ITEM_FOREIGN; /* Perhaps of a newer daemon. */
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
