/* SPDX-License-Identifier: MIT */
#include "ctl/report/html-listings.h"

#include "base/alloc.h"
#include "disasm/rows.h"

/* In bytes of code. */
#define WHOLE_MAX (128 * KIB)
#define CONTEXT 40

/* Of one listing, before it is compressed. */
#define LISTING_MAX MIB

enum {
        ROW_LABEL = 1 << 0,
        ROW_LOOP = 1 << 1,
        ROW_SOURCE = 1 << 2,
        ROW_SKIP = 1 << 3, /* it stands for instructions that were left out */
};

struct heat {
        uint32_t code;
        uint64_t self, total;
        struct rangemap near; /* covers the offsets around its sites */
};

static int compare_heat(const void *left, const void *right)
{
        const struct heat *a = left, *b = right;

        return compare_u64(b->self, a->self)
                       ?: compare_u64(b->total, a->total) ?: compare_u64(a->code, b->code);
}

/* A new array of all the profile's codes, the hottest first. */
static struct heat *find_heat(const struct page_model *model)
{
        const struct profile *profile = model->recordings[0].profile;
        const struct page_site *sites = PAGE_TABLE(model, sites, page_site);
        CLEANUP(freep) uint64_t *counts = profile_count_stacks(profile);
        struct heat *heat = xcalloc(profile->codes.count, sizeof(*heat));

        for (uint32_t stack = 0; stack < profile->stacks.count; stack++) {
                struct numbers locations = profile_stack(profile, stack);

                for (size_t i = 0; counts[stack] > 0 && i < locations.count; i++) {
                        const struct profile_location *it =
                                profile_location(profile, locations.at[i]);

                        if (it->code != PROFILE_NONE) {
                                heat[it->code].self += it->is_caller ? 0 : counts[stack];
                                heat[it->code].total += counts[stack];
                        }
                }
        }
        for (size_t i = 0; i < model->sites.count; i++)
                if (sites[i].code > 0) {
                        struct heat *it = &heat[sites[i].code - 1];

                        it->code = sites[i].code;
                        xrangemap_cover(&it->near, excess_u64(sites[i].offset, CONTEXT),
                                        (uint64_t)sites[i].offset + CONTEXT);
                }
        qsort(heat, profile->codes.count, sizeof(*heat), compare_heat);
        return heat;
}

static void pack_row(struct buffer *out, const struct rows *rows, const struct row *row,
                     bool starts_source)
{
        const struct inlines *inlines = &rows->inlines;

        append_uleb(out, (row->starts_block ? ROW_LABEL : 0) | (row->loop ? ROW_LOOP : 0) |
                                 (starts_source ? ROW_SOURCE : 0));
        if (row->starts_block)
                append_uleb(out, row->block);
        if (row->loop)
                append_uleb(out, row->loop->size);
        if (starts_source) {
                pack_unsafe(out, bytes_of_string(row->source ? row->source->file : ""));
                append_uleb(out, row->source ? row->source->line : 0);
                pack_unsafe(
                        out,
                        bytes_of_string(row->call ? inlines->strings[inlines->calls[row->call].name]
                                                  : ""));
        }
        pack_text(out, row->formatted.text);
        append_uleb(out, row->bytes.size);
}

struct skip {
        size_t instructions, bytes;
};

static void end_skip(struct buffer *out, struct skip *skip)
{
        if (skip->instructions == 0)
                return;
        append_uleb(out, ROW_SKIP);
        append_uleb(out, skip->instructions);
        pack_text(out, "");
        append_uleb(out, skip->bytes);
        *skip = (struct skip){ 0 };
}

/* `near` is NULL for all rows. */
static void pack_rows(struct buffer *out, const struct listing *listing,
                      const struct symbols *symbols, const struct rangemap *near)
{
        CLEANUP(rows_deinit) struct rows rows = rows_make(listing, symbols, TIME_OF_VERSION, false);
        struct skip skip = { 0 };

        for (struct row row; rows_next(&rows, &row);) {
                uint64_t offset = row.instruction->offset;
                bool starts_source = row.starts_source || skip.instructions > 0;

                if (out->size > LISTING_MAX ||
                    (near && !rangemap_first_in(near, offset, offset + row.bytes.size))) {
                        skip.instructions++;
                        skip.bytes += row.bytes.size;
                        continue;
                }
                end_skip(out, &skip);
                pack_row(out, &rows, &row, starts_source);
        }
        end_skip(out, &skip);
}

/* `symbols` is by source, and is filled as needed. */
static void pack_listing(struct section *section, const struct profile *profile,
                         struct symbols *symbols, const struct heat *heat, bool whole)
{
        const struct profile_code *code = profile_code(profile, heat->code - 1);
        const struct history *history = profile->sources[code->source].history;
        const struct version *version = &history->timeline.versions[code->version];
        CLEANUP(listing_deinit) struct listing listing = { 0 };
        CLEANUP(buffer_deinit) struct buffer out = { 0 };

        if (version->bytecode)
                return;
        if (!symbols[code->source].history)
                exit_unless_allocated(symbols_init(&symbols[code->source], history) == 0);

        int r = listing_init(&listing, history, version, false);
        pack_text(&out, r < 0 ? listing_strerror(r) : "");
        if (r >= 0)
                pack_rows(&out, &listing, &symbols[code->source],
                          whole && version->size <= WHOLE_MAX ? NULL : &heat->near);
        exit_unless_allocated(!out.failed);

        append_uleb(&section->part, heat->code);
        pack_bytes(&section->part, buffer_bytes(&out));
        section_flush(section);
}

void pack_listings(struct section *section, const struct page_model *model, size_t room)
{
        const struct profile *profile = model->recordings[0].profile;
        CLEANUP(freep) struct symbols *symbols = xcalloc(profile->n_sources, sizeof(*symbols));
        CLEANUP(freep) struct heat *heat = find_heat(model);
        size_t start = section->packed.size;

        for (size_t i = 0; i < profile->codes.count; i++) {
                size_t used = section->packed.size - start;

                if (heat[i].code > 0 && used < room)
                        pack_listing(section, profile, symbols, &heat[i], used < room / 3);
                rangemap_deinit(&heat[i].near);
        }
        append_uleb(&section->part, 0);
        for (size_t i = 0; i < profile->n_sources; i++)
                symbols_deinit(&symbols[i]);
}
