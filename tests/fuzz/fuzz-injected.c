/* SPDX-License-Identifier: MIT */
/* The file of histories beside an injected recording, once it is uncompressed. */
#include "fuzz.h"
#include "inject/tables.h"
#include "symbolize/injected.h"

static void read_version(struct rangemap *cache, const struct source *source,
                         const struct version *version)
{
        const struct tables *tables = tables_get(cache, source->history, version);
        struct position positions[INLINE_DEPTH_MAX + 1];

        assert(tables->function.name.data[tables->function.name.size] == '\0');
        assert(tables->function.code_unknown || tables->function.code.size == version->size);
        fuzz_touch(tables->function.code);
        fuzz_touch(tables->function.statistics);
        assert(tables_positions(tables, tables_leaf_offset(tables, 1), positions) > 0);
        symbols_find(&source->symbols, version->address, version->begin);
        index_next_change(&source->symbols.index, version->address, 1, 1, TIME_NEVER);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
        CLEANUP(injected_deinit) struct injected injected = { 0 };
        CLEANUP(sources_deinit) struct sources sources = { 0 };
        CLEANUP(tables_forget) struct rangemap cache = { 0 };

        injected_parse(&injected, &sources, (struct bytes){ data, size });
        for (size_t i = 0; i < sources.n_all; i++) {
                const struct timeline *timeline = &sources.all[i]->history->timeline;

                fuzz_assert_safe_text(sources.all[i]->history->path);
                for (size_t j = 0; j < timeline->n_versions; j++)
                        read_version(&cache, sources.all[i], &timeline->versions[j]);
        }
        for (size_t i = 0; i < injected.n_rows; i++)
                assert(injected.rows[i].version <
                       sources.all[injected.rows[i].source]->history->timeline.n_versions);
        return 0;
}
