/* SPDX-License-Identifier: MIT */
#include "symbolize/symbolizer.h"

#include "base/alloc.h"
#include "symbolize/census.h"

/* When the child's own capture takes the parent's code in. */
static uint64_t takeover_time(const struct process *child, struct image life)
{
        for (size_t i = 0; i < child->n_images; i++) {
                const struct image *own = &child->images[i];
                const struct history *history = own->source->history;

                if (own->frozen || own->from != life.from || !history->meta.parent[0])
                        continue;
                for (size_t j = 0; j < own->source->reported.n_versions; j++)
                        life.until = min_u64(life.until, own->source->reported.versions[j].begin);
        }
        return life.until;
}

/* An image that is over is passed on too, with no time left: perf may still have its mappings. */
static void inherit(const struct birth *fork)
{
        struct process *child = fork->process;
        struct image life = process_life(child, fork->time, 0);
        uint64_t parent_from = process_life(fork->parent, fork->time, 0).from;
        uint64_t until = takeover_time(child, life);

        for (size_t i = 0; i < fork->parent->n_images; i++) {
                const struct image *theirs = &fork->parent->images[i];
                struct image image = { theirs->source, life.from,
                                       fork->time < theirs->until ? until : 0,
                                       theirs->frozen ?: fork->time };

                if (theirs->from <= fork->time && (theirs->from == parent_from || image.until != 0))
                        XAPPEND(child->images, child->n_images, image);
        }
}

int symbolizer_init(struct symbolizer *symbolizer, struct recording *recording, bool keep_mappings)
{
        const struct input *input = &recording->input;

        int r = census_take(&symbolizer->processes, recording, keep_mappings);
        if (r < 0 || recording->header.info.timed)
                return r;
        return error_set(input->error, -EINVAL,
                         "%s has no timestamps, so nothing tells which code ran; record with -T",
                         input->name);
}

int symbolizer_add_sources(struct symbolizer *symbolizer, const struct recording *recording,
                           const struct source_paths *paths)
{
        const struct processes *processes = &symbolizer->processes;

        int r = sources_find(&symbolizer->sources, paths, processes, &recording->header.info,
                             recording->input.error);
        for (size_t i = 0; r == 0 && i < processes->n_births; i++) {
                const struct birth *birth = &processes->births[i];

                if (birth->parent && birth->parent != birth->process)
                        inherit(birth);
        }
        return r;
}

void symbolizer_deinit(struct symbolizer *symbolizer)
{
        sources_deinit(&symbolizer->sources);
        processes_deinit(&symbolizer->processes);
}

/* As index_next_change() for a version's addresses, in the other images of the same life. */
static uint64_t next_change_elsewhere(const struct process *process, const struct image *image,
                                      const struct version *version, uint64_t from, uint64_t until)
{
        for (size_t i = 0; i < process->n_images; i++) {
                const struct image *other = &process->images[i];
                /* A capture's end is no change, though its clock may put that after its heir's
                 * start. */
                uint64_t limit = min_u64(until, other->frozen ? other->frozen + 1 : other->until);

                if (other == image || other->from != image->from || other->until <= other->from ||
                    limit <= from)
                        continue;

                uint64_t change =
                        index_next_change(&other->source->symbols.index,
                                          code_address(image->source->history, version->address),
                                          version->size, from, limit);
                until = change < limit ? change : until;
        }
        return until;
}

uint64_t version_end_in(const struct process *process, const struct image *image,
                        const struct version *version)
{
        uint64_t end = image->frozen ? image->until : min_u64(version->end, image->until);

        if (version->observed)
                return end;
        return next_change_elsewhere(process, image, version, version->begin + 1, end);
}

/* Whether neither code nor a gap had been at any of its addresses before. */
static bool is_first(const struct process *process, const struct image *image,
                     const struct version *version)
{
        const struct source *source = image->source;
        uint64_t address = code_address(source->history, version->address), begin = version->begin;

        return !rangemap_first_in(&source->history->timeline.former, address,
                                  sum_u64(address, version->size)) &&
               index_next_change(&source->symbols.index, address, version->size, 0, begin) ==
                       begin &&
               next_change_elsewhere(process, image, version, 0, begin) == begin;
}

static bool is_near_change(const struct process *process, const struct image *image,
                           const struct version *version, uint64_t time)
{
        uint64_t error = image->source->clock_error;

        return !image->frozen &&
               (version->end - time < error ||
                (time - version->begin < error && !is_first(process, image, version)));
}

/* Whether a file has replaced the JIT memory that the function was loaded in. */
static bool is_under_file(const struct process *process, const struct version *version,
                          uint64_t time, uint64_t address)
{
        const struct range *file = process_file_at(process, address, time);

        return file && version->begin < file->time && process_has_jit_memory(process, address);
}

/* A library that had the address, even before the JIT did, may be what ran. */
static bool is_reported_late(const struct process *process, const struct image *image,
                             const struct version *version, uint64_t time, uint64_t address)
{
        return !image->frozen && version->begin - time <= LATENESS_MAX &&
               process_has_jit_memory(process, address) &&
               !process_file_at(process, address, TIME_NEVER) && is_first(process, image, version);
}

static struct frame symbolize_in(const struct process *process, const struct image *image,
                                 uint64_t time, uint64_t address)
{
        const struct symbols *symbols = &image->source->symbols;
        struct answer answer = symbols_find(symbols, address, image->frozen ?: time);
        const struct version *version = answer.version;

        if ((image->frozen ?: time) < image->source->since)
                return (struct frame){ .outcome = OUTCOME_UNKNOWN };
        if (version && time < version_end_in(process, image, version) &&
            !is_under_file(process, version, time, address))
                return (struct frame){ OUTCOME_NAMED, is_near_change(process, image, version, time),
                                       image, version };
        if (answer.gap)
                return (struct frame){ .outcome = OUTCOME_UNKNOWN };
        if (version || answer.before || rangemap_at(&symbols->history->timeline.former, address))
                return (struct frame){ .outcome = OUTCOME_UNLOADED };
        if (answer.after && is_reported_late(process, image, answer.after, time, address))
                return (struct frame){ OUTCOME_INFERRED, false, image, answer.after };
        return (struct frame){ .outcome = symbols->index.versions.n_entries > 0
                                                  ? OUTCOME_UNREPORTED
                                                  : OUTCOME_UNCAPTURED };
}

static bool is_jit_memory(const struct process *process, uint64_t time, uint64_t address)
{
        if (!process_has_jit_memory(process, address))
                return false;

        const struct range *file = process_file_at(process, address, time);
        return !file || file->value <= time;
}

struct frame symbolize(const struct process *process, uint64_t time, uint64_t address)
{
        struct frame best = { .outcome = OUTCOME_UNCAPTURED };

        for (size_t i = 0; i < process->n_images && best.outcome != OUTCOME_NAMED; i++) {
                const struct image *image = &process->images[i];

                if (time < image->from || time >= image->until)
                        continue;

                struct frame frame = symbolize_in(process, image, time, address);
                if (frame.outcome < best.outcome)
                        best = frame;
        }
        if (!best.version && !is_jit_memory(process, time, address))
                best.outcome = OUTCOME_NATIVE;
        return best;
}

struct frame symbolize_stub(const struct process *process, uint64_t time, uint64_t address)
{
        for (size_t i = 0; i < process->n_images; i++) {
                const struct image *image = &process->images[i];
                uint64_t then = image->frozen ?: time;

                if (time < image->from || time >= image->until || then < image->source->since)
                        continue;

                const struct version *stub =
                        symbols_find(&image->source->stubs, address, then).version;
                if (stub)
                        return (struct frame){ OUTCOME_UNREPORTED, false, image, stub };
        }
        return (struct frame){ .outcome = OUTCOME_UNCAPTURED };
}

uint64_t symbolize_next_change(const struct process *process, uint64_t time, uint64_t address)
{
        uint64_t next = TIME_NEVER;

        for (size_t i = 0; i < process->n_images; i++) {
                const struct image *image = &process->images[i];

                if (time < image->from)
                        next = min_u64(next, image->from);
                else if (time < image->until)
                        next = index_next_change(&image->source->symbols.index, address, 1,
                                                 time + 1, min_u64(next, image->until));
        }
        return next;
}

/* A patch makes a new version of the same function. */
static bool is_same_function(const struct frame *a, const struct frame *b)
{
        return a->image->source == b->image->source && a->version->locator == b->version->locator &&
               a->version->address == b->version->address;
}

struct frame symbolize_undated(const struct process *process, uint64_t first, uint64_t last,
                               uint64_t address)
{
        struct frame best = { .outcome = OUTCOME_NATIVE };

        for (uint64_t time = first; time <= last;
             time = symbolize_next_change(process, time, address)) {
                struct frame frame = symbolize(process, time, address);

                if (frame.outcome == OUTCOME_INFERRED)
                        continue;
                if (frame.outcome == OUTCOME_UNKNOWN ||
                    (frame.version && best.version && !is_same_function(&frame, &best)))
                        return (struct frame){ .outcome = OUTCOME_UNKNOWN };
                if (frame.outcome <= best.outcome)
                        best = frame;
        }
        best.uncertain = false;
        return best;
}
