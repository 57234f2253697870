/* SPDX-License-Identifier: MIT */
#include "ctl/samples/locate.h"

#include "base/alloc.h"
#include "base/text.h"
#include "inject/stacks.h"
#include "inject/tables.h"

#define UNKNOWN "[unknown]"
#define UNKNOWN_IN_GAP "[unknown: records lost]"

#define RECENT_BITS 15

struct question {
        uint64_t address;
        uint64_t asker; /* twice the number of its process from 1, or 0; and 1 more for a caller */
};

/* Samples come nearly in order, so an answer from its time to the next change serves most. */
struct memo {
        uint64_t from, until;
        uint32_t location;
};

/* Most frames are of a few callers. These stay in the processor's cache, as all memos would not. */
struct recent {
        struct question question;
        struct memo memo;
};

struct query {
        struct locator *locator;
        const struct process *process;
        uint64_t time;
        struct spot spot;
        uint64_t until;
};

static bool has_objects_of_ours(const struct processes *processes)
{
        for (struct process *it = NULL; (it = processes_next(processes, it));)
                for (size_t i = 0; i < it->n_mappings; i++)
                        if (it->mappings[i].path && injected_is_ours(it->mappings[i].path))
                                return true;
        return false;
}

int locator_init(struct locator *locator, struct profile *profile, struct recording *recording,
                 const struct source_paths *paths)
{
        struct symbolizer *symbolizer = &locator->symbolizer;

        *locator = (struct locator){ profile, .header = &recording->header };
        int r = symbolizer_init(symbolizer, recording, true);
        if (r < 0)
                return r;

        locator->recent = xcalloc(1 << RECENT_BITS, sizeof(*locator->recent));
        unwind_init_cache(&locator->code, &recording->header);
        locator->natives = natives_new(&recording->header, &locator->code.libraries);
        if (!has_objects_of_ours(&symbolizer->processes))
                return symbolizer_add_sources(symbolizer, recording, paths);

        /* Its mappings are what the symbolizer answered while it had the captures. */
        injected_init(&locator->injected, &symbolizer->sources, &symbolizer->processes,
                      recording->input.name);
        return 0;
}

void locator_deinit(struct locator *locator)
{
        free(locator->recent);
        free(locator->memos);
        intern_deinit(&locator->questions);
        tables_forget(&locator->tables);
        perf_maps_deinit(&locator->perf_maps);
        if (locator->natives)
                natives_free(locator->natives);
        code_cache_deinit(&locator->code);
        injected_deinit(&locator->injected);
        symbolizer_deinit(&locator->symbolizer);
}

static uint32_t unknown(const struct query *query, const char *module, const char *name)
{
        const char *slash = strrchr(module, '/');

        return describe_name(
                query->locator->profile, query->spot, FRAME_UNKNOWN, module,
                name ?: TEXT_PRINT(NAME_MAX + 16, "[unknown in %s]", slash ? slash + 1 : module));
}

static uint32_t in_kernel(const struct query *query)
{
        const char *module;
        const char *name =
                natives_find_kernel(query->locator->natives, query->spot.address, &module);

        return describe_name(query->locator->profile, query->spot, FRAME_KERNEL, module,
                             name ?: "[unknown kernel code]");
}

static uint32_t in_file(const struct query *query, const struct mapping *mapping)
{
        struct locator *locator = query->locator;
        const struct sources *sources = &locator->symbolizer.sources;
        uint64_t address = query->spot.address,
                 offset = mapping->offset + (address - mapping->start);
        const struct injected_row *row =
                injected_find(&locator->injected, sources, query->process->pid, mapping, offset);
        struct native_frame frames[NATIVE_FRAMES_MAX];

        if (row) {
                const struct source *source = sources->all[row->source];

                return describe_version(locator->profile, &locator->tables, query->spot, source,
                                        &source->history->timeline.versions[row->version],
                                        offset - row->offset);
        }

        size_t count = natives_find(locator->natives, query->process, mapping, address, frames);
        bool jit = injected_is_object(mapping->path);
        if (count == 0)
                return unknown(query, jit ? "" : mapping->path, jit ? UNKNOWN_JIT : NULL);
        return describe_frames(locator->profile, query->spot,
                               !jit                           ? FRAME_NATIVE
                               : inlined_has_address(address) ? FRAME_INLINED
                                                              : FRAME_COMPILED,
                               jit ? "" : mapping->path, frames, count);
}

static uint32_t in_frame(struct query *query, struct frame frame)
{
        const struct source *source = frame.image->source;
        uint64_t start = code_address(source->history, frame.version->address);

        query->until =
                min_u64(query->until, version_end_in(query->process, frame.image, frame.version));
        return describe_version(query->locator->profile, &query->locator->tables, query->spot,
                                source, frame.version, query->spot.address - start);
}

/* What the symbolizer would tell, for a recording that was injected. */
static bool is_in_gap(struct query *query)
{
        const struct sources *sources = &query->locator->symbolizer.sources;
        uint64_t address = query->spot.address, time = query->time;
        bool lost = false;

        for (size_t i = 0; query->locator->injected.found && i < sources->n_all; i++) {
                const struct source *it = sources->all[i];

                if (it->pid != query->process->pid || time >= it->history->meta.end)
                        continue;
                lost |= time >= it->begin &&
                        (time < it->since || symbols_find(&it->symbols, address, time).gap);
                query->until = index_next_change(
                        &it->symbols.index, address, 1, time + 1,
                        min_u64(query->until, time < it->since ? time + 1 : it->history->meta.end));
        }
        return lost;
}

static uint32_t in_nameless(struct query *query, enum outcome outcome, bool may_be_in_map)
{
        struct locator *locator = query->locator;
        uint64_t address = query->spot.address;

        /* A late report names the time before it, and nothing marks where that begins. */
        if (query->process->n_images > 0)
                query->until = query->time + 1;
        if (outcome == OUTCOME_UNKNOWN || is_in_gap(query))
                return unknown(query, "", UNKNOWN_IN_GAP);

        const char *name =
                may_be_in_map && outcome != OUTCOME_UNLOADED
                        ? perf_maps_find(&locator->perf_maps, &locator->symbolizer.processes,
                                         &locator->header->info, query->process, address)
                        : NULL;
        if (name)
                return describe_name(locator->profile, query->spot, FRAME_COMPILED, "", name);

        struct frame stub = symbolize_stub(query->process, query->time, address);
        return stub.version ? in_frame(query, stub) : unknown(query, "", UNKNOWN_JIT);
}

static uint32_t in_process(struct query *query)
{
        const struct process *process = query->process;
        uint64_t address = query->spot.address, time = query->time;
        const struct mapping *mapping = process_mapping_at(process, address, time);
        struct frame frame = symbolize(process, time, address);

        query->until = min_u64(process_mapping_end(process, address, time),
                               symbolize_next_change(process, time, address));
        if (frame.version)
                return in_frame(query, frame);
        if (stacks_marker_name(address) && (!mapping || injected_is_ours(mapping->path ?: "")))
                return unknown(query, "", stacks_marker_name(address));
        if (!mapping)
                return unknown(query, "", UNKNOWN);

        /* Under that name, inject has hidden what the perf map would call the code. */
        if (!mapping->path || strcmp(mapping->path, UNKNOWN) == 0)
                return in_nameless(query, frame.outcome, !mapping->path);
        return in_file(query, mapping);
}

static bool holds(const struct memo *memo, uint64_t time)
{
        return memo->from <= time && time < memo->until;
}

static struct memo ask(struct query query, struct question question)
{
        struct locator *locator = query.locator;
        uint32_t number = INTERN(&locator->questions, question);

        if (number == locator->n_memos)
                XAPPEND(locator->memos, locator->n_memos, (struct memo){ 0 });

        struct memo *memo = &locator->memos[number];
        if (!holds(memo, query.time)) {
                memo->location = query.process ? in_process(&query) : in_kernel(&query);
                memo->from = query.process ? query.time : 0;
                memo->until = query.until;
        }
        return *memo;
}

uint32_t locate(struct locator *locator, const struct process *process, uint64_t time,
                struct spot spot)
{
        struct question question = { spot.address,
                                     (process ? 2 * (process->number + 1) : 0) + spot.is_caller };
        uint64_t hash = (question.address + (question.asker << 48)) * HASH_FACTOR;
        struct recent *it = &locator->recent[hash >> (64 - RECENT_BITS)];

        if (it->question.address != question.address || it->question.asker != question.asker ||
            !holds(&it->memo, time))
                *it = (struct recent){
                        question,
                        ask((struct query){ locator, process, time, spot, TIME_NEVER }, question)
                };
        return it->memo.location;
}
