/* SPDX-License-Identifier: MIT */
/*
 * To perf, each mapping hides what was under it. So each process's mappings, recorded and ours, are
 * replayed in time order, to keep what perf will show equal to what was there.
 */
#include "inject/plan.h"

#include "base/alloc.h"
#include "base/proc.h"
#include "perfdata/rewriter.h"

#define IMPOSSIBLE_PID 9999999 /* past the kernel's PID_MAX_LIMIT */

struct addition {
        uint64_t time;
        uint32_t order;
        uint32_t pid;
        const struct object *object; /* NULL for memory without a name */
        struct object_mapping mapping;
};

struct plan {
        struct addition *additions;
        size_t n_additions, n_written;
        struct rangemap omissions; /* the numbers of events */
};

/* At one instant, in this order. */
enum step_kind {
        STEP_END,
        STEP_BIRTH,
        STEP_HIDE,
        STEP_MAPPING,
        STEP_BEGIN,
};

struct step {
        uint64_t time;
        enum step_kind kind;
        uint64_t subject; /* the key of a hit, or the position of a recorded mapping */
};

struct replay {
        struct plan *plan;
        const struct process *process;
        const struct hits *hits;
        const struct code *code;
        bool has_own_mounts;
        struct step *steps;
        size_t n_steps;

        /* What perf has mapped by now. */
        struct rangemap shown;  /* our functions, with the keys of their hits as values */
        struct rangemap heads;  /* of our files, with their objects as values */
        struct rangemap mapped; /* by the recording, with the backings as values */
};

static void plan_deinit(struct plan *plan)
{
        free(plan->additions);
        rangemap_deinit(&plan->omissions);
}

static void replay_reset(struct replay *replay)
{
        rangemap_deinit(&replay->shown);
        rangemap_deinit(&replay->heads);
        rangemap_deinit(&replay->mapped);
}

static void add(struct replay *replay, uint64_t time, const struct object *object,
                struct object_mapping mapping)
{
        struct plan *plan = replay->plan;
        struct addition addition = { time, (uint32_t)plan->n_additions, replay->process->pid,
                                     object, mapping };

        XAPPEND(plan->additions, plan->n_additions, addition);
        if (!object || !replay->has_own_mounts)
                return;

        /*
         * perf opens a file in the mount namespace of the process that mapped it last, if that
         * still lives. A container lacks our files, so a pid that no process can have maps them
         * once more.
         */
        addition.order++;
        addition.pid = IMPOSSIBLE_PID;
        XAPPEND(plan->additions, plan->n_additions, addition);
}

/* After something else was mapped in this range. */
static void restore_heads(struct replay *replay, uint64_t time, uint64_t start, uint64_t end)
{
        for (const struct range *head; (head = rangemap_first_in(&replay->heads, start, end));
             start = head->end) {
                const struct object *object = (const struct object *)(uintptr_t)head->value;

                add(replay, time + 1, object, object->head);
        }
}

static void add_nameless(struct replay *replay, uint64_t time, uint64_t start, uint64_t end)
{
        /* For anonymous memory the kernel gives the address as the offset. */
        add(replay, max_u64(time, 1), NULL, (struct object_mapping){ start, end - start, start });
        restore_heads(replay, time, start, end);
}

/* Once for each file in each life of a process. */
static void add_head(struct replay *replay, uint64_t time, const struct object *object)
{
        struct range head = { object->head.address, object->head.address + object->head.size,
                              .value = (uintptr_t)object };
        const struct range *known = rangemap_at(&replay->heads, head.start);

        if (object->head.size == 0 || (known && known->value == head.value))
                return;
        rangemap_remove_all_in(&replay->heads, head.start, head.end);
        xrangemap_insert(&replay->heads, &head);
        add(replay, time, object, object->head);
}

static struct hit hit_of(const struct replay *replay, uint64_t key)
{
        struct hit hit;

        hits_next(replay->hits, replay->process, key, &hit);
        return hit;
}

static struct range range_of(const struct replay *replay, uint64_t key)
{
        struct hit hit = hit_of(replay, key);
        uint64_t address = code_address(hit.image->source->history, hit.version->address);

        return (struct range){ address, sum_u64(address, hit.version->size), .value = key };
}

static void add_function(struct replay *replay, uint64_t time, struct range shown)
{
        struct hit hit = hit_of(replay, shown.value);
        const struct code *code = &replay->code[hit.image->source->number];
        const struct placement *placement = code_find(code, &hit);
        const struct object *object = &code->objects.files[placement->object];
        struct object_mapping mapping = { shown.start, shown.end - shown.start, placement->offset };

        add_head(replay, time, object);
        add(replay, time, object, mapping);
}

/* A name ends whole: perf would keep it for whatever part nothing else is mapped over. */
static void end_function(struct replay *replay, uint64_t time, struct range shown)
{
        rangemap_remove(&replay->shown, shown.start);
        add_nameless(replay, time, shown.start, shown.end);
}

static void on_begin(struct replay *replay, uint64_t time, struct range range)
{
        for (const struct range *old;
             (old = rangemap_first_in(&replay->shown, range.start, range.end));)
                end_function(replay, time, *old);
        xrangemap_insert(&replay->shown, &range);
        add_function(replay, time, range);
}

static void on_end(struct replay *replay, uint64_t time, struct range range)
{
        const struct range *shown = rangemap_at(&replay->shown, range.start);

        if (shown && shown->value == range.value)
                end_function(replay, time, range);
}

/* Adds nameless memory over parts that are neither such already nor under a function of ours. */
static void add_new_parts(struct replay *replay, const struct recorded_mapping *mapping)
{
        for (uint64_t start = mapping->start, end; start < mapping->end; start = end) {
                const struct range *old = rangemap_first_in(&replay->mapped, start, mapping->end);
                bool inside = old && old->start <= start;

                end = !old ? mapping->end : inside ? old->end : old->start;
                if (inside && old->value == 0)
                        continue;
                end = min_u64(end, mapping->end);

                const struct range *shown = rangemap_first_in(&replay->shown, start, end);
                if (!shown || shown->start > start)
                        add_nameless(replay, mapping->time, start, shown ? shown->start : end);
                if (shown)
                        end = shown->end;
        }
}

/* A file over a function is an mprotect() if the same file was there; else the function is gone. */
static void restore_over_file(struct replay *replay, const struct recorded_mapping *mapping)
{
        const struct range *shown;

        for (uint64_t start = mapping->start;
             (shown = rangemap_first_in(&replay->shown, start, mapping->end));) {
                const struct range *old =
                        rangemap_first_in(&replay->mapped, shown->start, shown->end);

                start = shown->end;
                if (old && old->value == mapping->backing)
                        add_function(replay, mapping->time + 1, *shown);
                else
                        end_function(replay, mapping->time, *shown);
        }
}

static void on_mapping(struct replay *replay, const struct recorded_mapping *mapping)
{
        struct range range = { mapping->start, mapping->end, .value = mapping->backing };

        /* The capture says whether the code is still there; perf cannot tell mprotect() apart. */
        if (mapping->backing == 0 && rangemap_first_in(&replay->shown, range.start, range.end)) {
                xrangemap_cover(&replay->plan->omissions, mapping->number, mapping->number + 1);
                add_new_parts(replay, mapping);
        } else {
                restore_over_file(replay, mapping);
                restore_heads(replay, mapping->time, range.start, range.end);
        }
        xrangemap_assign(&replay->mapped, range);
}

static void take_step(struct replay *replay, const struct step *step)
{
        struct range range;

        switch (step->kind) {
        case STEP_END:
                on_end(replay, step->time, range_of(replay, step->subject));
                break;
        case STEP_BIRTH:
                replay_reset(replay);
                break;
        case STEP_HIDE:
                range = range_of(replay, step->subject);
                add_nameless(replay, step->time, range.start, range.end);
                break;
        case STEP_MAPPING:
                on_mapping(replay, &replay->hits->mappings[step->subject]);
                break;
        case STEP_BEGIN:
                on_begin(replay, step->time, range_of(replay, step->subject));
                break;
        }
}

static void add_step(struct replay *replay, uint64_t time, enum step_kind kind, uint64_t subject)
{
        XAPPEND(replay->steps, replay->n_steps, (struct step){ time, kind, subject });
}

static void gather_steps(struct replay *replay, uint64_t last)
{
        const struct process *process = replay->process;
        const struct hits *hits = replay->hits;

        for (size_t i = 0; i < process->n_births; i++)
                add_step(replay, process->births[i].time, STEP_BIRTH, i);
        for (size_t i = 0; i < hits->n_mappings; i++)
                add_step(replay, hits->mappings[i].time, STEP_MAPPING, i);

        for (struct hit hit = { 0 }; hits_next(hits, process, hit.key, &hit); hit.key++) {
                if (hit.begin < hit.end) {
                        add_step(replay, hit.begin, STEP_BEGIN, hit.key);
                        if (hit.end <= last && hit.end != TIME_NEVER)
                                add_step(replay, hit.end, STEP_END, hit.key);
                } else if (hit.image->frozen) {
                        add_step(replay, hit.image->from, STEP_HIDE, hit.key);
                }
        }
}

static int compare_steps(const void *left, const void *right)
{
        const struct step *a = left, *b = right;

        /* Of two functions that begin together, the one that wins must be mapped last. */
        return compare_u64(a->time, b->time) ?: compare_u64(a->kind, b->kind)
               ?: compare_u64(b->subject >> 32, a->subject >> 32) ?: compare_u64(a->subject, b->subject);
}

/* perf takes undated samples last of all, so what they need is mapped once more for them. */
static void show_undated(struct replay *replay)
{
        const struct hits *hits = replay->hits;
        const struct range *range;

        for (uint64_t key = 0; (range = rangemap_next(&hits->undated, key)); key = range->end)
                add_function(replay, FORMAT_UNDATED - 2, range_of(replay, range->start));
        for (uint64_t at = 0; (range = rangemap_next(&hits->undated_nameless, at)); at = range->end)
                add_nameless(replay, FORMAT_UNDATED - 2, range->start, range->end);
}

/* Names that end after `last` are left mapped. */
static void plan_process(struct plan *plan, const struct process *process, const struct hits *hits,
                         const struct code *code, uint64_t last)
{
        CLEANUP(replay_reset) struct replay replay = { plan, process, hits, .code = code };

        gather_steps(&replay, last);
        ARRAY_SORT(replay.steps, replay.n_steps, compare_steps);
        replay.has_own_mounts = replay.n_steps > 0 && proc_may_have_own_mounts((pid_t)process->pid);
        for (size_t i = 0; i < replay.n_steps; i++)
                take_step(&replay, &replay.steps[i]);
        show_undated(&replay);
        free(replay.steps);
}

/* perf sorts records only within rounds, so ours go just before the first that is as late. */
static int write_additions(struct plan *plan, struct rewriter *rewriter, uint64_t until)
{
        int r = 0;

        while (r == 0 && plan->n_written < plan->n_additions &&
               plan->additions[plan->n_written].time <= until) {
                const struct addition *next = &plan->additions[plan->n_written++];
                struct added_mapping mapping = {
                        .pid = next->pid,
                        .time = next->time,
                        .address = next->mapping.address,
                        .size = next->mapping.size,
                        .offset = next->mapping.offset,
                        .path = next->object ? next->object->path : "//anon",
                        .build_id = next->object ? next->object->build_id : NULL,
                };

                r = rewriter_add_mapping(rewriter, &mapping);
        }
        return r;
}

/* Text that was moved to huge pages is its file's again, so that perf finds its symbols. */
static int write_event(const struct plan *plan, const struct processes *processes,
                       struct rewriter *rewriter, const struct event *event)
{
        if (event->kind != EVENT_MAPPING)
                return rewriter_copy(rewriter, event);
        if (rangemap_at(&plan->omissions, event->number))
                return 0;

        const struct process *process = processes_find(processes, event->pid);
        const struct text *text = process ? process_moved_text(process, event->number) : NULL;
        if (!text)
                return rewriter_copy(rewriter, event);
        return rewriter_add_mapping(rewriter,
                                    &(struct added_mapping){ event->pid, event->time, text->start,
                                                             text->end - text->start, text->offset,
                                                             .path = text->path });
}

static int compare_additions(const void *left, const void *right)
{
        const struct addition *a = left, *b = right;

        return compare_u64(a->time, b->time) ?: compare_u64(a->order, b->order);
}

int plan_write(struct recording *recording, const struct processes *processes,
               const struct hits *hits, const struct code *code, int fd)
{
        CLEANUP(plan_deinit) struct plan plan = { 0 };
        CLEANUP(rewriter_freep) struct rewriter *rewriter = NULL;
        bool traced = recording->header.info.has_trace;
        struct event event;

        for (struct process *process = NULL; (process = processes_next(processes, process));)
                if (process->n_images > 0)
                        plan_process(&plan, process, &hits[process->number], code,
                                     traced ? TIME_NEVER : process->last);
        ARRAY_SORT(plan.additions, plan.n_additions, compare_additions);

        int r = rewriter_new(recording, fd, &rewriter);
        recording_rewind(recording);
        while (r == 0 && (r = recording_next(recording, &event)) > 0) {
                r = write_additions(&plan, rewriter, event.time)
                            ?: write_event(&plan, processes, rewriter, &event);
        }
        if (r == 0 && traced)
                r = write_additions(&plan, rewriter, TIME_NEVER);
        return r ?: rewriter_finish(rewriter);
}
