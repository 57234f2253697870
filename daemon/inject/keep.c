/* SPDX-License-Identifier: MIT */
#include "inject/keep.h"

#include <endian.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/newfile.h"
#include "base/paths.h"
#include "base/text.h"
#include "store/packed.h"
#include "symbolize/injected.h"

#define COMPRESSION_LEVEL 1

static uint64_t append_rows(struct buffer *content, const struct process *process,
                            const struct hits *hits, const struct code *all, uint32_t **ranks)
{
        uint64_t count = 0, object;

        for (struct hit hit = { 0 }; hits_next(hits, process, hit.key, &hit); hit.key++) {
                const struct source *source = hit.image->source;
                const struct code *code = &all[source->number];

                if (hit.begin >= hit.end)
                        continue;

                const struct placement *placement = code_find(code, &hit);
                memcpy(&object, code->objects.files[placement->object].build_id, sizeof(object));

                struct injected_row row = {
                        be64toh(object),
                        placement->offset,
                        hit.begin,
                        process->pid,
                        (uint32_t)source->number,
                        ranks[source->number][hit.version - source->history->timeline.versions],
                };
                buffer_append(content, &row, sizeof(row));
                count++;
        }
        return count;
}

/* The service's own user is as good as root: it has the kernel's word on who a process is. */
static uid_t find_author(const struct history *history)
{
        uid_t owner = history_owner(history);
        struct stat service;

        return stat(PATHS_DEFAULT_STATE_DIR, &service) == 0 && service.st_uid == owner ? 0 : owner;
}

/* `diff` compares a function as it was loaded, so that is kept with any later version of it. */
static int append_source(struct buffer *content, const struct processes *processes,
                         const struct source *source, const struct code *code,
                         const uint32_t *ranks)
{
        const struct timeline *timeline = &source->history->timeline;
        CLEANUP(freep) struct packed_version *all = xcalloc(timeline->n_versions, sizeof(*all));
        CLEANUP(rangemap_deinit) struct rangemap revised = { 0 };

        for (size_t i = 0; code->numbers && i < timeline->n_versions; i++)
                if (code->numbers[i] != 0 && timeline->versions[i].revision != 0)
                        xrangemap_cover(&revised, timeline->versions[i].locator,
                                        timeline->versions[i].locator + 1);
        for (size_t i = 0; i < timeline->n_versions; i++) {
                const struct version *it = &timeline->versions[i];

                all[ranks[i]] = (struct packed_version){
                        it, (code->numbers && code->numbers[i] != 0) ||
                                    (it->revision == 0 && rangemap_at(&revised, it->locator))
                };
        }

        struct injected_source head = { source->pid, find_author(source->history) };
        buffer_append(content, &head, sizeof(head));
        return packed_append(content, source->history, all, processes->first, processes->last);
}

static int make_content(struct buffer *content, const struct symbolizer *symbolizer,
                        const struct hits *hits, const struct code *code, bool unwound,
                        struct error *error)
{
        const struct processes *processes = &symbolizer->processes;
        const struct sources *sources = &symbolizer->sources;
        struct injected_head head = { INJECTED_MAGIC, unwound, .n_sources = sources->n_all };
        CLEANUP(freep) uint32_t **ranks = xcalloc(sources->n_all, sizeof(uint32_t *));
        int r = 0;

        for (size_t i = 0; i < sources->n_all; i++)
                ranks[i] = source_rank_versions(sources->all[i]);
        buffer_append(content, &head, sizeof(head));
        for (struct process *process = NULL; (process = processes_next(processes, process));)
                head.n_rows += append_rows(content, process, &hits[process->number], code, ranks);
        buffer_set(content, 0, &head, sizeof(head));

        for (size_t i = 0; i < sources->n_all; i++) {
                if (r == 0 && (r = append_source(content, processes, sources->all[i], &code[i],
                                                 ranks[i])) == -EBADMSG)
                        error_set(error, r, "%s is damaged", sources->all[i]->history->path);
                free(ranks[i]);
        }
        exit_unless_allocated(!content->failed);
        return r;
}

static int write_file(const char *path, struct bytes bytes, const struct objects_request *request)
{
        CLEANUP(new_file_deinit) struct new_file file = { .fd = -1 };

        int r = new_file_init(&file, path, 0600) ?: io_write_at(file.fd, bytes.data, bytes.size, 0);
        if (r == 0 && fchown(file.fd, request->owner, request->group) < 0)
                r = negative_errno();
        return r ?: new_file_commit(&file);
}

int keep_histories(const struct symbolizer *symbolizer, const struct hits *hits,
                   const struct code *code, bool unwound, const struct objects_request *request,
                   char **ret_path, struct error *error)
{
        CLEANUP(buffer_deinit) struct buffer content = { 0 };

        int r = make_content(&content, symbolizer, hits, code, unwound, error);
        if (r < 0)
                return r;

        size_t room = ZSTD_compressBound(content.size);
        CLEANUP(freep) uint8_t *data = xcalloc(room, 1);
        struct bytes file = { data, ZSTD_compress(data, room, content.data, content.size,
                                                  COMPRESSION_LEVEL) };
        exit_unless_allocated(!ZSTD_isError(file.size));

        *ret_path = allocated(text_format("%s/" INJECTED_PREFIX "%s", request->directory,
                                          injected_digest(file).text));
        r = write_file(*ret_path, file, request);
        return r < 0 ? error_set(error, r, "cannot write %s: %m", *ret_path) : 0;
}
