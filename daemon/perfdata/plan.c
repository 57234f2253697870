/* SPDX-License-Identifier: MIT */
/*
 * To perf, each mapping hides what was under it. So each task's mappings, recorded and ours, are
 * replayed in time order, to keep what perf will show equal to what was there.
 */
#include "base/buffer.h"
#include "perfdata/injection.h"

/* At one instant, in this order. */
enum step_kind {
        STEP_BIRTH,
        STEP_END,
        STEP_MAPPING,
        STEP_BEGIN,
};

struct step {
        uint64_t time;
        enum step_kind kind;
        uint32_t image;
        uint64_t number; /* of the slot, or in the task's mappings */
};

struct replay {
        struct injection *injection;
        struct task *task;
        struct step *steps;
        size_t n_steps;
        struct rangemap shown;  /* our functions, with their slots as times and images as values */
        struct rangemap mapped; /* what the recording has mapped, with the backings as values */
};

static void replay_deinit(struct replay *replay)
{
        free(replay->steps);
        rangemap_deinit(&replay->shown);
        rangemap_deinit(&replay->mapped);
}

static int add_step(struct replay *replay, uint64_t time, enum step_kind kind, size_t image,
                    uint64_t number)
{
        struct step step = { time, kind, (uint32_t)image, number };

        return ARRAY_APPEND(replay->steps, replay->n_steps, step);
}

static int add_image_steps(struct replay *replay, size_t number)
{
        const struct image *image = &replay->task->images[number];
        int r = 0;

        for (const struct range *need = rangemap_next(&image->needed, 0); r == 0 && need;
             need = rangemap_next(&image->needed, need->end)) {
                const struct slot *slot = &image->source->index.slots[need->start];
                uint64_t begin = image->frozen ? image->from : max_u64(need->time, image->from);
                uint64_t end = image->frozen ? image->until : min_u64(slot->end, image->until);

                /* Only a child can have a function that was not added for it: perf copies maps. */
                if (need->time == TIME_NEVER ? !replay->task->parent : begin >= end)
                        continue;
                if (need->time != TIME_NEVER)
                        r = add_step(replay, begin, STEP_BEGIN, number, need->start);
                if (r == 0 && end != TIME_NEVER)
                        r = add_step(replay, max_u64(end, image->from), STEP_END, number,
                                     need->start);
        }
        return r;
}

static int compare_steps(const void *left, const void *right)
{
        const struct step *a = left, *b = right;

        /* An own image comes first in its task, and must win. */
        return compare_u64(a->time, b->time) ?: compare_u64(a->kind, b->kind)
               ?: compare_u64(b->image, a->image) ?: compare_u64(a->number, b->number);
}

static int gather_steps(struct replay *replay)
{
        const struct task *task = replay->task;
        int r = 0;

        for (size_t i = 0; r == 0 && i < task->n_births; i++)
                r = add_step(replay, task->births[i].time, STEP_BIRTH, 0, i);
        for (size_t i = 0; r == 0 && i < task->n_mappings; i++)
                r = add_step(replay, task->mappings[i].time, STEP_MAPPING, 0, i);
        for (size_t i = 0; r == 0 && i < task->n_images; i++)
                r = add_image_steps(replay, i);
        if (replay->steps)
                qsort(replay->steps, replay->n_steps, sizeof(struct step), compare_steps);
        return r;
}

static int add(struct replay *replay, struct addition addition)
{
        struct injection *injection = replay->injection;

        addition.pid = replay->task->counts.pid;
        addition.order = injection->n_additions;
        return ARRAY_APPEND(injection->additions, injection->n_additions, addition);
}

static int add_nameless(struct replay *replay, uint64_t time, uint64_t start, uint64_t end)
{
        return add(replay, (struct addition){ .time = max_u64(time, 1),
                                              .address = start,
                                              .size = end - start });
}

static int place(struct injection *injection, struct source *source, uint64_t number,
                 uint32_t *ret_placement)
{
        const struct range *known = rangemap_first_in(&source->placed, number, number + 1);
        const struct history *history = source->history;
        struct placement placement = { 0 };

        *ret_placement = (uint32_t)(known ? known->value : source->n_placements);
        if (known)
                return 0;

        int r = history_read(history,
                             &history->timeline.versions[source->index.slots[number].version],
                             &placement.function);
        if (r == -EBADMSG)
                return fault_set(injection->fault, r, "%s is damaged", history->path);
        return r ?: ARRAY_APPEND(source->placements, source->n_placements, placement)
                       ?: rangemap_insert(&source->placed,
                                          &(struct range){ number, number + 1, 0, *ret_placement });
}

static int add_function(struct replay *replay, uint64_t time, const struct range *shown)
{
        struct source *source = replay->task->images[shown->value].source;
        struct addition addition = { .time = time,
                                     .address = shown->start,
                                     .size = shown->end - shown->start,
                                     .source = source };

        return place(replay->injection, source, shown->time, &addition.placement)
                       ?: add(replay, addition);
}

static struct range range_of(const struct replay *replay, const struct step *step)
{
        const struct slot *slot =
                &replay->task->images[step->image].source->index.slots[step->number];

        return (struct range){ slot->address, slot->address + slot->size, step->number,
                               step->image };
}

static int on_begin(struct replay *replay, const struct step *step)
{
        struct range range = range_of(replay, step);

        rangemap_remove_all_in(&replay->shown, range.start, range.end);
        return rangemap_insert(&replay->shown, &range) ?: add_function(replay, step->time, &range);
}

static int on_end(struct replay *replay, const struct step *step)
{
        struct range range = range_of(replay, step);
        const struct range *shown = rangemap_first_in(&replay->shown, range.start, range.end);
        const struct range *mapped = rangemap_first_in(&replay->mapped, range.start, range.end);

        /* Something else has taken its place in perf already. */
        if (shown ? shown->time != range.time || shown->value != range.value
                  : mapped && mapped->value != 0)
                return 0;
        if (shown)
                rangemap_remove(&replay->shown, range.start);
        if (step->time >= replay->task->images[step->image].until)
                return 0;
        return add_nameless(replay, step->time, range.start, range.end);
}

/* Adds nameless memory over parts that are neither such already nor under a function of ours. */
static int add_new_parts(struct replay *replay, const struct recorded_mapping *mapping)
{
        int r = 0;

        for (uint64_t start = mapping->start, end; r == 0 && start < mapping->end; start = end) {
                const struct range *old = rangemap_first_in(&replay->mapped, start, mapping->end);
                bool inside = old && old->start <= start;

                end = !old ? mapping->end : inside ? old->end : old->start;
                if (inside && old->value == 0)
                        continue;
                end = min_u64(end, mapping->end);

                const struct range *shown = rangemap_first_in(&replay->shown, start, end);
                if (!shown || shown->start > start)
                        r = add_nameless(replay, mapping->time, start, shown ? shown->start : end);
                if (shown)
                        end = shown->end;
        }
        return r;
}

/* A file over a function is an mprotect() if the same file was there; else the function is gone. */
static int restore_over_file(struct replay *replay, const struct recorded_mapping *mapping)
{
        const struct range *shown;
        int r = 0;

        for (uint64_t start = mapping->start;
             r == 0 && (shown = rangemap_first_in(&replay->shown, start, mapping->end));) {
                const struct range *old =
                        rangemap_first_in(&replay->mapped, shown->start, shown->end);

                start = shown->end;
                if (!old || old->value != mapping->backing)
                        rangemap_remove(&replay->shown, shown->start);
                else
                        r = add_function(replay, mapping->time + 1, shown);
        }
        return r;
}

static int note_mapped(struct rangemap *mapped, const struct recorded_mapping *mapping)
{
        struct range range = { mapping->start, mapping->end, 0, mapping->backing };

        for (const struct range *found;
             (found = rangemap_first_in(mapped, mapping->start, mapping->end));)
                if (rangemap_cut(mapped, *found, mapping->start, mapping->end) < 0)
                        return -ENOMEM;
        return rangemap_insert(mapped, &range);
}

static int on_mapping(struct replay *replay, const struct recorded_mapping *mapping)
{
        struct injection *injection = replay->injection;
        int r = 0;

        /* The capture says whether the code is still there; perf cannot tell mprotect() apart. */
        if (rangemap_first_in(&replay->shown, mapping->start, mapping->end))
                r = mapping->backing != 0
                            ? restore_over_file(replay, mapping)
                            : ARRAY_APPEND(injection->omissions, injection->n_omissions, mapping->number)
                                      ?: add_new_parts(replay, mapping);
        return r ?: note_mapped(&replay->mapped, mapping);
}

static int take_step(struct replay *replay, const struct step *step)
{
        switch (step->kind) {
        case STEP_BIRTH:
                rangemap_deinit(&replay->shown);
                rangemap_deinit(&replay->mapped);
                return 0;
        case STEP_END:
                return on_end(replay, step);
        case STEP_MAPPING:
                return on_mapping(replay, &replay->task->mappings[step->number]);
        case STEP_BEGIN:
                return on_begin(replay, step);
        }
        return -EINVAL;
}

static int plan_task(struct injection *injection, struct task *task)
{
        CLEANUP(replay_deinit) struct replay replay = { .injection = injection, .task = task };

        int r = gather_steps(&replay);
        for (size_t i = 0; r == 0 && i < replay.n_steps; i++)
                r = take_step(&replay, &replay.steps[i]);
        return r;
}

static int compare_additions(const void *left, const void *right)
{
        const struct addition *a = left, *b = right;

        return compare_u64(a->time, b->time) ?: compare_u64(a->order, b->order);
}

static int compare_numbers(const void *a, const void *b)
{
        return compare_u64(*(const uint64_t *)a, *(const uint64_t *)b);
}

int plan_make(struct injection *injection)
{
        int r = 0;

        for (size_t i = 0; r == 0 && i < injection->n_tasks; i++)
                if (injection->tasks[i]->n_images > 0)
                        r = plan_task(injection, injection->tasks[i]);
        if (injection->additions)
                qsort(injection->additions, injection->n_additions, sizeof(struct addition),
                      compare_additions);
        if (injection->omissions)
                qsort(injection->omissions, injection->n_omissions, sizeof(uint64_t),
                      compare_numbers);
        return r;
}
