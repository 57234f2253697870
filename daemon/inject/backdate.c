/* SPDX-License-Identifier: MIT */
#include "inject/backdate.h"

#include "base/alloc.h"
#include "store/versions.h"

#define NO_KEY (UINT64_MAX - 1)

/* At one instant, in this order. */
enum use_kind {
        USE_BIRTH,
        USE_MAPPING,
        USE_GAP,
        USE_VERSION,
};

/* Something takes addresses. */
struct use {
        uint64_t time;
        enum use_kind kind;
        uint64_t subject; /* the position of a birth or a mapping, or a key as of a hit */
};

struct sweep {
        const struct process *process;
        struct hits *hits;
        uint64_t **begins; /* by source and version: from when its own process shows it, or 0 */
        struct use *uses;
        size_t n_uses;

        struct rangemap files; /* that are mapped by now */

        /* Until the ranges' times, by the versions whose keys are the values. */
        struct rangemap taken;
        struct rangemap *stubs; /* by image, as they hold back no other source's code */

        struct rangemap shared; /* the keys of versions that ever share an address */
};

/* Of a version's addresses. */
struct past {
        uint64_t key;
        const struct image *image;
        const struct version *version;
        uint64_t start, end;

        uint64_t free_since;
        uint64_t function_end, stub_end; /* the latest of each, or 0 */
};

static void sweep_reset(struct sweep *sweep)
{
        rangemap_deinit(&sweep->files);
        rangemap_deinit(&sweep->taken);
        for (size_t i = 0; i < sweep->process->n_images; i++)
                rangemap_deinit(&sweep->stubs[i]);
}

static void share(struct sweep *sweep, uint64_t earlier, uint64_t later)
{
        xrangemap_cover(&sweep->shared, earlier, earlier + 1);
        xrangemap_cover(&sweep->shared, later, later + 1);
}

/* For what is no version. */
static void take(struct sweep *sweep, uint64_t start, uint64_t end, uint64_t until)
{
        for (const struct range *it = rangemap_first_in(&sweep->taken, start, end); it;
             it = rangemap_first_in(&sweep->taken, it->end, end))
                share(sweep, it->value, NO_KEY);
        xrangemap_assign(&sweep->taken, (struct range){ start, end, until, NO_KEY });
}

static void add_use(struct sweep *sweep, uint64_t time, enum use_kind kind, uint64_t subject)
{
        XAPPEND(sweep->uses, sweep->n_uses, (struct use){ time, kind, subject });
}

static void add_image(struct sweep *sweep, uint64_t number)
{
        const struct image *image = &sweep->process->images[number];
        const struct timeline *timeline = &image->source->history->timeline;

        for (size_t i = 0; i < image->source->reported.n_gaps; i++)
                if (!image->frozen || gap_is_live(&timeline->gaps[i], image->frozen))
                        add_use(sweep, max_u64(timeline->gaps[i].begin, image->from), USE_GAP,
                                number << 32 | i);
        for (size_t i = 0; i < timeline->n_versions; i++)
                if (!image->frozen || version_is_live(&timeline->versions[i], image->frozen))
                        add_use(sweep, max_u64(timeline->versions[i].begin, image->from),
                                USE_VERSION, number << 32 | i);
}

static void on_birth(struct sweep *sweep, const struct birth *birth)
{
        sweep_reset(sweep);
        birth_list_files(birth, &sweep->files);
}

/* No record tells of an unmapping, so a file is there until other memory is. */
static void on_mapping(struct sweep *sweep, const struct recorded_mapping *mapping)
{
        uint64_t start = mapping->start, end = mapping->end;

        if (mapping->backing != 0) {
                xrangemap_assign(&sweep->files, (struct range){ .start = start, .end = end });
                return;
        }
        for (const struct range *file; (file = rangemap_first_in(&sweep->files, start, end));) {
                take(sweep, max_u64(start, file->start), min_u64(end, file->end),
                     mapping->time + 1);
                exit_unless_allocated(rangemap_cut(&sweep->files, *file, start, end) == 0);
        }
}

static void on_gap(struct sweep *sweep, const struct image *image, const struct gap *gap)
{
        take(sweep, gap->address, sum_u64(gap->address, gap->size),
             image->frozen ? image->until : min_u64(gap->end, image->until));
}

/* `since` is after all of `timeline.former`. A process that is attached to had a past. */
static uint64_t known_since(const struct image *image)
{
        const struct source *source = image->source;

        return max_u64(max_u64(image->from, source->since),
                       excess_u64(source->begin, LATENESS_MAX));
}

/* Whether a stub is what a function looked like before its report, or before it was written. */
static bool foreshadows(const struct history *history, const struct version *stub,
                        const struct version *version)
{
        uint64_t start = max_u64(stub->address, version->address);
        uint64_t end = min_u64(stub->address + stub->size, version->address + version->size);
        struct function seen, reported;

        if (start >= end || history_read(history, stub, &seen) < 0 ||
            history_read(history, version, &reported) < 0 || seen.code.size < stub->size ||
            reported.code.size < version->size)
                return false;
        for (uint64_t at = start; at < end; at++) {
                uint8_t byte = seen.code.data[at - stub->address];

                if (byte != 0 && byte != reported.code.data[at - version->address])
                        return false;
        }
        return true;
}

/* Looks at what had a version's addresses before it. */
static void look_back(struct sweep *sweep, const struct rangemap *taken, struct past *past)
{
        const struct history *history = past->image->source->history;
        bool of_stubs = taken != &sweep->taken;

        for (const struct range *it = rangemap_first_in(taken, past->start, past->end); it;
             it = rangemap_first_in(taken, it->end, past->end)) {
                const struct range *hit = rangemap_at(&sweep->hits->versions, it->value);
                uint64_t until = it->time;

                if (of_stubs && !past->version->observed && hit &&
                    foreshadows(history, &history->timeline.versions[(uint32_t)it->value],
                                past->version))
                        until = hit->time;
                else
                        share(sweep, it->value, past->key);
                past->free_since = max_u64(past->free_since, until);
                if (it->value != NO_KEY && !of_stubs)
                        past->function_end = max_u64(past->function_end, it->time);
                else if (of_stubs && past->version->observed)
                        past->stub_end = max_u64(past->stub_end, it->time);
        }
}

/* What a function looks at gives way to it, so all together take n log n. Stubs are small. */
static void on_version(struct sweep *sweep, const struct use *use, const struct image *image,
                       const struct version *version)
{
        const struct range *hit = rangemap_at(&sweep->hits->versions, use->subject);
        struct rangemap *stubs = &sweep->stubs[use->subject >> 32];
        uint64_t start = code_address(image->source->history, version->address);
        uint64_t end = sum_u64(start, version->size);
        struct past past = { use->subject, image, version, start, .end = end };

        look_back(sweep, &sweep->taken, &past);
        look_back(sweep, stubs, &past);

        struct range range = { start, end, hit ? hit->value : version->end, use->subject };
        xrangemap_assign(stubs, range);
        if (!version->observed) {
                rangemap_remove_all_in(stubs, start, end);
                xrangemap_assign(&sweep->taken, range);
        }
        if (!hit || image->frozen)
                return;

        /* A stub beneath another source's function replaces nothing of it. */
        bool of_stub = version->observed &&
                       (past.stub_end > past.function_end || past.function_end > use->time);
        uint64_t replaced = of_stub ? past.stub_end : past.function_end;
        if (replaced != 0 && version->origin != ORIGIN_INHERITED)
                XAPPEND(sweep->hits->reuses, sweep->hits->n_reuses,
                        (struct reuse){ image, version, excess_u64(use->time, replaced), of_stub });

        /* Code within a file has replaced the file's own, which may have run until then. */
        if (rangemap_first_in(&sweep->files, start, end))
                past.free_since = use->time;

        struct range shown = *hit;
        shown.time = max_u64(min_u64(past.free_since, use->time), known_since(image));
        xrangemap_insert(&sweep->hits->versions, &shown);
        sweep->begins[image->source->number][(uint32_t)use->subject] = shown.time;
}

static void on_use(struct sweep *sweep, const struct use *use)
{
        if (use->kind == USE_BIRTH) {
                on_birth(sweep, &sweep->process->births[use->subject]);
        } else if (use->kind == USE_MAPPING) {
                on_mapping(sweep, &sweep->hits->mappings[use->subject]);
        } else {
                const struct image *image = &sweep->process->images[use->subject >> 32];
                const struct timeline *timeline = &image->source->history->timeline;

                if (use->time >= image->until)
                        return;
                if (use->kind == USE_GAP)
                        on_gap(sweep, image, &timeline->gaps[(uint32_t)use->subject]);
                else
                        on_version(sweep, use, image, &timeline->versions[(uint32_t)use->subject]);
        }
}

static int compare_uses(const void *left, const void *right)
{
        const struct use *a = left, *b = right;

        return compare_u64(a->time, b->time) ?: compare_u64(a->kind, b->kind)
               ?: compare_u64(a->subject, b->subject);
}

static void keep_unshared(struct sweep *sweep)
{
        for (struct hit hit = { 0 }; hits_next(sweep->hits, sweep->process, hit.key, &hit);
             hit.key++) {
                bool shown = hit.begin < hit.end && !rangemap_at(&sweep->shared, hit.key);

                xrangemap_insert(
                        &sweep->hits->versions,
                        &(struct range){ hit.key, hit.key + 1, hit.begin, shown ? TIME_NEVER : 0 });
        }
}

static void sweep_process(const struct process *process, struct hits *hits, uint64_t **begins,
                          bool timeless)
{
        CLEANUP(freep) struct rangemap *stubs = xcalloc(process->n_images, sizeof(*stubs));
        CLEANUP(sweep_reset) struct sweep sweep = { process, hits, begins, .stubs = stubs };

        for (size_t i = 0; i < process->n_births; i++)
                add_use(&sweep, process->births[i].time, USE_BIRTH, i);
        for (size_t i = 0; i < hits->n_mappings; i++)
                add_use(&sweep, hits->mappings[i].time, USE_MAPPING, i);
        for (size_t i = 0; i < process->n_images; i++)
                add_image(&sweep, i);

        ARRAY_SORT(sweep.uses, sweep.n_uses, compare_uses);
        for (size_t i = 0; i < sweep.n_uses; i++)
                on_use(&sweep, &sweep.uses[i]);
        if (timeless)
                keep_unshared(&sweep);
        rangemap_deinit(&sweep.shared);
        free(sweep.uses);
}

/* At a fork perf copies the parent's mappings, with those of code that the child never gets. */
static void hide_future(const struct process *process, struct hits *hits, const struct image *image,
                        const uint64_t *begins)
{
        const struct timeline *timeline = &image->source->history->timeline;

        for (size_t i = 0; i < timeline->n_versions; i++)
                if (begins[i] != 0 && begins[i] <= image->frozen &&
                    timeline->versions[i].begin > image->frozen)
                        hits_add(hits, process, image, &timeline->versions[i], TIME_NEVER);
}

void backdate(struct hits *hits, const struct symbolizer *symbolizer, bool timeless)
{
        const struct processes *processes = &symbolizer->processes;
        const struct sources *sources = &symbolizer->sources;
        CLEANUP(freep) uint64_t **begins = xcalloc(sources->n_all, sizeof(*begins));

        for (size_t i = 0; i < sources->n_all; i++)
                begins[i] =
                        xcalloc(sources->all[i]->history->timeline.n_versions, sizeof(**begins));
        for (struct process *process = NULL; (process = processes_next(processes, process));)
                if (process->n_images > 0)
                        sweep_process(process, &hits[process->number], begins, timeless);
        for (struct process *process = NULL; (process = processes_next(processes, process));)
                for (size_t i = 0; i < process->n_images; i++)
                        if (process->images[i].frozen)
                                hide_future(process, &hits[process->number], &process->images[i],
                                            begins[process->images[i].source->number]);
        for (size_t i = 0; i < sources->n_all; i++)
                free(begins[i]);
}
