/* SPDX-License-Identifier: MIT */
#include "symbolize/injected.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <libgen.h>
#include <nettle/sha1.h>

#include "base/alloc.h"
#include "base/bisect.h"
#include "base/io.h"
#include "base/text.h"
#include "store/packed.h"
#include "store/versions.h"

#define OBJECT_PREFIX "jit-"

static const char *last_part(const char *path)
{
        const char *slash = strrchr(path, '/');

        return slash ? slash + 1 : path;
}

/* The folder tells nothing, since it may be a link to one of any name. */
bool injected_is_ours(const char *path)
{
        const char *name = last_part(path);

        if (!text_has_prefix(name, OBJECT_PREFIX))
                return false;

        const char *id = name + strlen(OBJECT_PREFIX);
        size_t digits = strspn(id, "0123456789abcdef");
        return digits == 2 * (size_t)SHA1_DIGEST_SIZE && strcmp(id + digits, ".so") == 0;
}

bool injected_is_object(const char *path)
{
        return injected_is_ours(path) || fnmatch("*/jitted-[0-9]*-[0-9]*.so", path, 0) == 0;
}

struct build_id injected_digest(struct bytes file)
{
        uint8_t digest[SHA1_DIGEST_SIZE];
        struct sha1_ctx context;

        sha1_init(&context);
        sha1_update(&context, file.size, file.data);
        sha1_digest(&context, sizeof(digest), digest);
        return build_id_from_bytes(digest, sizeof(digest));
}

static char *if_readable(char *path)
{
        CLEANUP(freep) char *owned = allocated(path);

        return access(owned, R_OK) == 0 ? STEAL(owned) : NULL;
}

/* Its name follows from its content, so any folder beside the recording will do. */
char *injected_locate(const char *recording_path, const char *recorded_path)
{
        CLEANUP(freep) char *copy = allocated(realpath(recording_path, NULL) ?: strdup("."));
        const char *folder = dirname(copy), *name = last_part(recorded_path);
        CLEANUP(closedirp) DIR *entries = opendir(folder);
        char *found = if_readable(text_format("%s.jit/%s", recording_path, name)) ?: if_readable(strdup(recorded_path)) ?: if_readable(text_format("%s/symfs%s", folder, recorded_path));

        for (const struct dirent *it; !found && entries && (it = readdir(entries));)
                if (strstr(it->d_name, ".jit"))
                        found = if_readable(text_format("%s/%s/%s", folder, it->d_name, name));
        return found;
}

/* The first `n_earlier` sources are from other files. */
static int take_source(struct bytes *content, struct sources *sources, size_t n_earlier)
{
        struct history *history;
        struct injected_source head;

        int r = bytes_read(content, &head, sizeof(head)) ? packed_take(content, &history)
                                                         : -EBADMSG;
        exit_unless_allocated(r != -ENOMEM);
        if (r < 0)
                return r;

        history->files.owner = head.author;

        struct source *source = sources_append(sources, history, head.pid);
        exit_unless_allocated(symbols_init(&source->symbols, history) == 0);
        for (size_t i = 0; i < n_earlier && !source->original; i++)
                if (sources->all[i]->pid == source->pid &&
                    strcmp(sources->all[i]->history->path, history->path) == 0)
                        source->original = sources->all[i];
        return 0;
}

/* The capture may have grown or rolled between the two injections. */
static bool is_in_original(const struct source *source, uint64_t index)
{
        const struct history *own = source->history;
        const struct history *other = source->original ? source->original->history : NULL;
        struct function ours, theirs;

        return other && index < other->timeline.n_versions &&
               own->timeline.versions[index].address == other->timeline.versions[index].address &&
               history_read(own, &own->timeline.versions[index], &ours) == 0 &&
               history_read(other, &other->timeline.versions[index], &theirs) == 0 &&
               bytes_equal(ours.name, theirs.name) && bytes_equal(ours.code, theirs.code);
}

static int compare_places(const struct injected_row *a, const struct injected_row *b)
{
        return compare_u64(a->pid, b->pid) ?: compare_u64(a->object, b->object) ?: compare_u64(a->offset, b->offset);
}

static int compare_rows(const void *left, const void *right)
{
        const struct injected_row *a = left, *b = right;

        return compare_places(a, b) ?: compare_u64(a->begin, b->begin);
}

int injected_parse(struct injected *injected, struct sources *sources, struct bytes content)
{
        size_t before = sources->n_all;
        struct injected_head head;
        struct injected_row row;
        struct bytes rows;
        int r = 0;

        if (!bytes_read(&content, &head, sizeof(head)) ||
            memcmp(head.magic, INJECTED_MAGIC, sizeof(head.magic)) != 0)
                return -EPROTONOSUPPORT;
        if (head.n_rows > content.size || !bytes_take(&content, head.n_rows * sizeof(row), &rows))
                return -EBADMSG;
        for (uint64_t i = 0; r == 0 && i < head.n_sources; i++)
                r = take_source(&content, sources, before);

        while (r == 0 && bytes_read(&rows, &row, sizeof(row))) {
                if (row.source >= head.n_sources ||
                    row.version >=
                            sources->all[before + row.source]->history->timeline.n_versions) {
                        r = -EBADMSG;
                        break;
                }

                /* Samples fall into the mappings of either injection, but must count together. */
                const struct source *source = sources->all[before + row.source];
                row.source =
                        (uint32_t)(is_in_original(source, row.version) ? source->original : source)
                                ->number;
                XAPPEND(injected->rows, injected->n_rows, row);
        }
        ARRAY_SORT(injected->rows, injected->n_rows, compare_rows);
        injected->found |= r == 0;
        injected->unwound |= head.unwound;
        return r;
}

/* Both the capture's owner and this file's could have written anything. Root is trusted. */
static void add_owner(struct reader *files, uid_t owner)
{
        files->owner = files->owner ?: owner;
        files->has_owner = owner == 0 || owner == files->owner;
}

static int load(struct injected *injected, struct sources *sources, const char *path)
{
        CLEANUP(mapped_file_deinit) struct mapped_file file = { 0 };

        int r = mapped_file_init_copy(&file, AT_FDCWD, path);
        if (r < 0)
                return r;

        unsigned long long size = ZSTD_getFrameContentSize(file.data, file.size);
        if (size >= ZSTD_CONTENTSIZE_ERROR ||
            strcmp(injected_digest(mapped_file_bytes(&file)).text,
                   last_part(path) + strlen(INJECTED_PREFIX)) != 0)
                return -EBADMSG;

        CLEANUP(freep) uint8_t *content = xcalloc(size, 1);
        if (ZSTD_decompress(content, size, file.data, file.size) != size)
                return -EBADMSG;

        size_t before = sources->n_all;
        r = injected_parse(injected, sources, (struct bytes){ content, size });
        for (size_t i = before; i < sources->n_all; i++)
                add_owner(&sources->all[i]->history->files, file.owner);
        return r;
}

void injected_init(struct injected *injected, struct sources *sources,
                   const struct processes *processes, const char *recording_path)
{
        const struct process *holder = processes_find(processes, IMPOSSIBLE_PID);

        /* There is one for each time that it was injected. */
        for (size_t i = 0; holder && i < holder->n_mappings; i++) {
                const char *recorded = holder->mappings[i].path ?: "";

                if (fnmatch(INJECTED_PREFIX "*", last_part(recorded), 0) != 0)
                        continue;

                CLEANUP(freep) char *path = injected_locate(recording_path, recorded);
                int r = path ? load(injected, sources, path) : 0;
                if (!path)
                        sources_note(
                                sources,
                                "%s is missing, so JIT code may lack its names, and lacks its "
                                "tiers and versions; keep the .jit folder beside the recording",
                                recorded);
                else if (r < 0)
                        sources_note(sources, "%s is left out: %s", path,
                                     r == -EBADMSG ? "it is damaged" : history_strerror(r));
        }
}

void injected_deinit(struct injected *injected)
{
        free(injected->rows);
}

/* How many rows come before the key, or are equal to it. */
static size_t count_until(const struct injected *injected, const struct injected_row *key)
{
        return BISECT(i, injected->n_rows, compare_rows(&injected->rows[i], key) <= 0);
}

const struct injected_row *injected_find(const struct injected *injected,
                                         const struct sources *sources, uint32_t pid,
                                         const struct mapping *mapping, uint64_t offset)
{
        if (!injected_is_ours(mapping->path))
                return NULL;

        const char *id = last_part(mapping->path) + strlen(OBJECT_PREFIX);
        uint64_t object = strtoull(TEXT_PRINT(17, "%.16s", id), NULL, 16);
        size_t count = count_until(
                injected, &(struct injected_row){ object, offset, UINT64_MAX, .pid = pid });
        if (count == 0)
                return NULL;

        const struct injected_row *row = &injected->rows[count - 1];
        while (row->begin > mapping->time && row > injected->rows &&
               compare_places(row - 1, row) == 0)
                row--;

        const struct timeline *timeline = &sources->all[row->source]->history->timeline;
        return row->pid == pid && row->object == object &&
                               offset - row->offset < timeline->versions[row->version].size
                       ? row
                       : NULL;
}
