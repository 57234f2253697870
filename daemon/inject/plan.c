/* SPDX-License-Identifier: MIT */
/*
 * To perf, each mapping hides what was under it. So each process's mappings, recorded and ours, are
 * replayed in time order, to keep what perf will show equal to what was there.
 */
#include "inject/plan.h"

#include "base/alloc.h"
#include "base/proc.h"
#include "inject/heads.h"
#include "inject/loaded.h"

/* At one instant, in this order. */
enum step_kind {
        STEP_END,
        STEP_BIRTH,
        STEP_HIDE,
        STEP_MAPPING,
        STEP_STALE,
        STEP_BEGIN,
};

struct step {
        uint64_t time;
        enum step_kind kind;
        uint64_t subject; /* the key of a hit, the position of a recorded mapping, or an address */
};

struct replay {
        struct plan *plan;
        const struct process *process;
        const struct hits *hits;
        const struct code *code;
        struct step *steps;
        size_t n_steps;

        /* What perf has mapped by now. */
        struct rangemap shown;  /* our functions, with the keys of their hits as values */
        struct rangemap stubs;  /* likewise, but see first_open() */
        struct rangemap files;  /* where the recording has one */
        struct rangemap mapped; /* by the recording, with the backings as values */
};

void plan_deinit(struct plan *plan)
{
        free(plan->changes.all);
        free(plan->additions.all);
        loaded_deinit(&plan->libraries);
        rangemap_deinit(&plan->contained);
        rangemap_deinit(&plan->omissions);
}

static void replay_reset(struct replay *replay)
{
        rangemap_deinit(&replay->shown);
        rangemap_deinit(&replay->stubs);
        rangemap_deinit(&replay->files);
        rangemap_deinit(&replay->mapped);
}

static void add(struct plan *plan, const struct process *process, struct change change)
{
        change.order = (uint32_t)plan->changes.count;
        change.pid = process->pid;
        XAPPEND(plan->changes.all, plan->changes.count, change);
}

/*
 * A runtime may report code of its own program, as Node does its builtins. Hotspot would lose the
 * program's names to a mapping that cuts it, so it is left to find those functions there too.
 * Nor does it see a function without a head, which it would take for another.
 */
static void add_mapping(struct replay *replay, struct change change)
{
        uint64_t start = change.mapping.address;
        bool in_library = rangemap_at(&replay->files, start) &&
                          rangemap_at(&replay->plan->libraries.texts, start);

        change.hidden = change.kind <= CHANGE_UNKNOWN &&
                        (in_library || (change.object && change.head_size == 0));
        add(replay->plan, replay->process, change);
}

/* For anonymous memory the kernel gives the address as the offset. */
static void add_range(struct replay *replay, uint64_t time, enum change_kind kind, uint64_t start,
                      uint64_t end)
{
        add_mapping(replay, (struct change){ time, .kind = kind,
                                             .mapping = { start, end - start, start } });
}

/* After anonymous memory was mapped in this range. */
static void hide_stale(struct replay *replay, uint64_t time, uint64_t start, uint64_t end)
{
        for (const struct range *it; (it = rangemap_first_in(&replay->hits->stale, start, end));
             start = it->end)
                if (it->time <= time)
                        add_range(replay, time, CHANGE_UNKNOWN, it->start, it->start + 1);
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

/* Maps a hit, or a part of it. */
static void add_function(struct replay *replay, uint64_t time, struct range shown)
{
        struct hit hit = hit_of(replay, shown.value);
        const struct code *code = &replay->code[hit.image->source->number];
        const struct placement *placement = code_find(code, &hit);
        const struct object *object = &code->objects.files[placement->object];
        struct object_mapping mapping = { shown.start, shown.end - shown.start,
                                          placement->offset +
                                                  (shown.start - placement->function.address) };

        add_mapping(replay,
                    (struct change){ time, .kind = CHANGE_OBJECT, .head_size = placement->head_size,
                                     .object = object, .mapping = mapping });
}

/*
 * Narrows a range to its first part in which a stub would hide no name: none of a function, of a
 * file or of the perf map. That map has no bytes, so it is of no use to a trace.
 */
static bool first_open(const struct replay *replay, struct range *range)
{
        const struct hits *hits = replay->hits;
        const struct rangemap *names[] = { &replay->shown, &replay->files, &hits->perf_map };
        size_t n_names = N_ELEMENTS(names) - (hits->traced || hits->perf_map_is_ours);
        uint64_t end = range->end;

        for (size_t i = 0; i < n_names && range->start < end;) {
                const struct range *named = rangemap_first_in(names[i++], range->start, range->end);

                if (named && named->start > range->start) {
                        range->end = named->start;
                } else if (named) {
                        range->start = named->end;
                        range->end = end;
                        i = 0;
                }
        }
        return range->start < end;
}

static void show_stubs(struct replay *replay, uint64_t time, uint64_t start, uint64_t end)
{
        for (const struct range *stub; (stub = rangemap_first_in(&replay->stubs, start, end));) {
                struct range part = { max_u64(start, stub->start), min_u64(end, stub->end),
                                      .value = stub->value };

                start = stub->end;
                if (first_open(replay, &part)) {
                        add_function(replay, time, part);
                        start = part.end;
                }
        }
}

static void add_nameless(struct replay *replay, uint64_t time, uint64_t start, uint64_t end)
{
        add_range(replay, max_u64(time, 1), CHANGE_ANONYMOUS, start, end);
        hide_stale(replay, time, start, end);
        show_stubs(replay, max_u64(time, 1), start, end);
}

static void end_stub(struct replay *replay, uint64_t time, struct range stub)
{
        rangemap_remove(&replay->stubs, stub.start);
        for (struct range part = stub; first_open(replay, &part);
             part = (struct range){ .start = part.end, .end = stub.end })
                add_nameless(replay, time, part.start, part.end);
}

static void begin_stub(struct replay *replay, uint64_t time, struct range stub)
{
        for (const struct range *old;
             (old = rangemap_first_in(&replay->stubs, stub.start, stub.end));)
                end_stub(replay, time, *old);
        xrangemap_insert(&replay->stubs, &stub);
        show_stubs(replay, time, stub.start, stub.end);
}

/* A name ends whole: perf would keep it for whatever part nothing else is mapped over. */
static void end_function(struct replay *replay, uint64_t time, struct range shown)
{
        rangemap_remove(&replay->shown, shown.start);
        add_nameless(replay, time, shown.start, shown.end);
}

static void on_begin(struct replay *replay, uint64_t time, struct range range)
{
        if (hit_of(replay, range.value).version->observed) {
                begin_stub(replay, time, range);
                return;
        }
        for (const struct range *old;
             (old = rangemap_first_in(&replay->shown, range.start, range.end));)
                end_function(replay, time, *old);
        xrangemap_insert(&replay->shown, &range);
        add_function(replay, time, range);
}

static void on_end(struct replay *replay, uint64_t time, struct range range)
{
        const struct range *shown = rangemap_at(&replay->shown, range.start);
        const struct range *stub = rangemap_at(&replay->stubs, range.start);

        if (shown && shown->value == range.value)
                end_function(replay, time, range);
        else if (stub && stub->value == range.value)
                end_stub(replay, time, range);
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

        xrangemap_assign(&replay->files, range);
        if (mapping->backing == 0)
                rangemap_remove_all_in(&replay->files, range.start, range.end);

        /* The capture says whether the code is still there; perf cannot tell mprotect() apart. */
        if (mapping->backing == 0 && (rangemap_first_in(&replay->shown, range.start, range.end) ||
                                      rangemap_first_in(&replay->stubs, range.start, range.end))) {
                xrangemap_cover(&replay->plan->omissions, mapping->number, mapping->number + 1);
                add_new_parts(replay, mapping);
        } else {
                add_range(replay, mapping->time,
                          mapping->backing ? CHANGE_RECORDED_FILE : CHANGE_RECORDED_MEMORY,
                          range.start, range.end);
                restore_over_file(replay, mapping);
                if (mapping->backing == 0)
                        hide_stale(replay, mapping->time + 1, range.start, range.end);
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
                add_range(replay, step->time,
                          replay->process->births[step->subject].parent ? CHANGE_FORK : CHANGE_EXEC,
                          0, 0);
                birth_list_files(&replay->process->births[step->subject], &replay->files);
                break;
        case STEP_HIDE:
                range = range_of(replay, step->subject);
                add_nameless(replay, step->time, range.start, range.end);
                break;
        case STEP_MAPPING:
                on_mapping(replay, &replay->hits->mappings[step->subject]);
                break;
        case STEP_STALE:
                range = (struct range){ .start = step->subject, .end = step->subject + 1 };
                if (!rangemap_at(&replay->shown, range.start) &&
                    !(rangemap_at(&replay->stubs, range.start) && first_open(replay, &range)))
                        hide_stale(replay, step->time, step->subject, step->subject + 1);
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
        for (const struct range *it = rangemap_next(&hits->stale, 0); it;
             it = rangemap_next(&hits->stale, it->end))
                add_step(replay, it->time, STEP_STALE, it->start);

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
        for (size_t i = 0; i < replay.n_steps; i++)
                take_step(&replay, &replay.steps[i]);
        show_undated(&replay);
        free(replay.steps);
}

/* For frames that are at no address of the process's own. */
static void plan_for_life(struct plan *plan, const struct process *process,
                          const struct object *object, struct object_mapping mapping)
{
        /* Before its first fork, perf has no such process. */
        for (size_t life = process->n_births > 0 && process->births[0].parent;
             life <= process->n_births; life++)
                add(plan, process,
                    (struct change){ life > 0 ? process->births[life - 1].time + 1 : 1,
                                     .kind = CHANGE_OBJECT, .object = object, .mapping = mapping });
}

static void plan_markers(struct plan *plan, const struct process *process,
                         const struct stacks *stacks)
{
        for (const struct placement *it = stacks->markers;
             it < stacks->markers + N_ELEMENTS(stacks->markers); it++)
                plan_for_life(plan, process, &stacks->objects.files[it->object],
                              (struct object_mapping){ it->function.address, it->function.code.size,
                                                       it->offset });
}

static void finish_process(struct plan *plan, const struct process *process)
{
        if (plan->changes.count > 0 && proc_may_have_own_mounts((pid_t)process->pid))
                xrangemap_cover(&plan->contained, process->pid, process->pid + UINT64_C(1));
        changes_sort(&plan->changes);
        heads_add(&plan->changes, &plan->additions);
        free(plan->changes.all);
        plan->changes = (struct changes){ 0 };
}

void plan_init(struct plan *plan, const struct recording_info *info,
               const struct processes *processes, const struct hits *hits, const struct code *code,
               const struct stacks *stacks)
{
        bool traced = info->has_trace;

        *plan = (struct plan){ 0 };

        /* A trace's decoder turns times into ticks, and takes one before the first for the last. */
        if (traced && (int64_t)info->conversion.zero > 0)
                plan->earliest = info->conversion.zero;
        loaded_init(&plan->libraries, processes, hits);
        for (struct process *process = NULL; (process = processes_next(processes, process));) {
                if (hits_need_plan(&hits[process->number], process))
                        plan_process(plan, process, &hits[process->number], code,
                                     traced ? TIME_NEVER : process->last);
                if (stack_counts_truncated(&hits[process->number].counts.stacks) > 0)
                        plan_markers(plan, process, stacks);
                if (stacks && stacks->inlined.n_callees > 0 && process->n_images > 0)
                        plan_for_life(plan, process, stacks->inlined.objects.files,
                                      stacks->inlined.mapping);
                finish_process(plan, process);
        }
        changes_sort(&plan->additions);
}
