/* SPDX-License-Identifier: MIT */
#include "ctl/report/html-profile.h"

#include "base/alloc.h"
#include "ctl/report/html-versions.h"
#include "ctl/report/palette.h"

static void pack_recordings(struct buffer *part, const struct page_model *model)
{
        append_uleb(part, model->tick);
        append_uleb(part, model->n_recordings);
        for (size_t i = 0; i < model->n_recordings; i++) {
                const struct profile *profile = model->recordings[i].profile;

                pack_text(part, profile_string(profile, profile->path));
                pack_text(part, profile_string(profile, profile->event));
                append_uleb(part, profile->counts_time);
                append_uleb(part, profile->date / NS_PER_MS);
                append_uleb(part, page_model_ticks(model, profile));
                append_uleb(part, profile->last - profile->first);
                append_uleb(part, profile->n_samples);
                append_uleb(part, model->recordings[i].n_kept);
                append_uleb(part, profile->total_period);
        }
}

static void pack_threads(struct buffer *part, const struct page_model *model)
{
        append_uleb(part, model->threads.count);
        for (size_t i = 0; i < model->threads.count; i++) {
                const struct page_thread *it = &PAGE_TABLE(model, threads, page_thread)[i];
                const struct profile *profile = model->recordings[it->recording].profile;
                const struct profile_thread *thread = &profile->threads[it->thread];

                append_uleb(part, it->recording);
                append_uleb(part, thread->pid);
                append_uleb(part, thread->tid);
                pack_text(part, profile_string(profile, thread->name));
                pack_text(part, profile_string(profile, thread->process_name));
        }
}

static void pack_names(struct buffer *part, const struct page_model *model)
{
        const struct page_method *methods = PAGE_TABLE(model, methods, page_method);

        append_uleb(part, model->methods.count);
        for (size_t i = 0; i < model->methods.count; i++) {
                pack_text(part, interned_string(&model->strings, methods[i].name));
                pack_text(part, interned_string(&model->strings, methods[i].module));
        }

        append_uleb(part, model->files.count);
        for (uint32_t i = 0; i < model->files.count; i++)
                pack_text(part, interned_string(&model->files, i));
}

static void pack_styles(struct buffer *part, const struct page_model *model)
{
        const struct page_style *styles = PAGE_TABLE(model, styles, page_style);

        append_uleb(part, model->styles.count);
        for (size_t i = 0; i < model->styles.count; i++) {
                const char *tier = interned_string(&model->strings, styles[i].tier);

                pack_text(part, *tier ? tier : frame_kind_name(styles[i].kind));
                pack_text(part, frame_kind_name(styles[i].kind));
                append_uleb(part, palette_kind(styles[i].kind));
        }

        /* The page knows which tier has the most samples. */
        for (size_t i = 0; i < model->styles.count; i++)
                append_uleb(part, palette_tier(i));
}

static void pack_sites(struct section *section, const struct page_model *model)
{
        const struct page_frame *frames = PAGE_TABLE(model, frames, page_frame);
        const struct page_site *sites = PAGE_TABLE(model, sites, page_site);

        append_uleb(&section->part, model->frames.count);
        SECTION_COLUMN(section, frames, model->frames.count, method);
        SECTION_COLUMN(section, frames, model->frames.count, style);
        SECTION_COLUMN(section, frames, model->frames.count, file);
        SECTION_COLUMN(section, frames, model->frames.count, line);

        append_uleb(&section->part, model->sites.count);
        SECTION_COLUMN(section, sites, model->sites.count, code);
        SECTION_COLUMN(section, sites, model->sites.count, offset);
        for (size_t i = 0; i < model->sites.count; i++)
                append_uleb(&section->part,
                            interned_numbers(&model->frame_lists, sites[i].frames).count);
        section_flush(section);
        for (size_t i = 0; i < model->sites.count; i++) {
                struct numbers list = interned_numbers(&model->frame_lists, sites[i].frames);

                for (size_t j = 0; j < list.count; j++)
                        append_uleb(&section->part, list.at[j]);
        }
        section_flush(section);
}

/* A new array, with each node's place in preorder. */
static uint32_t *find_places(const struct page_model *model)
{
        const struct page_node *nodes = PAGE_TABLE(model, nodes, page_node);
        CLEANUP(freep) uint32_t *descendants = xcalloc(model->nodes.count, sizeof(*descendants));
        uint32_t *places = xcalloc(model->nodes.count, sizeof(*places));

        /* First the distance from the parent, which the siblings before it make. */
        for (size_t i = model->nodes.count; i-- > 1;) {
                places[i] = descendants[nodes[i].parent] + 1;
                descendants[nodes[i].parent] += descendants[i] + 1;
        }
        for (size_t i = 1; i < model->nodes.count; i++)
                places[i] += places[nodes[i].parent];
        return places;
}

/*
 * A call leads to few places. So a site is given in full only when it first follows its parent's,
 * and from then on by its rank among those that did.
 */
static void pack_nodes(struct section *section, const struct page_model *model,
                       const uint32_t *places)
{
        const struct page_node *nodes = PAGE_TABLE(model, nodes, page_node);
        size_t count = model->nodes.count;
        CLEANUP(freep) struct {
                uint32_t children, caller, site;
        } *ordered = xcalloc(count, sizeof(*ordered));
        CLEANUP(intern_deinit) struct intern calls = { 0 };
        CLEANUP(freep) uint32_t *ranks = xcalloc(count, sizeof(*ranks));
        CLEANUP(freep) uint32_t *n_callees = xcalloc(model->sites.count, sizeof(*n_callees));

        for (size_t i = 1; i < count; i++) {
                ordered[places[nodes[i].parent]].children++;
                ordered[places[i]].caller = nodes[nodes[i].parent].site;
                ordered[places[i]].site = nodes[i].site;
        }
        append_uleb(&section->part, count);
        SECTION_COLUMN(section, ordered, count, children);

        for (size_t i = 1; i < count; i++) {
                uint32_t call[] = { ordered[i].caller, ordered[i].site };
                uint32_t *rank = &ranks[intern(&calls, call, sizeof(call))];

                append_uleb(&section->part, *rank);
                if (*rank == 0) {
                        append_uleb(&section->part, ordered[i].site);
                        *rank = ++n_callees[ordered[i].caller];
                }
        }
        section_flush(section);
}

static int compare_samples(const void *left, const void *right)
{
        const struct page_sample *a = left, *b = right;

        return compare_u64(a->node, b->node)
                       ?: compare_u64(a->thread, b->thread) ?: compare_u64(a->tick, b->tick);
}

/* In order, so that a node, and a tick in one node and thread, can be told from the one before. */
static void pack_samples(struct section *section, struct page_model *model, const uint32_t *places)
{
        struct page_sample *samples = model->samples;
        size_t count = model->n_samples;

        for (size_t i = 0; i < count; i++)
                samples[i].node = places[samples[i].node];
        ARRAY_SORT(samples, count, compare_samples);
        for (size_t i = count; i-- > 1;) {
                samples[i].node -= samples[i - 1].node;
                if (samples[i].node == 0 && samples[i].thread == samples[i - 1].thread)
                        samples[i].tick -= samples[i - 1].tick;
        }

        append_uleb(&section->part, count);
        SECTION_COLUMN(section, samples, count, node);
        SECTION_COLUMN(section, samples, count, thread);
        SECTION_COLUMN(section, samples, count, tick);
}

int pack_profile(struct section *section, struct page_model *model)
{
        CLEANUP(freep) uint32_t *places = find_places(model);

        pack_recordings(&section->part, model);
        pack_threads(&section->part, model);
        pack_names(&section->part, model);
        section_flush(section);
        pack_sites(section, model);
        pack_nodes(section, model, places);
        pack_samples(section, model, places);

        /* This may add styles. */
        int r = pack_versions(section, model);
        pack_styles(&section->part, model);
        section_flush(section);
        return r;
}
