/* SPDX-License-Identifier: MIT */
#include "ctl/report/html-model.h"

#include "base/alloc.h"
#include "disasm/name.h"

/* The time that a browser takes follows the nodes. */
#define NODES_MAX 2000000
#define TICKS_MAX 10000

/* A client names its tiers as it likes. Any further ones are just "compiled". */
#define STYLES_MAX 40

/* The model's numbers for a profile's stacks and locations; 0 until they are known. */
struct import {
        struct page_model *model;
        const struct profile *profile;
        uint32_t *nodes, *sites;
};

uint32_t page_model_method(struct page_model *model, const char *name, const char *module)
{
        CLEANUP(buffer_deinit) struct buffer text = { 0 };

        name_append(&text, bytes_of_string(name), SIZE_MAX, model->n_recordings > 1);
        buffer_append(&text, "", 1);
        exit_unless_allocated(!text.failed);

        struct page_method method = { .name = intern(&model->strings, text.data, text.size) };
        method.module = intern_string(&model->strings, basename(module));
        return INTERN(&model->methods, method);
}

uint32_t page_model_style(struct page_model *model, enum frame_kind kind, const char *tier)
{
        const struct page_style *styles = PAGE_TABLE(model, styles, page_style);
        struct page_style style = { kind, intern_string(&model->strings, tier) };

        for (uint32_t i = 0; i < model->styles.count; i++)
                if (styles[i].kind == style.kind && styles[i].tier == style.tier)
                        return i;
        if (model->styles.count >= STYLES_MAX)
                style.tier = intern_string(&model->strings, "");
        return INTERN(&model->styles, style);
}

static uint32_t add_frame(const struct import *import, uint32_t number)
{
        const struct profile *profile = import->profile;
        const struct profile_frame *given = profile_frame(profile, number);
        const struct profile_function *function = profile_function(profile, given->function);
        struct page_model *model = import->model;
        struct page_frame frame = { .line = given->line };

        frame.method = page_model_method(model, profile_string(profile, function->method),
                                         profile_string(profile, function->module));
        frame.style =
                page_model_style(model, function->kind, profile_string(profile, function->tier));
        frame.file = intern_string(&model->files, profile_string(profile, given->file));
        return INTERN(&model->frames, frame);
}

static uint32_t add_site(const struct import *import, uint32_t location)
{
        const struct profile_location *given = profile_location(import->profile, location);
        struct numbers frames = profile_frames_at(import->profile, location);
        CLEANUP(freep) uint32_t *list = xcalloc(frames.count, sizeof(*list));
        struct page_model *model = import->model;

        for (size_t i = 0; i < frames.count; i++)
                list[i] = add_frame(import, frames.at[frames.count - 1 - i]);

        struct page_site site = { .frames = intern(&model->frame_lists, list,
                                                   frames.count * sizeof(*list)) };
        if (given->code != PROFILE_NONE && import->profile == model->recordings[0].profile) {
                site.code = given->code + 1;
                site.offset = given->offset;
        }
        return INTERN(&model->sites, site);
}

static uint32_t add_stack(const struct import *import, uint32_t stack)
{
        struct numbers locations = profile_stack(import->profile, stack);
        uint32_t node = 0;

        for (size_t i = locations.count; i-- > 0;) {
                uint32_t *site = &import->sites[locations.at[i]];

                *site = *site ?: add_site(import, locations.at[i]);
                node = INTERN(&import->model->nodes, (struct page_node){ node, *site });
        }
        return node;
}

static void add_samples(struct page_model *model, uint32_t number, size_t limit)
{
        struct page_recording *recording = &model->recordings[number];
        const struct profile *profile = recording->profile;
        CLEANUP(freep) uint32_t *nodes = xcalloc(profile->stacks.count, sizeof(*nodes));
        CLEANUP(freep) uint32_t *sites = xcalloc(profile->locations.count, sizeof(*sites));
        CLEANUP(freep) size_t *order = xcalloc(profile->n_samples, sizeof(*order));
        struct import import = { model, profile, nodes, sites };
        size_t most_nodes = model->nodes.count + NODES_MAX / model->n_recordings, kept = 0;
        unsigned short seed[3] = { 1, 2, 3 };

        for (size_t i = 0; i < profile->n_samples; i++)
                order[i] = i;
        for (; kept < min_u64(profile->n_samples, limit) && model->nodes.count < most_nodes;
             kept++) {
                size_t drawn = kept + (size_t)(erand48(seed) * (double)(profile->n_samples - kept));
                const struct profile_sample *given = &profile->samples[order[drawn]];

                order[drawn] = order[kept];
                nodes[given->stack] = nodes[given->stack] ?: add_stack(&import, given->stack);

                struct page_sample sample = {
                        nodes[given->stack],
                        INTERN(&model->threads, (struct page_thread){ number, given->thread }),
                        (uint32_t)((given->time - profile->first) / model->tick),
                };
                XAPPEND(model->samples, model->n_samples, sample);
        }
        recording->n_kept = kept;
}

void page_model_init(struct page_model *model, const struct report *report, size_t limit)
{
        *model = (struct page_model){
                .recordings = { { .profile = report->profile }, { .profile = report->base } },
                .n_recordings = report->base ? 2 : 1,
                .tick = NS_PER_US,
        };
        intern_string(&model->files, "");
        intern(&model->frame_lists, "", 0);
        INTERN(&model->sites, (struct page_site){ 0 });
        INTERN(&model->nodes, (struct page_node){ 0 });

        for (size_t i = 0; i < model->n_recordings; i++)
                while (page_model_ticks(model, model->recordings[i].profile) > TICKS_MAX)
                        model->tick *= 10;
        for (uint32_t i = 0; i < model->n_recordings; i++)
                add_samples(model, i, limit);
}

void page_model_deinit(struct page_model *model)
{
        struct intern *tables[] = { &model->strings, &model->files,  &model->methods,
                                    &model->styles,  &model->frames, &model->frame_lists,
                                    &model->sites,   &model->nodes,  &model->threads };

        for (size_t i = 0; i < N_ELEMENTS(tables); i++)
                intern_deinit(tables[i]);
        free(model->samples);
        *model = (struct page_model){ 0 };
}
