/* SPDX-License-Identifier: MIT */
#include "inject/code.h"

#include <sys/stat.h>

#include "base/alloc.h"

void code_deinit(struct code *code)
{
        objects_deinit(&code->objects);
        free(code->placements);
        free(code->numbers);
}

static uint32_t *number_of(const struct code *code, const struct hit *hit)
{
        return &code->numbers[hit->version - hit->image->source->history->timeline.versions];
}

const struct placement *code_find(const struct code *code, const struct hit *hit)
{
        return &code->placements[*number_of(code, hit) - 1];
}

static int place(struct code *code, const struct hit *hit, struct error *error)
{
        const struct history *history = hit->image->source->history;
        struct placement placement = { 0 };

        code->numbers = code->numbers ?: xcalloc(history->timeline.n_versions, sizeof(uint32_t));
        if (*number_of(code, hit) != 0)
                return 0;

        int r = history_read(history, hit->version, &placement.function);
        if (r < 0)
                return r == -EBADMSG ? error_set(error, r, "%s is damaged", history->path) : r;

        placement.function.address = code_address(history, placement.function.address);
        *number_of(code, hit) = (uint32_t)code->n_placements + 1;
        XAPPEND(code->placements, code->n_placements, placement);
        return 0;
}

/* Returns whether there are any. */
static int place_all(struct code *code, const struct processes *processes, const struct hits *hits,
                     struct error *error)
{
        int r = 0;

        for (struct process *process = NULL; (process = processes_next(processes, process));)
                for (struct hit hit = { 0 };
                     r >= 0 && hits_next(&hits[process->number], process, hit.key, &hit); hit.key++)
                        if (hit.begin < hit.end)
                                r = place(&code[hit.image->source->number], &hit, error) ?: 1;
        return r;
}

/* Of all processes together, since a child shares its parent's files. */
static void find_occupied(const struct symbolizer *symbolizer, const struct hits *hits,
                          struct rangemap *occupied)
{
        for (size_t i = 0; i < symbolizer->processes.count; i++) {
                for (size_t j = 0; j < hits[i].n_mappings; j++) {
                        const struct recorded_mapping *mapping = &hits[i].mappings[j];

                        /* The unwinder reads the data of files, but never anonymous data. */
                        if (mapping->executable || mapping->backing != 0)
                                xrangemap_cover(occupied, mapping->start, mapping->end);
                }
        }
        for (size_t i = 0; i < symbolizer->sources.n_all; i++) {
                const struct rangemap *span = &symbolizer->sources.all[i]->span;

                for (const struct range *code = rangemap_next(span, 0); code;
                     code = rangemap_next(span, code->end))
                        xrangemap_cover(occupied, code->start, code->end);
        }
}

int code_write(struct code *code, const struct symbolizer *symbolizer, const struct hits *hits,
               struct objects_request request, struct error *error)
{
        CLEANUP(rangemap_deinit) struct rangemap occupied = { 0 };
        const char *path = request.directory;
        char absolute[PATH_MAX];

        int r = place_all(code, &symbolizer->processes, hits, error);
        if (r <= 0)
                return r;

        /* Like the recording, the code is for its owner alone. */
        if ((mkdir(path, 0700) == 0 ? lchown(path, request.owner, request.group) < 0
                                    : errno != EEXIST) ||
            !realpath(path, absolute))
                return error_set(error, negative_errno(), "cannot create %s: %m", path);
        request.directory = absolute;
        request.occupied = &occupied;

        find_occupied(symbolizer, hits, &occupied);
        for (size_t i = 0; r >= 0 && i < symbolizer->sources.n_all; i++) {
                request.machine = symbolizer->sources.all[i]->history->meta.machine;
                r = objects_init(&code[i].objects, &request, code[i].placements,
                                 code[i].n_placements, error);
        }
        return r;
}
