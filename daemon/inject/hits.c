/* SPDX-License-Identifier: MIT */
#include "inject/hits.h"

#include <fcntl.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/text.h"
#include "store/perfmap.h"

/* perf passes over a line of a perf map whose name is shorter. */
#define PERF_MAP_NAME_MIN 3

void hits_deinit(struct hits *hits)
{
        rangemap_deinit(&hits->versions);
        rangemap_deinit(&hits->perf_map);
        rangemap_deinit(&hits->undated);
        rangemap_deinit(&hits->undated_nameless);
        free(hits->mappings);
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

static void add(struct hits *hits, const struct process *process, const struct image *image,
                const struct version *version, uint64_t begin)
{
        uint64_t key = key_of(process, image, version);
        const struct range *known = rangemap_at(&hits->versions, key);

        begin = max_u64(begin, image->from);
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
                add(hits, process, image, answer.version, TIME_NEVER);
        else if (answer.after && answer.after->begin - image->frozen <= LATENESS_MAX && !file &&
                 process_has_jit_memory(process, address))
                add(hits, process, image, answer.after, TIME_NEVER);
}

static struct frame touch_undated(struct hits *hits, const struct process *process,
                                  uint64_t address)
{
        struct frame frame = symbolize_undated(process, hits->first, hits->last, address);

        if (frame.version) {
                uint64_t key = key_of(process, frame.image, frame.version);

                add(hits, process, frame.image, frame.version, frame.version->begin);
                xrangemap_insert(&hits->undated, &(struct range){ .start = key, .end = key + 1 });
        } else if (frame.outcome != OUTCOME_NATIVE) {
                xrangemap_cover(&hits->undated_nameless, address, sum_u64(address, 1));
        }
        return frame;
}

static struct frame touch(struct hits *hits, const struct process *process, uint64_t time,
                          uint64_t address)
{
        if (time >= FORMAT_UNDATED)
                return touch_undated(hits, process, address);

        struct frame frame = symbolize(process, time, address);
        if (frame.version)
                add(hits, process, frame.image, frame.version, min_u64(time, frame.version->begin));
        else
                for (size_t i = 0; i < process->n_images; i++)
                        if (process->images[i].frozen && process->images[i].from <= time)
                                hide_inherited(hits, process, &process->images[i], address);
        return frame;
}

static bool is_near_code(const struct process *process, uint64_t word)
{
        for (size_t i = 0; i < process->n_images; i++) {
                const struct source *source = process->images[i].source;
                const struct index_table *bounds = &source->symbols.index.versions;

                if (word >= bounds->first && word - 1 <= bounds->last &&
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

static void read_perf_map(struct hits *hits, uint32_t pid)
{
        CLEANUP(mapped_file_deinit) struct mapped_file file = { 0 };
        struct perf_map_entry entry;
        struct perf_map map;

        hits->perf_map_read = true;
        if (mapped_file_init_copy(&file, AT_FDCWD, TEXT_PRINT(32, PERF_MAP_PATH, pid)) < 0 ||
            perf_map_init(&map, mapped_file_bytes(&file)) < 0)
                return;
        while (perf_map_take(&map, &entry))
                if (!entry.mistake && entry.name.size >= PERF_MAP_NAME_MIN)
                        xrangemap_cover(&hits->perf_map, entry.address, entry.address + entry.size);
}

/* Whether perf will find a name by itself, for code of which we know nothing. */
static bool is_in_perf_map(struct hits *hits, const struct process *process, enum outcome outcome,
                           uint64_t address)
{
        if (outcome != OUTCOME_UNREPORTED && outcome != OUTCOME_UNCAPTURED)
                return false;
        if (!hits->perf_map_read)
                read_perf_map(hits, process->pid);
        return rangemap_at(&hits->perf_map, address) && !rangemap_at(&process->memfds, address);
}

static void on_sample(struct hits *hits, const struct process *process, const struct event *event)
{
        const struct bytes lists[] = { event->sample.chain, event->sample.branches,
                                       event->sample.registers, event->sample.stack };
        struct frame frame = { .outcome = OUTCOME_NATIVE };

        if (event->sample.in_user)
                frame = touch(hits, process, event->time, event->sample.ip);
        if (is_in_perf_map(hits, process, frame.outcome, event->sample.ip))
                frame.outcome = OUTCOME_NAMED;
        if (frame.outcome != OUTCOME_NATIVE)
                hits->counts.samples[frame.outcome]++;
        hits->counts.uncertain += frame.uncertain;

        for (size_t i = 0; i < N_ELEMENTS(lists) && process->n_images > 0; i++)
                touch_words(hits, process, event->time, lists[i]);
}

static void on_mapping(struct hits *hits, const struct process *process, const struct event *event)
{
        const struct text *text = process_moved_text(process, event->number);
        struct recorded_mapping mapping = {
                .number = event->number,
                .time = event->time,
                .start = event->mapping.address,
                .end = sum_u64(event->mapping.address, event->mapping.size),
                .backing = mapping_backing(text ? text->path : event->mapping.path),
                .executable = event->mapping.executable,
        };

        XAPPEND(hits->mappings, hits->n_mappings, mapping);
}

static void add_all(struct hits *hits, const struct process *process, const struct image *image,
                    uint64_t first, uint64_t last)
{
        const struct timeline *timeline = &image->source->history->timeline;

        for (size_t i = 0; i < timeline->n_versions; i++) {
                const struct version *version = &timeline->versions[i];

                if (version->size > 0 && version->begin <= (image->frozen ?: last) &&
                    version->end > (image->frozen ?: first))
                        add(hits, process, image, version, version->begin);
        }
}

int hits_gather(struct hits *hits, const struct processes *processes, struct recording *recording,
                bool all)
{
        /* A trace can run on beyond the records that have a time. */
        bool traced = recording->header.info.has_trace;
        uint64_t first = traced ? 0 : processes->first;
        uint64_t last = traced ? TIME_NEVER : processes->last;
        struct event event;
        int r;

        for (struct process *process = NULL; (process = processes_next(processes, process));) {
                hits[process->number].first = processes->first;
                hits[process->number].last = processes->last;
                for (size_t i = 0; i < process->n_images && (all || traced); i++)
                        add_all(&hits[process->number], process, &process->images[i], first, last);
        }

        for (recording_rewind(recording); (r = recording_next(recording, &event)) > 0;) {
                const struct process *process = processes_find(processes, event.pid);

                if (process && event.kind == EVENT_SAMPLE)
                        on_sample(&hits[process->number], process, &event);
                if (process && event.kind == EVENT_MAPPING && process->n_images > 0)
                        on_mapping(&hits[process->number], process, &event);
        }
        return r;
}
