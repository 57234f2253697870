/* SPDX-License-Identifier: MIT */
#include "symbolize/sources.h"

#include <stdarg.h>

#include "base/alloc.h"

void sources_deinit(struct sources *sources)
{
        for (size_t i = 0; i < sources->n_all; i++) {
                rangemap_deinit(&sources->all[i]->span);
                symbols_deinit(&sources->all[i]->symbols);
                symbols_deinit(&sources->all[i]->stubs);
                history_free(sources->all[i]->history);
                free(sources->all[i]);
        }
        for (size_t i = 0; i < sources->n_notes; i++)
                free(sources->notes[i]);
        free(sources->all);
        free(sources->notes);
}

struct source *sources_append(struct sources *sources, struct history *history, uint32_t pid)
{
        struct source *source = xcalloc(1, sizeof(*source));

        *source = (struct source){ sources->n_all, history, pid, .begin = history->identity.begin,
                                   .since = history->meta.since };
        XAPPEND(sources->all, sources->n_all, source);
        return source;
}

void sources_note(struct sources *sources, const char *format, ...)
{
        va_list arguments;
        char text[2048];

        va_start(arguments, format);
        vsnprintf(text, sizeof(text), format, arguments);
        va_end(arguments);

        /* A process in a container has two markers for one capture. */
        if (sources->n_notes == 0 || strcmp(sources->notes[sources->n_notes - 1], text) != 0)
                XAPPEND(sources->notes, sources->n_notes, allocated(strdup(text)));
}

static void separate_stubs(struct source *source)
{
        struct timeline *all = &source->history->timeline;
        CLEANUP(freep) struct version *stubs = NULL;
        size_t n_functions = 0, n_stubs = 0;

        for (size_t i = 0; i < all->n_versions; i++) {
                if (all->versions[i].observed)
                        XAPPEND(stubs, n_stubs, all->versions[i]);
                else
                        all->versions[n_functions++] = all->versions[i];
        }
        source->reported = (struct timeline){ all->versions, n_functions, .gaps = all->gaps,
                                              .n_gaps = all->n_gaps };
        if (n_stubs == 0)
                return;

        source->observed = (struct timeline){ all->versions + n_functions, .n_versions = n_stubs };
        memcpy(source->observed.versions, stubs, n_stubs * sizeof(*stubs));
        /* Then nothing but stubs was lost either. */
        if (n_functions == 0)
                source->reported.n_gaps = 0;
}

uint32_t *source_rank_versions(const struct source *source)
{
        const struct timeline *all = &source->history->timeline;
        uint32_t *ranks = xcalloc(all->n_versions, sizeof(*ranks));
        size_t split = all->n_versions - source->observed.n_versions;

        for (size_t function = 0, stub = split, rank = 0; rank < all->n_versions; rank++) {
                const struct version *a = &all->versions[function], *b = &all->versions[stub];
                bool is_stub =
                        function == split ||
                        (stub < all->n_versions &&
                         (compare_u64(b->begin, a->begin) ?: compare_u64(b->end, a->end)) < 0);

                ranks[is_stub ? stub++ : function++] = (uint32_t)rank;
        }
        return ranks;
}

void source_index(struct source *source)
{
        const struct history *history = source->history;
        const struct timeline *timeline = &history->timeline;

        separate_stubs(source);
        for (size_t i = 0; i < timeline->n_versions; i++) {
                uint64_t address = code_address(history, timeline->versions[i].address);

                xrangemap_cover(&source->span, address,
                                sum_u64(address, timeline->versions[i].size));
        }
        exit_unless_allocated(symbols_init_part(&source->symbols, history, &source->reported) ==
                                      0 &&
                              symbols_init_part(&source->stubs, history, &source->observed) == 0);
}
