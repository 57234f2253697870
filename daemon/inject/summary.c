/* SPDX-License-Identifier: MIT */
#include "inject/summary.h"

#include "base/alloc.h"
#include "store/versions.h"

/* Sets of times, and of addresses. */
struct tally {
        struct rangemap lived, unknown, watched, patches, stub_changes, reused;
};

static void tally_deinit(struct tally *tally)
{
        rangemap_deinit(&tally->lived);
        rangemap_deinit(&tally->unknown);
        rangemap_deinit(&tally->watched);
        rangemap_deinit(&tally->patches);
        rangemap_deinit(&tally->stub_changes);
        rangemap_deinit(&tally->reused);
}

/* Adds the part of a span of time that lies in an image's and in the recording's. */
static bool cover(struct rangemap *times, const struct hits *hits, const struct image *image,
                  uint64_t begin, uint64_t end)
{
        begin = max_u64(begin, max_u64(image->from, hits->first));
        end = min_u64(end, min_u64(image->until, sum_u64(hits->last, 1)));
        if (begin < end)
                xrangemap_cover(times, begin, end);
        return begin < end;
}

static uint64_t total(const struct rangemap *times)
{
        const struct range *range;
        uint64_t sum = 0;

        RANGEMAP_FOREACH(range, times)
                sum += range->end - range->start;
        return sum;
}

static void tally_image(struct tally *tally, const struct hits *hits, const struct image *image)
{
        const struct source *source = image->source;
        const struct timeline *timeline = &source->history->timeline;
        const struct range *range;

        cover(&tally->lived, hits, image, 0, TIME_NEVER);
        for (size_t i = 0; i < timeline->n_gaps; i++) {
                const struct gap *gap = &timeline->gaps[i];

                if (!image->frozen)
                        cover(&tally->unknown, hits, image, gap->begin, gap->end);
                else if (gap_is_live(gap, image->frozen))
                        cover(&tally->unknown, hits, image, 0, TIME_NEVER);
        }
        if (image->frozen)
                return;
        if (source->since > source->begin)
                cover(&tally->unknown, hits, image, 0, source->since);
        RANGEMAP_FOREACH(range, &source->history->watched)
                cover(&tally->watched, hits, image, range->start, range->end);
}

static void tally_reuse(struct tally *tally, struct traced_process *counts, const struct hits *hits,
                        const struct reuse *reuse, struct trace_clock clock)
{
        const struct source *source = reuse->image->source;
        const struct version *version = reuse->version;
        const struct window *window = history_find_window(source->history, version);

        if (window && reuse->pause == 0) {
                struct windowed *kind = reuse->of_stub ? &counts->stub_changes : &counts->patches;

                kind->count += cover(reuse->of_stub ? &tally->stub_changes : &tally->patches, hits,
                                     reuse->image, window->time, window->until);
        } else if (!window && !reuse->of_stub && version->begin >= hits->first &&
                   version->begin <= hits->last &&
                   (clock.period == 0 || reuse->pause < clock.period + source->clock_error)) {
                counts->n_fast_reuses += !rangemap_at(&tally->reused, version->address);
                xrangemap_cover(&tally->reused, version->address, sum_u64(version->address, 1));
        }
}

static struct traced_process summarize(const struct process *process, const struct hits *hits,
                                       struct trace_clock clock)
{
        CLEANUP(tally_deinit) struct tally tally = { 0 };
        struct traced_process counts = { .pid = process->pid };
        struct image life = process_life(process, hits->last, 0);

        for (struct hit hit = { 0 }; hits_next(hits, process, hit.key, &hit); hit.key++)
                if (hit.begin < hit.end && !hit.version->bytecode)
                        ++*(hit.version->observed ? &counts.n_stubs : &counts.n_functions);
        if (process->n_images == 0)
                cover(&tally.lived, hits, &life, 0, TIME_NEVER);
        for (size_t i = 0; i < process->n_images; i++)
                tally_image(&tally, hits, &process->images[i]);
        for (size_t i = 0; i < hits->n_reuses; i++)
                tally_reuse(&tally, &counts, hits, &hits->reuses[i], clock);

        counts.time = total(&tally.lived);
        counts.unknown_time = total(&tally.unknown);
        counts.watched_time = total(&tally.watched);
        counts.patches.time = total(&tally.patches);
        counts.stub_changes.time = total(&tally.stub_changes);
        return counts;
}

void trace_summary_init(struct trace_summary *summary, const struct header *header,
                        const struct processes *processes, const struct hits *hits)
{
        *summary = (struct trace_summary){
                .present = true,
                .size = header->info.trace_size,
                .n_losses = header->info.n_trace_losses,
                .clock = trace_clock_of(header),
        };
        for (struct process *process = NULL; (process = processes_next(processes, process));)
                if ((process->n_images > 0 && !process->images[0].frozen) ||
                    rangemap_next(&process->jit_memory, 0))
                        XAPPEND(summary->processes, summary->n_processes,
                                summarize(process, &hits[process->number], summary->clock));
}
