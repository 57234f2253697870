/* SPDX-License-Identifier: MIT */
#include "base/buffer.h"
#include "perfdata/injection.h"

static int need(struct image *image, const struct slot *slot, uint64_t time)
{
        uint64_t number = (uint64_t)(slot - image->source->index.slots);
        const struct range *known = rangemap_first_in(&image->needed, number, number + 1);

        if (known && known->time <= time)
                return 0;
        if (known)
                rangemap_remove(&image->needed, number);
        return rangemap_insert(&image->needed, &(struct range){ number, number + 1, time, 0 });
}

static bool is_near_change(const struct image *image, const struct slot *slot, uint64_t time)
{
        uint64_t error = image->source->clock_error;

        return !image->frozen &&
               ((!slot->first && time - slot->begin < error) || slot->end - time < error);
}

struct touch {
        uint64_t address;
        uint64_t time;
        enum sample_outcome outcome;
        bool uncertain;
};

/* A library that had the address, even before the JIT did, may be what ran. */
static bool is_only_jit_memory(const struct task *task, uint64_t address)
{
        return task_has_jit_memory(task, address) &&
               !rangemap_first_in(&task->files, address, address + 1);
}

/* Whether a file has replaced the JIT memory that the function was loaded in. */
static bool is_under_file(const struct task *task, const struct slot *slot,
                          const struct touch *touch)
{
        const struct range *file =
                rangemap_first_in(&task->files, touch->address, touch->address + 1);

        return file && slot->begin < file->time && file->time <= touch->time &&
               task_has_jit_memory(task, touch->address);
}

static int touch_image(const struct task *task, struct image *image, struct touch *touch)
{
        uint64_t time = image->frozen ?: touch->time;
        struct neighbours found = index_find(&image->source->index, touch->address, time);

        if (slot_is_live(found.latest, time) && is_under_file(task, found.latest, touch)) {
                touch->outcome = SAMPLE_UNLOADED;
                return 0;
        }
        if (slot_is_live(found.latest, time)) {
                touch->outcome = SAMPLE_NAMED;
                touch->uncertain = is_near_change(image, found.latest, time);
                return need(image, found.latest, found.latest->begin);
        }
        if (found.latest) {
                touch->outcome = SAMPLE_UNLOADED;
                return image->frozen ? 0 : need(image, found.latest, TIME_NEVER);
        }
        if (found.next && found.next->first && !image->frozen &&
            found.next->begin - time <= LATENESS_MAX && is_only_jit_memory(task, touch->address)) {
                touch->outcome = SAMPLE_INFERRED;
                return need(image, found.next, time);
        }
        if (touch->outcome == SAMPLE_UNCAPTURED && image->source->index.n_slots > 0)
                touch->outcome = SAMPLE_UNREPORTED;
        return 0;
}

/* The task's own images come before those of its parent. */
static int touch_task(struct task *task, struct touch *touch)
{
        int r = 0;

        touch->outcome = SAMPLE_UNCAPTURED;
        for (size_t i = 0; r == 0 && i < task->n_images && touch->outcome > SAMPLE_INFERRED; i++)
                if (task->images[i].from <= touch->time && touch->time < task->images[i].until)
                        r = touch_image(task, &task->images[i], touch);
        return r;
}

static bool is_near_code(const struct task *task, uint64_t address)
{
        for (size_t i = 0; i < task->n_images; i++)
                if (address >= task->images[i].source->index.low &&
                    address <= task->images[i].source->index.high)
                        return true;
        return false;
}

/* Any word may be an address. As a return address, it can lie just past its function. */
static int touch_words(struct task *task, struct bytes words, uint64_t time)
{
        int r = 0;

        for (uint64_t word; r == 0 && bytes_read(&words, &word, sizeof(word));) {
                if (!is_near_code(task, word))
                        continue;
                r = touch_task(task, &(struct touch){ .address = word, .time = time })
                            ?: touch_task(task,
                                          &(struct touch){ .address = word - 1, .time = time });
        }
        return r;
}

static int on_sample(struct task *task, const struct event *event)
{
        bool in_jit_memory = event->sample.in_user && task_has_jit_memory(task, event->sample.ip);
        struct touch touch = { .address = event->sample.ip, .time = event->time };

        if (event->sample.in_user) {
                int r = touch_task(task, &touch);
                if (r < 0)
                        return r;
                if (in_jit_memory || touch.outcome == SAMPLE_NAMED)
                        task->counts.samples[touch.outcome]++;
                task->counts.uncertain += touch.uncertain;
        }
        if (task->n_images == 0)
                return 0;
        return touch_words(task, event->sample.chain, event->time)
                       ?: touch_words(task, event->sample.branches, event->time)
                       ?: touch_words(task, event->sample.registers, event->time)
                       ?: touch_words(task, event->sample.stack, event->time);
}

static int on_mapping(struct task *task, const struct event *event)
{
        uint64_t start = event->mapping.address;
        struct recorded_mapping mapping = {
                .number = event->number,
                .time = event->time,
                .start = start,
                .end = sum_u64(start, event->mapping.size),
                .backing = mapping_backing(event->mapping.path),
                .executable = event->mapping.executable,
        };

        return task->n_images > 0 && mapping.start < mapping.end
                       ? ARRAY_APPEND(task->mappings, task->n_mappings, mapping)
                       : 0;
}

static int visit(struct injection *injection, const struct event *event)
{
        struct task *task = event->kind == EVENT_SAMPLE || event->kind == EVENT_MAPPING
                                    ? task_find(injection, event->pid)
                                    : NULL;

        if (!task)
                return 0;
        return event->kind == EVENT_SAMPLE ? on_sample(task, event) : on_mapping(task, event);
}

/* A trace can run on after the last record that has a time. */
static int need_all(const struct injection *injection, struct image *image, bool traced)
{
        const struct index *index = &image->source->index;
        int r = 0;

        for (const struct slot *slot = index->slots; r == 0 && slot < index->slots + index->n_slots;
             slot++) {
                bool in_time = image->frozen ? slot_is_live(slot, image->frozen)
                                             : traced || (slot->begin <= injection->last &&
                                                          slot->end > injection->first);

                if (in_time)
                        r = need(image, slot, slot->begin);
        }
        return r;
}

int needs_gather(struct injection *injection)
{
        bool traced = recording_facts(injection->recording)->has_trace;
        int r = 0;

        for (size_t i = 0; i < injection->n_tasks && (traced || injection->options->all); i++)
                for (size_t j = 0; r == 0 && j < injection->tasks[i]->n_images; j++)
                        r = need_all(injection, &injection->tasks[i]->images[j], traced);
        return r ?: injection_pass(injection, visit);
}
