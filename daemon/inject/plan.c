/* SPDX-License-Identifier: MIT */
/*
 * To perf, each mapping hides what was under it. So each process's mappings, recorded and ours, are
 * replayed in time order, to keep what perf will show equal to what was there.
 */
#include "inject/plan.h"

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

        /* What perf has mapped by now. */
        struct rangemap shown;  /* our functions, with the keys of their hits as values */
        struct rangemap heads;  /* of our files, with their objects as values */
        struct rangemap mapped; /* by the recording, with the backings as values */
};

void plan_deinit(struct plan *plan)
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

static int add(struct replay *replay, uint64_t time, const struct object *object,
               struct object_mapping mapping)
{
        struct plan *plan = replay->plan;
        struct addition addition = { time, (uint32_t)plan->n_additions, replay->process->pid,
                                     object, mapping };

        int r = ARRAY_APPEND(plan->additions, plan->n_additions, addition);
        if (r < 0 || !object || !replay->has_own_mounts)
                return r;

        /*
         * perf opens a file in the mount namespace of the process that mapped it last, if that
         * still lives. A container lacks our files, so a pid that no process can have maps them
         * once more.
         */
        addition.order++;
        addition.pid = IMPOSSIBLE_PID;
        return ARRAY_APPEND(plan->additions, plan->n_additions, addition);
}

/* After something else was mapped in this range. */
static int restore_heads(struct replay *replay, uint64_t time, uint64_t start, uint64_t end)
{
        int r = 0;

        for (const struct range *head;
             r == 0 && (head = rangemap_first_in(&replay->heads, start, end)); start = head->end) {
                const struct object *object = (const struct object *)(uintptr_t)head->value;

                r = add(replay, time + 1, object, object->head);
        }
        return r;
}

static int add_nameless(struct replay *replay, uint64_t time, uint64_t start, uint64_t end)
{
        /* For anonymous memory the kernel gives the address as the offset. */
        return add(replay, max_u64(time, 1), NULL,
                   (struct object_mapping){ start, end - start, start })
                       ?: restore_heads(replay, time, start, end);
}

/* Once for each file in each life of a process. */
static int add_head(struct replay *replay, uint64_t time, const struct object *object)
{
        struct range head = { object->head.address, object->head.address + object->head.size,
                              .value = (uintptr_t)object };
        const struct range *known = rangemap_at(&replay->heads, head.start);

        if (object->head.size == 0 || (known && known->value == head.value))
                return 0;
        rangemap_remove_all_in(&replay->heads, head.start, head.end);
        return rangemap_insert(&replay->heads, &head) ?: add(replay, time, object, object->head);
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

static int add_function(struct replay *replay, uint64_t time, struct range shown)
{
        struct hit hit = hit_of(replay, shown.value);
        const struct code *code = &replay->code[hit.image->source->number];
        const struct placement *placement = code_find(code, &hit);
        const struct object *object = &code->objects.files[placement->object];
        struct object_mapping mapping = { shown.start, shown.end - shown.start, placement->offset };

        return add_head(replay, time, object) ?: add(replay, time, object, mapping);
}

/* A name ends whole: perf would keep it for whatever part nothing else is mapped over. */
static int end_function(struct replay *replay, uint64_t time, struct range shown)
{
        rangemap_remove(&replay->shown, shown.start);
        return add_nameless(replay, time, shown.start, shown.end);
}

static int on_begin(struct replay *replay, uint64_t time, struct range range)
{
        int r = 0;

        for (const struct range *old;
             r == 0 && (old = rangemap_first_in(&replay->shown, range.start, range.end));)
                r = end_function(replay, time, *old);
        return r ?: rangemap_insert(&replay->shown, &range) ?: add_function(replay, time, range);
}

static int on_end(struct replay *replay, uint64_t time, struct range range)
{
        const struct range *shown = rangemap_at(&replay->shown, range.start);

        return shown && shown->value == range.value ? end_function(replay, time, range) : 0;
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
                r = old && old->value == mapping->backing
                            ? add_function(replay, mapping->time + 1, *shown)
                            : end_function(replay, mapping->time, *shown);
        }
        return r;
}

static int on_mapping(struct replay *replay, const struct recorded_mapping *mapping)
{
        struct range range = { mapping->start, mapping->end, .value = mapping->backing };
        int r;

        /* The capture says whether the code is still there; perf cannot tell mprotect() apart. */
        if (mapping->backing == 0 && rangemap_first_in(&replay->shown, range.start, range.end))
                r = rangemap_cover(&replay->plan->omissions, mapping->number, mapping->number + 1)
                            ?: add_new_parts(replay, mapping);
        else
                r = restore_over_file(replay, mapping)
                            ?: restore_heads(replay, mapping->time, range.start, range.end);
        return r ?: rangemap_assign(&replay->mapped, range);
}

static int take_step(struct replay *replay, const struct step *step)
{
        struct range range;

        switch (step->kind) {
        case STEP_END:
                return on_end(replay, step->time, range_of(replay, step->subject));
        case STEP_BIRTH:
                replay_reset(replay);
                return 0;
        case STEP_HIDE:
                range = range_of(replay, step->subject);
                return add_nameless(replay, step->time, range.start, range.end);
        case STEP_MAPPING:
                return on_mapping(replay, &replay->hits->mappings[step->subject]);
        case STEP_BEGIN:
                return on_begin(replay, step->time, range_of(replay, step->subject));
        }
        return -EINVAL;
}

static void add_step(struct buffer *steps, uint64_t time, enum step_kind kind, uint64_t subject)
{
        buffer_append(steps, &(struct step){ time, kind, subject }, sizeof(struct step));
}

static void gather_steps(struct buffer *steps, const struct process *process,
                         const struct hits *hits, uint64_t last)
{
        for (size_t i = 0; i < process->n_births; i++)
                add_step(steps, process->births[i].time, STEP_BIRTH, i);
        for (size_t i = 0; i < hits->n_mappings; i++)
                add_step(steps, hits->mappings[i].time, STEP_MAPPING, i);

        for (struct hit hit = { 0 }; hits_next(hits, process, hit.key, &hit); hit.key++) {
                if (hit.begin < hit.end) {
                        add_step(steps, hit.begin, STEP_BEGIN, hit.key);
                        if (hit.end <= last && hit.end != TIME_NEVER)
                                add_step(steps, hit.end, STEP_END, hit.key);
                } else if (hit.image->frozen) {
                        add_step(steps, hit.image->from, STEP_HIDE, hit.key);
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

int plan_add_process(struct plan *plan, const struct process *process, const struct hits *hits,
                     const struct code *code, uint64_t last)
{
        CLEANUP(replay_reset) struct replay replay = { plan, process, hits, .code = code };
        CLEANUP(buffer_deinit) struct buffer gathered = { 0 };

        gather_steps(&gathered, process, hits, last);
        int r = gathered.failed ? -ENOMEM : 0;
        if (r < 0 || gathered.size == 0)
                return r;

        struct step *steps = (struct step *)gathered.data;
        size_t n_steps = gathered.size / sizeof(*steps);
        qsort(steps, n_steps, sizeof(*steps), compare_steps);

        replay.has_own_mounts = proc_may_have_own_mounts((pid_t)process->pid);
        for (size_t i = 0; r == 0 && i < n_steps; i++)
                r = take_step(&replay, &steps[i]);
        return r;
}

struct pass {
        const struct plan *plan;
        struct rewriter *rewriter;
        size_t n_added;
};

/* perf sorts records only within rounds, so ours go just before the first that is as late. */
static int write_additions(struct pass *pass, uint64_t until)
{
        const struct plan *plan = pass->plan;
        int r = 0;

        while (r == 0 && pass->n_added < plan->n_additions &&
               plan->additions[pass->n_added].time <= until) {
                const struct addition *next = &plan->additions[pass->n_added++];
                struct added_mapping mapping = {
                        .pid = next->pid,
                        .time = next->time,
                        .address = next->mapping.address,
                        .size = next->mapping.size,
                        .offset = next->mapping.offset,
                        .path = next->object ? next->object->path : "//anon",
                        .build_id = next->object ? next->object->build_id : NULL,
                };

                r = rewriter_add_mapping(pass->rewriter, &mapping);
        }
        return r;
}

static int write_event(const struct event *event, void *userdata)
{
        struct pass *pass = userdata;

        int r = write_additions(pass, event->time);
        if (r < 0 ||
            (event->kind == EVENT_MAPPING && rangemap_at(&pass->plan->omissions, event->number)))
                return r;
        return rewriter_copy(pass->rewriter, event);
}

static int compare_additions(const void *left, const void *right)
{
        const struct addition *a = left, *b = right;

        return compare_u64(a->time, b->time) ?: compare_u64(a->order, b->order);
}

int plan_apply(struct plan *plan, struct recording *recording, int fd)
{
        CLEANUP(rewriter_freep) struct rewriter *rewriter = NULL;

        int r = rewriter_new(recording, fd, &rewriter);
        if (r < 0)
                return r;
        ARRAY_SORT(plan->additions, plan->n_additions, compare_additions);

        struct pass pass = { .plan = plan, .rewriter = rewriter };
        r = recording_walk(recording, write_event, &pass);
        if (r == 0 && recording->header.info.has_trace)
                r = write_additions(&pass, TIME_NEVER);
        return r ?: rewriter_finish(rewriter);
}
