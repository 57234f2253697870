/* SPDX-License-Identifier: MIT */
/* The build ids that a recording states, and where files are kept by them. */
#pragma once

#include <sys/stat.h>

#include "base/text.h"
#include "elf/buildid.h"
#include "perfdata/input.h"

/* What an archive has for perf's --symfs and --kallsyms, beside its recording. */
#define ARCHIVE_RECORDING "perf.data"
#define SYMFS_FOLDER "symfs"
#define SYMFS_KALLSYMS "kallsyms"

/* These last until the end of the enclosing block. */
#define PATH(...) TEXT_PRINT((size_t)2 * PATH_MAX, __VA_ARGS__)
#define PATH_BESIDE(file, name) PATH("%.*s%s", (int)(basename(file) - (file)), file, name)
#define PATH_BY_ID(root, id, suffix)                                                               \
        PATH("%s/.build-id/%.2s/%s%s", root, (id)->text, (id)->text + 2, suffix)
#define PATH_IN_PERF_CACHE(id, suffix)                                                             \
        PATH_BY_ID(PATH("%s/.debug", getenv("HOME") ?: "."), id, suffix)

/* Whether a file beside a recording came out of one archive with it, which packs the recording
 * first. */
bool is_archived_with(const struct input *recording, const struct stat *file);

struct recorded_build_id {
        struct bytes raw;
        const char *path;
        struct build_id id;
};

/* Returns false at the end of the table, or at a malformed entry. */
bool build_ids_take(struct bytes *table, struct recorded_build_id *ret_entry);

/* Whether a record has one: a mapping may, and pipe mode has records for them. */
bool build_id_of_record(struct bytes raw, struct recorded_build_id *ret_entry);

/* A table of build ids, by path. It borrows from the table. A zeroed one is empty. */
struct build_id_index {
        struct recorded_build_id *entries;
        size_t n_entries;
};

void build_id_index_add(struct build_id_index *index, struct bytes table);
void build_id_index_deinit(struct build_id_index *index);

/* "" if the path has none, or several, as it may in two containers. */
struct build_id build_id_index_find(const struct build_id_index *index, const char *path);
