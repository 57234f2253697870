/* SPDX-License-Identifier: MIT */
#include <search.h>

#include "base/buffer.h"
#include "perfdata/injection.h"

/* Pid reuse can make a circle of parents. */
#define ANCESTORS_MAX 64

static int compare_pids(const void *a, const void *b)
{
        return compare_u64(*(const uint32_t *)a, *(const uint32_t *)b); /* A task begins with it. */
}

struct task *task_find(struct injection *injection, uint32_t pid)
{
        if (!injection->recent_task || injection->recent_task->counts.pid != pid) {
                struct task **found = tfind(&pid, &injection->tasks_by_pid, compare_pids);

                injection->recent_task = found ? *found : NULL;
        }
        return injection->recent_task;
}

static struct task *task_get(struct injection *injection, uint32_t pid)
{
        struct task *task = task_find(injection, pid);

        if (task)
                return task;
        if (array_grow(&injection->tasks, injection->n_tasks, sizeof(void *)) < 0 ||
            !(task = calloc(1, sizeof(*task))))
                return NULL;

        task->counts.pid = pid;
        if (!tsearch(task, &injection->tasks_by_pid, compare_pids)) {
                free(task);
                return NULL;
        }
        return injection->tasks[injection->n_tasks++] = task;
}

static void task_free(void *pointer)
{
        struct task *task = pointer;

        for (size_t i = 0; i < task->n_markers; i++)
                free(task->markers[i].path);
        for (size_t i = 0; i < task->n_images; i++)
                rangemap_deinit(&task->images[i].needed);
        rangemap_deinit(&task->jit_memory);
        rangemap_deinit(&task->files);
        rangemap_deinit(&task->objects);
        free(task->births);
        free(task->markers);
        free(task->images);
        free(task->mappings);
        free(task);
}

void tasks_deinit(struct injection *injection)
{
        tdestroy(injection->tasks_by_pid, task_free);
        free(injection->tasks);
}

bool task_has_jit_memory(const struct task *task, uint64_t address)
{
        for (int i = 0; task && i < ANCESTORS_MAX; i++, task = task->parent)
                if (rangemap_first_in(&task->jit_memory, address, address + 1))
                        return true;
        return false;
}

uint64_t mapping_backing(const char *path)
{
        static const char *const jit_prefixes[] = { "//anon",  "[anon",     "/anon_hugepage",
                                                    "/memfd:", "/dev/zero", "/SYSV",
                                                    "[heap]",  "[stack" };
        uint64_t hash = 5381;

        for (size_t i = 0; i < N_ELEMENTS(jit_prefixes); i++)
                if (strncmp(path, jit_prefixes[i], strlen(jit_prefixes[i])) == 0)
                        return 0;
        while (*path)
                hash = hash * 33 + (uint8_t)*path++;
        return hash | 1;
}

static bool mapping_is_marker(const char *path)
{
        const char *name = strrchr(path, '/');

        if (!name || strncmp(name, "/jit-", 5) != 0)
                return false;

        size_t digits = strspn(name + 5, "0123456789");
        return digits > 0 && (strcmp(name + 5 + digits, ".dump") == 0 ||
                              strcmp(name + 5 + digits, ".dump (deleted)") == 0);
}

static int note_file(struct task *task, struct range file)
{
        rangemap_remove_all_in(&task->files, file.start, file.end);
        return file.start < file.end ? rangemap_insert(&task->files, &file) : 0;
}

static int note_mapping(struct task *task, const struct event *event)
{
        uint64_t start = event->mapping.address;
        uint64_t end = sum_u64(start, event->mapping.size);

        if (!event->mapping.executable)
                return 0;
        if (mapping_backing(event->mapping.path) == 0)
                return rangemap_cover(&task->jit_memory, start, end);
        if (!mapping_is_marker(event->mapping.path))
                return note_file(task, (struct range){ start, end, event->time, 0 });

        /* After an exec, a runtime writes its dump anew under the same name. */
        for (size_t i = 0; i < task->n_markers; i++) {
                if (strcmp(task->markers[i].path, event->mapping.path) == 0) {
                        task->markers[i].time = max_u64(task->markers[i].time, event->time);
                        return 0;
                }
        }
        if (array_grow(&task->markers, task->n_markers, sizeof(struct marker)) < 0)
                return -ENOMEM;

        char *path = strdup(event->mapping.path);
        if (!path)
                return -ENOMEM;
        task->markers[task->n_markers++] = (struct marker){ .path = path, .time = event->time };
        return 0;
}

static int survey(struct injection *injection, const struct event *event)
{
        if (event->time != 0) {
                injection->first = min_u64(injection->first, event->time);
                injection->last = max_u64(injection->last, event->time);
        }
        if (event->kind == EVENT_OTHER)
                return 0;

        struct task *task = task_get(injection, event->pid);
        if (!task)
                return -ENOMEM;
        if (event->kind == EVENT_SAMPLE)
                return 0;
        if (event->kind == EVENT_MAPPING)
                return note_mapping(task, event);

        struct birth birth = { .time = event->time, .task = task };
        if (event->kind == EVENT_FORK) {
                birth.parent = task->parent = task_get(injection, event->parent_pid);
                if (!birth.parent)
                        return -ENOMEM;
        }
        return ARRAY_APPEND(task->births, task->n_births, birth);
}

int births_compare(const void *a, const void *b)
{
        return compare_u64(((const struct birth *)a)->time, ((const struct birth *)b)->time);
}

static int compare_tasks(const void *a, const void *b)
{
        return compare_pids(*(void *const *)a, *(void *const *)b);
}

int tasks_survey(struct injection *injection)
{
        injection->first = TIME_NEVER;

        int r = injection_pass(injection, survey);
        if (r < 0)
                return r;

        if (!injection->tasks)
                return 0;
        qsort(injection->tasks, injection->n_tasks, sizeof(void *), compare_tasks);
        for (size_t i = 0; i < injection->n_tasks; i++) {
                struct task *task = injection->tasks[i];

                if (task->births)
                        qsort(task->births, task->n_births, sizeof(struct birth), births_compare);
        }
        return 0;
}
