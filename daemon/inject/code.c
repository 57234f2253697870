/* SPDX-License-Identifier: MIT */
#include "inject/code.h"

#include "base/alloc.h"
#include "inject/loaded.h"
#include "store/versions.h"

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

static int place(struct code *code, const struct hit *hit, const struct stacks *stacks,
                 struct error *error)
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
        placement.outermost = stacks ? inlined_outermost(&stacks->inlined, hit->version) : NULL;
        *number_of(code, hit) = (uint32_t)code->n_placements + 1;
        XAPPEND(code->placements, code->n_placements, placement);
        return 0;
}

/* Returns whether there are any. */
static int place_all(struct code *code, const struct processes *processes, const struct hits *hits,
                     const struct stacks *stacks, struct error *error)
{
        int r = 0;

        for (struct process *process = NULL; (process = processes_next(processes, process));)
                for (struct hit hit = { 0 };
                     r >= 0 && hits_next(&hits[process->number], process, hit.key, &hit); hit.key++)
                        if (hit.begin < hit.end)
                                r = place(&code[hit.image->source->number], &hit, stacks, error)
                                            ?: 1;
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

/* A perf map of ours is one that perf is kept from anyway. */
static void find_named(const struct symbolizer *symbolizer, const struct hits *hits,
                       const struct code *code, struct rangemap *named)
{
        const struct range *range;

        for (const struct hits *it = hits; it < hits + symbolizer->processes.count; it++) {
                for (size_t i = 0; i < it->n_mappings; i++)
                        if (it->mappings[i].backing != 0)
                                xrangemap_cover(named, it->mappings[i].start, it->mappings[i].end);
                if (!it->perf_map_is_ours)
                        RANGEMAP_FOREACH(range, &it->perf_map)
                                xrangemap_cover(named, range->start, range->end);
        }
        for (const struct code *it = code; it < code + symbolizer->sources.n_all; it++) {
                for (size_t i = 0; i < it->n_placements; i++) {
                        const struct function *function = &it->placements[i].function;

                        xrangemap_cover(named, function->address,
                                        sum_u64(function->address, function->code.size));
                }
        }
}

static void keep_apart(const struct code *code, const struct process *process,
                       struct rangemap *heads, struct code *own)
{
        const struct range *head;
        size_t number = 0;

        for (size_t i = 0; i < process->n_images; i++) {
                const struct code *other = &code[process->images[i].source->number];

                RANGEMAP_FOREACH(head, &other->objects.heads)
                        xrangemap_cover(heads, head->start, head->end);
                number += other->objects.n_files > 0 ? other->n_placements : 0;
        }
        for (size_t i = 0; i < own->n_placements; i++)
                own->placements[i].column = (uint16_t)(UINT16_MAX - number++ % UINT16_MAX);
}

/* A process's heads and columns must differ, whichever of its sources they are from. */
static int write_process(struct code *code, const struct process *process,
                         struct objects_request request, struct error *error)
{
        CLEANUP(rangemap_deinit) struct rangemap heads = { 0 };
        int r = 0;

        request.space.heads = &heads;
        for (size_t i = 0; r == 0 && i < process->n_images; i++) {
                const struct source *source = process->images[i].source;
                struct code *own = &code[source->number];

                if (own->n_placements == 0 || own->objects.n_files > 0)
                        continue;
                keep_apart(code, process, &heads, own);
                request.machine = source->history->meta.machine;
                r = objects_init(&own->objects, &request, own->placements, own->n_placements,
                                 error);
        }
        return r;
}

static bool any_is_truncated(const struct processes *processes, const struct hits *hits)
{
        for (size_t i = 0; i < processes->count; i++)
                if (stack_counts_truncated(&hits[i].counts.stacks) > 0)
                        return true;
        return false;
}

int code_place(struct code *code, const struct processes *processes, const struct hits *hits,
               const struct stacks *stacks, struct error *error)
{
        return place_all(code, processes, hits, stacks, error) ?: any_is_truncated(processes, hits);
}

int code_write(struct code *code, const struct symbolizer *symbolizer, const struct hits *hits,
               struct stacks *stacks, struct objects_request request, struct error *error)
{
        CLEANUP(rangemap_deinit) struct rangemap occupied = { 0 }, named = { 0 }, none = { 0 };
        CLEANUP(loaded_deinit) struct loaded libraries = { 0 };
        const struct range *span;
        int r = 0;

        request.space = (struct layout_space){ &occupied, &named, &libraries.texts, &none };

        loaded_init(&libraries, &symbolizer->processes, hits);
        RANGEMAP_FOREACH(span, &libraries.spans) {
                /* An unwinder is better off with tables in a library's data than below its code. */
                if (!request.in_one_piece)
                        xrangemap_cover(&occupied, span->start, span->end);
                xrangemap_cover(&named, span->start, span->end);
        }
        find_occupied(symbolizer, hits, &occupied);
        find_named(symbolizer, hits, code, &named);
        for (struct process *process = NULL;
             r >= 0 && (process = processes_next(&symbolizer->processes, process));)
                r = write_process(code, process, request, error);

        request.machine = EM_X86_64;
        request.in_one_piece = true;
        if (r >= 0 && stacks)
                r = inlined_write(&stacks->inlined, &request, error);
        if (r >= 0 && any_is_truncated(&symbolizer->processes, hits))
                r = objects_init(&stacks->objects, &request, stacks->markers,
                                 N_ELEMENTS(stacks->markers), error);
        return r;
}
