/* SPDX-License-Identifier: MIT */
/*
 * What the page holds of a profile and its base: one tree of their stacks, and samples that point
 * into it. Where all would be too much, it has a random part of the samples, each with its whole
 * stack. Unlike the pruning of rare stacks, that biases no share in any view or selection.
 */
#pragma once

#include "ctl/report/report.h"

struct page_method {
        uint32_t name, module; /* among `strings` */
};

/* What a colour stands for. */
struct page_style {
        uint32_t kind, tier;
};

struct page_frame {
        uint32_t method, style, file, line;
};

/* A location, but for what the page does not show. Site 0 is the root's, and has no frames. */
struct page_site {
        uint32_t frames; /* a list, from the outermost */
        uint32_t code;   /* the profile's plus 1; 0 for none, and in the base */
        uint32_t offset;
};

/* Node 0 is the root. Each comes after its parent. */
struct page_node {
        uint32_t parent, site;
};

struct page_thread {
        uint32_t recording, thread;
};

struct page_sample {
        uint32_t node, thread, tick;
};

struct page_recording {
        const struct profile *profile;
        size_t n_kept;
};

struct page_model {
        struct page_recording recordings[2];
        size_t n_recordings;
        uint64_t tick; /* the page's unit of time, in nanoseconds */

        /* File 0 is "". */
        struct intern strings, files, methods, styles, frames, frame_lists, sites, nodes, threads;
        struct page_sample *samples;
        size_t n_samples;
};

#define PAGE_TABLE(model, table, type) ((const struct type *)(model)->table.keys.data)

/* Takes at most `limit` samples of each recording, and fewer if their tree grows too large. */
void page_model_init(struct page_model *model, const struct report *report, size_t limit);
void page_model_deinit(struct page_model *model);

/* These add one if need be. */
uint32_t page_model_method(struct page_model *model, const char *name, const char *module);
uint32_t page_model_style(struct page_model *model, enum frame_kind kind, const char *tier);

/* How many ticks have a part of the recording. */
static inline uint64_t page_model_ticks(const struct page_model *model,
                                        const struct profile *profile)
{
        return (profile->last - profile->first) / model->tick + 1;
}
