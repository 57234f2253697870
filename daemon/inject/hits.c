/* SPDX-License-Identifier: MIT */
#include "inject/hits.h"

#include <fcntl.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/maps.h"
#include "base/text.h"
#include "elf/span.h"
#include "store/perfmap.h"
#include "symbolize/map-names.h"

/* perf passes over a line of a perf map whose name is shorter. */
#define PERF_MAP_NAME_MIN 3

void hits_deinit(struct hits *hits)
{
        rangemap_deinit(&hits->versions);
        rangemap_deinit(&hits->perf_map);
        rangemap_deinit(&hits->ambiguous);
        rangemap_deinit(&hits->stale);
        rangemap_deinit(&hits->undated);
        rangemap_deinit(&hits->undated_nameless);
        free(hits->mappings);
        free(hits->reuses);
}

bool hits_next(const struct hits *hits, const struct process *process, uint64_t key,
               struct hit *ret_hit)
{
        const struct range *range = rangemap_next(&hits->versions, key);

        if (!range)
                return false;

        const struct image *image = &process->images[range->start >> 32];
        const struct version *version =
                &image->source->history->timeline.versions[(uint32_t)range->start];
        *ret_hit = (struct hit){ range->start, image, version, range->time, range->value };
        return true;
}

static uint64_t key_of(const struct process *process, const struct image *image,
                       const struct version *version)
{
        return (uint64_t)(image - process->images) << 32 |
               (uint64_t)(version - image->source->history->timeline.versions);
}

void hits_add(struct hits *hits, const struct process *process, const struct image *image,
              const struct version *version, uint64_t begin)
{
        uint64_t key = key_of(process, image, version);
        const struct range *known = rangemap_at(&hits->versions, key);

        begin = max_u64(max_u64(begin, image->from), image->frozen ? 0 : image->source->since);
        if (known && known->time <= begin)
                return;
        xrangemap_insert(
                &hits->versions,
                &(struct range){ key, key + 1, begin, version_end_in(process, image, version) });
}

/* At a fork perf copies the parent's mappings, and so any name that the parent could have there. */
static void hide_inherited(struct hits *hits, const struct process *process,
                           const struct image *image, uint64_t address)
{
        struct answer answer = symbols_find(&image->source->symbols, address, image->frozen);
        const struct range *file = process_file_at(process, address, image->from);

        if (answer.version && (!file || file->time <= answer.version->begin))
                hits_add(hits, process, image, answer.version, TIME_NEVER);
        else if (answer.after && answer.after->begin - image->frozen <= LATENESS_MAX && !file &&
                 process_has_jit_memory(process, address))
                hits_add(hits, process, image, answer.after, TIME_NEVER);

        const struct version *stub =
                symbols_find(&image->source->stubs, address, image->frozen).version;
        if (stub && !file)
                hits_add(hits, process, image, stub, TIME_NEVER);
}

static void read_perf_map(struct hits *hits, uint32_t pid)
{
        CLEANUP(mapped_file_deinit) struct mapped_file file = { 0 };
        CLEANUP(rangemap_deinit) struct rangemap names = { 0 };
        const struct range *range;
        struct perf_map_entry entry;
        const char *path = TEXT_PRINT(32, PERF_MAP_PATH, pid);
        struct perf_map map;

        hits->perf_map_read = true;
        if (hits->perf_map_is_ours)
                xrangemap_cover(&hits->perf_map, 0, UINT64_MAX);
        if (hits->perf_map_is_ours || mapped_file_init_copy(&file, AT_FDCWD, path) < 0 ||
            perf_map_init(&map, mapped_file_bytes(&file)) < 0)
                return;
        while (perf_map_take(&map, &entry)) {
                if (entry.mistake)
                        continue;
                map_names_add(&names, (struct range){ entry.address, entry.address + entry.size,
                                                      .value = bytes_hash(entry.name) });
                if (entry.name.size >= PERF_MAP_NAME_MIN)
                        xrangemap_cover(&hits->perf_map, entry.address, entry.address + entry.size);
        }
        RANGEMAP_FOREACH(range, &names)
                if (range->value == MAP_NAME_AMBIGUOUS)
                        xrangemap_cover(&hits->ambiguous, range->start, range->end);
}

/* Whether perf finds a name by itself where it has none from us. */
static bool is_in_perf_map(struct hits *hits, const struct process *process, uint64_t address)
{
        if (!hits->perf_map_read)
                read_perf_map(hits, process->pid);
        return rangemap_at(&hits->perf_map, address) && !rangemap_at(&process->memfds, address);
}

static bool is_unreported(enum outcome outcome)
{
        return outcome == OUTCOME_UNREPORTED || outcome == OUTCOME_UNCAPTURED;
}

static bool is_named_by_perf(struct hits *hits, const struct process *process, enum outcome outcome,
                             uint64_t address)
{
        return is_unreported(outcome) && !hits->perf_map_is_ours &&
               is_in_perf_map(hits, process, address) && !rangemap_at(&hits->ambiguous, address);
}

/*
 * A perf map knows no times, so its name may be of code that has gone. Ours has nothing that the
 * capture lacks, so there it can only be of code that came later. Of several, perf takes any.
 */
static void note_stale(struct hits *hits, const struct process *process, enum outcome outcome,
                       uint64_t time, uint64_t address)
{
        bool gone = outcome == OUTCOME_UNKNOWN || outcome == OUTCOME_UNLOADED;

        if (!(gone || is_unreported(outcome)) || !is_in_perf_map(hits, process, address) ||
            !(gone || hits->perf_map_is_ours || rangemap_at(&hits->ambiguous, address)))
                return;

        const struct range *known = rangemap_at(&hits->stale, address);
        if (!known || time < known->time)
                xrangemap_insert(&hits->stale,
                                 &(struct range){ address, address + 1, .time = time });
}

static struct frame touch_undated(struct hits *hits, const struct process *process,
                                  uint64_t address)
{
        struct frame frame = symbolize_undated(process, hits->first, hits->last, address);

        if (frame.version) {
                uint64_t key = key_of(process, frame.image, frame.version);

                hits_add(hits, process, frame.image, frame.version, frame.version->begin);
                xrangemap_insert(&hits->undated, &(struct range){ .start = key, .end = key + 1 });
        } else if (frame.outcome != OUTCOME_NATIVE) {
                xrangemap_cover(&hits->undated_nameless, address, sum_u64(address, 1));
                note_stale(hits, process, frame.outcome, hits->last, address);
                if (is_named_by_perf(hits, process, frame.outcome, address))
                        frame.outcome = OUTCOME_NAMED;
        }
        return frame;
}

static struct frame touch(struct hits *hits, const struct process *process, uint64_t time,
                          uint64_t address)
{
        if (time >= FORMAT_UNDATED)
                return touch_undated(hits, process, address);

        struct frame frame = symbolize(process, time, address), stub = { 0 };
        if (frame.version)
                hits_add(hits, process, frame.image, frame.version,
                         min_u64(time, frame.version->begin));
        else
                for (size_t i = 0; i < process->n_images; i++)
                        if (process->images[i].frozen && process->images[i].from <= time)
                                hide_inherited(hits, process, &process->images[i], address);
        note_stale(hits, process, frame.outcome, time, address);

        if (frame.outcome == OUTCOME_UNLOADED || is_unreported(frame.outcome))
                stub = symbolize_stub(process, time, address);
        if (is_named_by_perf(hits, process, frame.outcome, address))
                frame.outcome = OUTCOME_NAMED;
        else if (stub.version)
                frame.outcome = OUTCOME_UNREPORTED;
        if (stub.version)
                hits_add(hits, process, stub.image, stub.version, stub.version->begin);
        return frame;
}

static bool is_within(const struct symbols *symbols, uint64_t word)
{
        const struct index_table *bounds = &symbols->index.versions;

        return bounds->n_entries > 0 && word >= bounds->first && word - 1 <= bounds->last;
}

static bool is_near_code(const struct process *process, uint64_t word)
{
        for (size_t i = 0; i < process->n_images; i++) {
                const struct source *source = process->images[i].source;

                if ((is_within(&source->symbols, word) || is_within(&source->stubs, word)) &&
                    rangemap_first_in(&source->span, word - 1, word + 1))
                        return true;
        }
        return false;
}

/* Any word may be an address. As a return address, it can lie just past its function. */
static void touch_words(struct hits *hits, const struct process *process, uint64_t time,
                        struct bytes words)
{
        for (uint64_t word; bytes_read(&words, &word, sizeof(word));) {
                if (is_near_code(process, word)) {
                        touch(hits, process, time, word);
                        touch(hits, process, time, word - 1);
                }
        }
}

static void on_sample(struct hits *hits, const struct process *process, const struct event *event,
                      const struct chain *chain)
{
        const struct bytes lists[] = { event->sample.branches, event->sample.chain,
                                       event->sample.registers, event->sample.stack };
        struct frame frame = { .outcome = OUTCOME_NATIVE };

        if (event->sample.in_user)
                frame = touch(hits, process, event->time, event->sample.ip);
        if (frame.outcome != OUTCOME_NATIVE)
                hits->counts.samples[frame.outcome]++;
        hits->counts.uncertain += frame.uncertain;

        if (chain)
                stack_counts_add(&hits->counts.stacks, chain);
        for (size_t i = 0; chain && i < chain->count; i++)
                touch(hits, process, event->time, chain->addresses[i]);
        /* An unwound sample keeps only its branches. */
        for (size_t i = 0; i < (chain ? 1 : N_ELEMENTS(lists)) && process->n_images > 0; i++)
                touch_words(hits, process, event->time, lists[i]);
}

static void on_mapping(struct hits *hits, const struct process *process, const struct event *event)
{
        const struct text *text = process_moved_text(process, event->number);
        const char *path = text ? text->path : event->mapping.path;
        struct recorded_mapping mapping = {
                .number = event->number,
                .time = event->time,
                .start = event->mapping.address,
                .end = sum_u64(event->mapping.address, event->mapping.size),
                .offset = event->mapping.offset,
                .backing = maps_backing(path),
                .executable = event->mapping.executable,
        };

        if (mapping.executable && mapping.backing != 0)
                mapping.span = elf_span(path);
        XAPPEND(hits->mappings, hits->n_mappings, mapping);
}

static void add_all(struct hits *hits, const struct process *process, const struct image *image,
                    uint64_t first, uint64_t last)
{
        const struct timeline *timeline = &image->source->history->timeline;

        if (image->source->observed.n_versions > 0 && !hits->perf_map_read)
                read_perf_map(hits, process->pid);
        for (size_t i = 0; i < timeline->n_versions; i++) {
                const struct version *version = &timeline->versions[i];

                if (version->size > 0 && !version->bytecode &&
                    version->begin <= (image->frozen ?: last) &&
                    version->end > (image->frozen ?: first))
                        hits_add(hits, process, image, version, version->begin);
        }
}

int hits_gather(struct hits *hits, const struct processes *processes, struct recording *recording,
                struct stacks *stacks, bool all)
{
        /* A trace can run on beyond the records that have a time. */
        bool traced = recording->header.info.has_trace;
        uint64_t first = traced ? 0 : processes->first;
        uint64_t last = traced ? TIME_NEVER : processes->last;
        struct event event;
        int r;

        for (struct process *process = NULL; (process = processes_next(processes, process));) {
                hits[process->number].traced = traced;
                hits[process->number].first = processes->first;
                hits[process->number].last = processes->last;
                hits[process->number].perf_map_is_ours =
                        perf_map_is_marked(TEXT_PRINT(32, PERF_MAP_PATH, process->pid));
                /* Whether its mappings are needed depends on that. */
                if (!hits_need_plan(&hits[process->number], process))
                        read_perf_map(&hits[process->number], process->pid);
                for (size_t i = 0; i < process->n_images && (all || traced); i++)
                        add_all(&hits[process->number], process, &process->images[i], first, last);
        }

        for (recording_rewind(recording); (r = recording_next(recording, &event)) > 0;) {
                const struct process *process = processes_find(processes, event.pid);

                if (process && event.kind == EVENT_SAMPLE)
                        on_sample(&hits[process->number], process, &event,
                                  stacks_unwind(stacks, process, &event));
                if (process && event.kind == EVENT_MAPPING &&
                    hits_need_plan(&hits[process->number], process))
                        on_mapping(&hits[process->number], process, &event);
        }
        return r;
}
