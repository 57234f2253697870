/* SPDX-License-Identifier: MIT */
#include <sys/stat.h>

#include "base/newfile.h"
#include "base/proc.h"
#include "base/text.h"
#include "perfdata/injection.h"

#define NAMELESS "//anon"
#define IMPOSSIBLE_PID 9999999 /* past the kernel's PID_MAX_LIMIT */

static bool is_free(void *userdata, uint64_t start, uint64_t end)
{
        return !rangemap_first_in(userdata, start, end);
}

/* Of all tasks together, since a child shares its parent's files. */
static int find_occupied(const struct injection *injection, struct rangemap *occupied)
{
        int r = 0;

        for (size_t i = 0; i < injection->n_tasks; i++) {
                const struct task *task = injection->tasks[i];

                /* The unwinder reads the data of files, but never anonymous data. */
                for (size_t j = 0; r == 0 && j < task->n_mappings; j++)
                        if (task->mappings[j].executable || task->mappings[j].backing != 0)
                                r = rangemap_cover(occupied, task->mappings[j].start,
                                                   task->mappings[j].end);
        }
        for (size_t i = 0; i < injection->n_sources; i++) {
                const struct rangemap *span = &injection->sources[i]->index.span;

                for (const struct range *code = rangemap_next(span, 0); r == 0 && code;
                     code = rangemap_next(span, code->end))
                        r = rangemap_cover(occupied, code->start, code->end);
        }
        return r;
}

static int make_directory(const struct inject_options *options, char **ret_path,
                          struct fault *fault)
{
        CLEANUP(freep) char *path = text_format("%s.jit", options->output);

        if (!path)
                return -ENOMEM;
        /* Like the recording, the code is for its owner alone. */
        if ((mkdir(path, 0700) == 0 ? lchown(path, options->owner, options->group) < 0
                                    : errno != EEXIST) ||
            !(*ret_path = realpath(path, NULL)))
                return fault_set(fault, negative_errno(), "cannot create %s: %m", path);
        return 0;
}

static int write_objects(struct injection *injection)
{
        CLEANUP(rangemap_deinit) struct rangemap occupied = { 0 };
        CLEANUP(freep) char *directory = NULL;
        const struct inject_options *options = injection->options;

        if (injection->report->n_functions == 0)
                return 0;

        int r = make_directory(options, &directory, injection->fault)
                        ?: find_occupied(injection, &occupied);
        for (size_t i = 0; r == 0 && i < injection->n_sources; i++) {
                struct source *source = injection->sources[i];
                struct objects_request request = {
                        .directory = directory,
                        .machine = source->history->machine,
                        .owner = options->owner,
                        .group = options->group,
                        .is_free = is_free,
                        .userdata = &occupied,
                };

                if (source->n_placements > 0)
                        r = objects_init(&source->objects, &request, source->placements,
                                         source->n_placements, injection->fault);
                injection->report->n_files += source->objects.n_files;
        }
        return r;
}

/*
 * perf opens a file in the mount namespace of the process that mapped it last, if that still lives.
 * A container lacks our files, so there a pid that no process can have maps them once more.
 */
static int add_file_mapping(struct injection *injection, struct added_mapping mapping)
{
        int r = rewriter_add_mapping(injection->rewriter, &mapping);

        if (r < 0 || !task_find(injection, mapping.pid)->has_own_mounts)
                return r;
        mapping.pid = IMPOSSIBLE_PID;
        return rewriter_add_mapping(injection->rewriter, &mapping);
}

static void find_own_mounts(struct injection *injection)
{
        for (size_t i = 0; i < injection->n_tasks; i++) {
                struct task *task = injection->tasks[i];

                task->has_own_mounts =
                        task->n_images > 0 && proc_may_have_own_mounts((pid_t)task->counts.pid);
        }
}

static int add_extra(struct injection *injection, uint32_t pid, uint64_t time,
                     const struct object *object, const struct object_mapping *extra)
{
        struct added_mapping mapping = { pid,           time,         extra->address,  extra->size,
                                         extra->offset, object->path, object->build_id };

        return add_file_mapping(injection, mapping);
}

/* After anonymous memory was mapped in this range, which may have held some. */
static int restore_extras(struct injection *injection, uint32_t pid, uint64_t time,
                          uint64_t address, uint64_t size)
{
        const struct task *task = task_find(injection, pid);
        int r = 0;

        for (const struct range *done = task ? rangemap_next(&task->objects, 0) : NULL;
             r == 0 && done; done = rangemap_next(&task->objects, done->end)) {
                const struct object *object = (const struct object *)(uintptr_t)done->start;

                for (const struct object_mapping *extra = object->extra;
                     r == 0 && extra < object->extra + object->n_extra; extra++)
                        if (extra->address < address + size &&
                            address < extra->address + extra->size)
                                r = add_extra(injection, pid, time + 1, object, extra);
        }
        return r;
}

/* Once for each file in each process image. */
static int add_extras(struct injection *injection, const struct addition *addition,
                      const struct object *object)
{
        struct task *task = task_find(injection, addition->pid);
        const struct range *done =
                rangemap_first_in(&task->objects, (uintptr_t)object, (uintptr_t)object + 1);
        bool reborn = false;
        int r = 0;

        for (size_t i = 0; done && i < task->n_births; i++)
                reborn |=
                        done->time <= task->births[i].time && task->births[i].time < addition->time;
        if (done && !reborn)
                return 0;
        if (done)
                rangemap_remove(&task->objects, done->start);

        for (size_t i = 0; r == 0 && i < object->n_extra; i++)
                r = add_extra(injection, addition->pid, addition->time, object, &object->extra[i]);
        return r
                       ?: rangemap_insert(&task->objects,
                                          &(struct range){ (uintptr_t)object, (uintptr_t)object + 1,
                                                           addition->time, 0 });
}

static int add_one(struct injection *injection, const struct addition *addition)
{
        /* For anonymous memory the kernel gives the address as the offset. */
        struct added_mapping mapping = { addition->pid,
                                         addition->time,
                                         addition->address,
                                         addition->size,
                                         addition->address,
                                         NAMELESS,
                                         NULL };

        if (addition->source) {
                const struct placement *placement =
                        &addition->source->placements[addition->placement];
                const struct object *object = &addition->source->objects.files[placement->object];

                int r = object->n_extra > 0 ? add_extras(injection, addition, object) : 0;
                if (r < 0)
                        return r;
                mapping.offset = placement->offset;
                mapping.path = object->path;
                mapping.build_id = object->build_id;
                return add_file_mapping(injection, mapping);
        }
        return rewriter_add_mapping(injection->rewriter, &mapping)
                       ?: restore_extras(injection, addition->pid, addition->time,
                                         addition->address, addition->size);
}

/* perf sorts records only within rounds, so each of ours goes just before the first that is as
 * late. */
static int add_until(struct injection *injection, uint64_t time)
{
        int r = 0;

        while (r == 0 && injection->n_added < injection->n_additions &&
               injection->additions[injection->n_added].time <= time)
                r = add_one(injection, &injection->additions[injection->n_added++]);
        return r;
}

static int rewrite(struct injection *injection, const struct event *event)
{
        int r = add_until(injection, event->time);
        if (r < 0)
                return r;

        if (injection->n_omitted < injection->n_omissions &&
            injection->omissions[injection->n_omitted] == event->number) {
                injection->n_omitted++;
                return 0;
        }

        r = rewriter_copy(injection->rewriter, event);
        if (r < 0 || event->kind != EVENT_MAPPING)
                return r;
        return restore_extras(injection, event->pid, event->time, event->mapping.address,
                              event->mapping.size);
}

int emit(struct injection *injection)
{
        const struct inject_options *options = injection->options;
        CLEANUP(new_file_deinit) struct new_file file = { .fd = -1 };
        CLEANUP(rewriter_freep) struct rewriter *rewriter = NULL;
        bool traced = recording_facts(injection->recording)->has_trace;

        int r = new_file_init(&file, options->output, 0600);
        if (r == 0 && fchown(file.fd, options->owner, options->group) < 0)
                r = negative_errno();
        if (r < 0)
                return fault_set(injection->fault, r, "cannot write %s: %m", options->output);

        r = write_objects(injection) ?: rewriter_new(injection->recording, file.fd, &rewriter);
        if (r < 0)
                return r;

        find_own_mounts(injection);
        injection->rewriter = rewriter;
        r = injection_pass(injection, rewrite) ?: add_until(injection, traced ? TIME_NEVER : 0)
                    ?: rewriter_finish(rewriter);
        if (r < 0)
                return r;

        r = new_file_commit(&file);
        return r < 0 ? fault_set(injection->fault, r, "cannot write %s: %m", options->output) : 0;
}
