/* SPDX-License-Identifier: MIT */
#include "ctl/report/html-versions.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/text.h"
#include "ctl/query/method.h"
#include "ctl/runtimes/runtimes.h"

/* Of versions without samples. */
#define VERSIONS_MAX 50000
#define VERSIONS_OF_METHOD_MAX 100

#define CHANGES_MAX 100000

struct moment {
        uint32_t pid, style;
        int64_t tick; /* -1 for all before the first sample */
};

/* What happened to code, summed up by moment. */
struct changes {
        struct intern moments;
        struct change {
                uint64_t compiles;
                int64_t bytes;
        } * all;
        size_t count;
};

struct job {
        struct page_model *model;
        const struct profile *profile;

        size_t n_methods; /* that stacks have; later ones are only looked up */
        struct buffer rows;
        size_t n_rows, n_unsampled;
        uint32_t *unsampled, *left_out; /* by method */
        struct rangemap sampled;        /* covers the keys of those versions */

        struct changes changes;
        int64_t step; /* the ticks of a moment */
};

static void changes_deinit(struct changes *changes)
{
        intern_deinit(&changes->moments);
        free(changes->all);
}

static void job_deinit(struct job *job)
{
        buffer_deinit(&job->rows);
        free(job->unsampled);
        free(job->left_out);
        rangemap_deinit(&job->sampled);
        changes_deinit(&job->changes);
}

static void add_change(struct job *job, struct moment moment, struct change change)
{
        struct changes *changes = &job->changes;

        if (moment.tick > 0)
                moment.tick -= moment.tick % job->step;

        uint32_t number = INTERN(&changes->moments, moment);
        if (number == changes->count)
                XAPPEND(changes->all, changes->count, (struct change){ 0 });
        changes->all[number].compiles += change.compiles;
        changes->all[number].bytes += change.bytes;
}

static void coarsen_changes(struct job *job)
{
        CLEANUP(changes_deinit) struct changes fine = job->changes;

        job->changes = (struct changes){ 0 };
        job->step *= 2;
        for (size_t i = 0; i < fine.count; i++)
                add_change(job, ((const struct moment *)fine.moments.keys.data)[i], fine.all[i]);
}

static void note_change(struct job *job, struct moment moment, uint64_t time, struct change change)
{
        const struct profile *profile = job->profile;

        if (time > profile->last)
                return;
        moment.tick =
                time < profile->first ? -1 : (int64_t)((time - profile->first) / job->model->tick);
        if (moment.tick < 0)
                change.compiles = 0;
        add_change(job, moment, change);
        if (job->changes.count > CHANGES_MAX &&
            (uint64_t)job->step < page_model_ticks(job->model, profile))
                coarsen_changes(job);
}

static void pack_time(struct job *job, uint64_t time)
{
        pack_signed(&job->rows, (int64_t)(time - job->profile->first) / (int64_t)NS_PER_US);
}

struct version_row {
        uint32_t method, code, style, compile_id;
        const struct profile_source *source;
        const struct version *version;
        uint64_t end;
};

static void pack_row(struct job *job, const struct version_row *row)
{
        const struct version *version = row->version;
        struct buffer *rows = &job->rows;
        bool ended = row->end <= job->profile->last;

        append_uleb(rows, row->method);
        append_uleb(rows, row->code);
        append_uleb(rows, row->source->pid);
        append_uleb(rows, row->style);
        pack_text(rows, version->origin == ORIGIN_LOADED ? "" : version_origin_name(version) ?: "");
        pack_text(rows, TEXT_PRINT(24, "0x%" PRIx64, version->address));
        append_uleb(rows, version->size);
        pack_time(job, version->begin);
        append_uleb(rows, ended);
        if (ended)
                pack_time(job, row->end);
        append_uleb(rows, row->compile_id);
        job->n_rows++;
}

static uint64_t key_of(size_t source, size_t version)
{
        return (uint64_t)source << 32 | version;
}

static int add_sampled(struct job *job, uint32_t number, const struct page_site *site)
{
        const struct page_model *model = job->model;
        const struct profile_code *code = profile_code(job->profile, number);
        const struct profile_source *source = &job->profile->sources[code->source];
        const struct version *version = &source->history->timeline.versions[code->version];
        uint32_t outermost = interned_numbers(&model->frame_lists, site->frames).at[0];
        const struct page_frame *frame = &PAGE_TABLE(model, frames, page_frame)[outermost];
        uint64_t key = key_of(code->source, code->version);
        struct method_facts facts;

        int r = method_read(&(struct method){ version, version }, source->history, &facts);
        if (r < 0)
                return r;
        xrangemap_cover(&job->sampled, key, key + 1);
        pack_row(job,
                 &(struct version_row){ frame->method, number + 1, frame->style,
                                        facts.hotspot.compile_id, source, version, version->end });
        return 0;
}

static int add_all_sampled(struct job *job)
{
        const struct page_site *sites = PAGE_TABLE(job->model, sites, page_site);
        CLEANUP(freep) bool *done = xcalloc(job->profile->codes.count, sizeof(*done));
        int r = 0;

        for (size_t i = 0; r == 0 && i < job->model->sites.count; i++)
                if (sites[i].code > 0 && !done[sites[i].code - 1]) {
                        done[sites[i].code - 1] = true;
                        r = add_sampled(job, sites[i].code - 1, &sites[i]);
                }
        return r;
}

static void add_unsampled(struct job *job, struct version_row *row, struct bytes name)
{
        CLEANUP(freep) char *plain = runtimes_method_name(name);

        row->method = page_model_method(job->model, plain, "");
        if (row->method >= job->n_methods)
                return;
        if (job->n_unsampled == VERSIONS_MAX ||
            job->unsampled[row->method] == VERSIONS_OF_METHOD_MAX) {
                job->left_out[row->method]++;
                return;
        }
        job->n_unsampled++;
        job->unsampled[row->method]++;
        pack_row(job, row);
}

static int add_compilation(struct job *job, size_t number, const struct method *method)
{
        const struct profile_source *source = &job->profile->sources[number];
        const struct version *first = method->first;
        uint64_t key = key_of(number, (size_t)(first - source->history->timeline.versions));
        struct method_facts facts;

        int r = method_read(method, source->history, &facts);
        if (r < 0)
                return r;

        CLEANUP(freep) char *tier = allocated(text_escape(facts.statistics.opt_level));
        bool interpreted = runtimes_find_mark(facts.function.name).interpreted;
        struct version_row row = {
                .style = interpreted ? page_model_style(job->model, FRAME_INTERPRETED, "")
                                     : page_model_style(job->model, FRAME_COMPILED, tier),
                .compile_id = facts.hotspot.compile_id,
                .source = source,
                .version = first,
                .end = method->last->end,
        };
        struct moment moment = { .pid = source->pid, .style = row.style };

        note_change(job, moment, first->begin,
                    (struct change){ first->origin == ORIGIN_LOADED, first->size });
        note_change(job, moment, row.end, (struct change){ 0, -(int64_t)first->size });
        if (!rangemap_first_in(&job->sampled, key, key + 1))
                add_unsampled(job, &row, facts.function.name);
        return 0;
}

static int add_source(struct job *job, size_t number)
{
        CLEANUP(method_list_deinit) struct method_list list = { 0 };

        int r = method_list_init(&list, job->profile->sources[number].history);
        for (size_t i = 0; r == 0 && i < list.n_methods; i++)
                r = add_compilation(job, number, &list.methods[i]);
        return r;
}

static void pack_changes(struct buffer *part, const struct changes *changes)
{
        const struct moment *moments = (const struct moment *)changes->moments.keys.data;

        append_uleb(part, changes->count);
        for (size_t i = 0; i < changes->count; i++) {
                append_uleb(part, moments[i].pid);
                pack_signed(part, moments[i].tick);
                append_uleb(part, moments[i].style);
                append_uleb(part, changes->all[i].compiles);
                pack_signed(part, changes->all[i].bytes);
        }
}

int pack_versions(struct section *section, struct page_model *model)
{
        size_t n_methods = model->methods.count;
        CLEANUP(job_deinit)
        struct job job = {
                .model = model,
                .profile = model->recordings[0].profile,
                .n_methods = n_methods,
                .unsampled = xcalloc(n_methods, sizeof(*job.unsampled)),
                .left_out = xcalloc(n_methods, sizeof(*job.left_out)),
                .step = 1,
        };

        int r = add_all_sampled(&job);
        for (size_t i = 0; r == 0 && i < job.profile->n_sources; i++)
                r = add_source(&job, i);
        exit_unless_allocated(!job.rows.failed);

        append_uleb(&section->part, job.n_rows);
        buffer_append(&section->part, job.rows.data, job.rows.size);
        append_uleb(&section->part, n_methods);
        for (size_t i = 0; i < n_methods; i++)
                append_uleb(&section->part, job.left_out[i]);
        section_flush(section);
        pack_changes(&section->part, &job.changes);
        section_flush(section);
        return r;
}
