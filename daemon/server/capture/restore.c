/* SPDX-License-Identifier: MIT */
#include "server/capture/restore.h"

#include "store/versions.h"

static int adopt_gap(struct code *code, uint64_t address, uint64_t size, uint64_t time)
{
        struct fact gap = fact_gap(address, size, time, time);

        return code_adopt(code, &gap, (struct stored){ 0 });
}

/* The earlier daemon went within a burst of patches. */
static void restore_burst(struct code *code, const struct history *history,
                          const struct version *version)
{
        const struct range *live =
                rangemap_at(&code->model.layers[LAYER_FUNCTIONS], version->address);
        struct function function;
        struct burst *burst;

        if (live && history_read(history, version, &function) == 0 &&
            (burst = bursts_open(&code->bursts, live)))
                bursts_gather(&code->bursts, burst, version->begin, 0, function.code);
}

static int restore_version(struct code *code, const struct history *history,
                           const struct version *version, const struct rangemap *records)
{
        struct fact load = { version->begin, version->address, .size = version->size };
        const struct range *found = rangemap_at(records, version->address);
        struct sidecar_entry entry;

        if (version->observed || (history_is_borrowed(version) && version->revision == 0))
                return 0;
        if (version->end != TIME_NEVER) {
                if (!version->bytecode)
                        code_note_stale(code, version->address, version->address + version->size);
                return 0;
        }
        code->missed |= !found;
        if (!found || !reader_find_entry(&history->files, found->value, &entry))
                return adopt_gap(code, load.address, load.size, load.time);

        int r = code_adopt(code, &load, stored_at(found->value, &entry));
        if (r == 0 && version->revision != 0 &&
            history->timeline.revisions[version->revision - 1].locator > found->value)
                restore_burst(code, history, version);
        return r;
}

int restore_code(struct code *code, const struct history *history)
{
        CLEANUP(rangemap_deinit) struct rangemap records = { 0 };
        const struct timeline *timeline = &history->timeline;
        struct bytes entries = history->files.entries;
        const struct range *former;
        struct fact fact;

        int r = history_find_live_records(history, &records);
        for (size_t i = 0; r == 0 && i < timeline->n_gaps; i++)
                if (timeline->gaps[i].end == TIME_NEVER)
                        r = adopt_gap(code, timeline->gaps[i].address, timeline->gaps[i].size,
                                      timeline->gaps[i].begin);
        code->unmasked = (struct range){ 0 };
        RANGEMAP_FOREACH(former, &timeline->former)
                code_note_stale(code, former->start, former->end);
        for (size_t i = 0; r == 0 && i < timeline->n_versions; i++)
                r = restore_version(code, history, &timeline->versions[i], &records);

        /* The history leaves inherited copies out until they are complete. */
        for (struct sidecar_entry entry;
             r == 0 && history->ancestor && sidecar_take_entry(&entries, &entry);) {
                struct stored stored = stored_at(reader_locate(&history->files, &entry), &entry);

                if (entry.type == SIDECAR_LOAD && entry.detail == ORIGIN_INHERITED &&
                    SIDECAR_BODY(&entry, struct sidecar_load).dump_size > 0 &&
                    sidecar_take_fact(&entry, &fact))
                        r = code_adopt(code, &fact, stored);
        }
        return r;
}

/* False if the new files lack the function: readers did not take it to be live. */
static bool relocate(const struct relocation *relocation, struct range *function)
{
        const struct range *kept = rangemap_at(&relocation->functions, function->start);
        struct stored stored = stored_unpack(function->value);

        if (stored.locator >= relocation->end)
                stored.locator -= relocation->shift;
        else if (kept && kept->start == function->start && kept->end == function->end)
                stored.locator = kept->value;
        else
                return false;
        function->value = stored_pack(stored);
        return true;
}

void restore_after_roll(struct code *code, struct relocation *relocation)
{
        struct rangemap *functions = &code->model.layers[LAYER_FUNCTIONS];
        struct rangemap stale = code->stale;
        struct range function = { 0 };

        /* Offsets are about to be used again, which could make a void burst look valid. */
        for (const struct range *it; (it = rangemap_next(&code->bursts.functions, function.end));) {
                const struct range *live = rangemap_at(functions, it->start);

                function = *it;
                if (!live || !bursts_find(&code->bursts, live))
                        bursts_close(&code->bursts, function.start, function.end);
        }
        function.end = 0;

        code->stale = relocation->names;
        relocation->names = stale;
        for (const struct range *it; (it = rangemap_next(functions, function.end));) {
                struct burst *burst = bursts_find(&code->bursts, it);

                function = *it;
                if (!relocate(relocation, &function)) {
                        adopt_gap(code, function.start, function.end - function.start,
                                  function.time);
                        continue;
                }
                (void)rangemap_insert(functions, &function);
                if (burst)
                        burst->records = function.value;
        }
}
