/* SPDX-License-Identifier: MIT */
#include "symbolize/process.h"

#include "base/alloc.h"

/* Pid reuse can make a circle of parents. */
#define ANCESTORS_MAX 64

/* BPF dates a fork a moment after perf does, so an error in the clocks may swap the two. */
#define FORK_SLACK (100 * NS_PER_US)

/* The least size of the huge pages to which programs move their text. */
#define HUGE_PAGE (2 * MIB)

struct process *processes_next(const struct processes *processes, const struct process *process)
{
        const struct range *next =
                rangemap_next(&processes->by_pid, process ? process->pid + UINT64_C(1) : 0);

        return next ? (struct process *)(uintptr_t)next->value : NULL;
}

struct process *processes_find(const struct processes *processes, uint32_t pid)
{
        const struct range *found = rangemap_at(&processes->by_pid, pid);

        return found ? (struct process *)(uintptr_t)found->value : NULL;
}

static struct process *find_or_add(struct processes *processes, uint32_t pid)
{
        struct process *process = processes_find(processes, pid);

        if (process)
                return process;

        process = xcalloc(1, sizeof(*process));
        *process = (struct process){ .pid = pid, .number = processes->count++ };
        xrangemap_insert(&processes->by_pid,
                         &(struct range){ pid, pid + UINT64_C(1), .value = (uintptr_t)process });
        return process;
}

void processes_deinit(struct processes *processes)
{
        for (struct process *process; (process = processes_next(processes, NULL));) {
                rangemap_remove(&processes->by_pid, process->pid);
                for (size_t i = 0; i < process->n_markers; i++)
                        free(process->markers[i].path);
                rangemap_deinit(&process->jit_memory);
                rangemap_deinit(&process->files);
                rangemap_deinit(&process->memfds);
                for (size_t i = 0; i < process->n_texts; i++)
                        free(process->texts[i].path);
                free(process->texts);
                free(process->births);
                free(process->markers);
                free(process->images);
                free(process);
        }
        free(processes->births);
}

struct image process_life(const struct process *process, uint64_t time, uint64_t slack)
{
        struct image image = { .from = 1, .until = UINT64_MAX };

        for (size_t i = 0; i < process->n_births && image.until == UINT64_MAX; i++) {
                const struct birth *birth = &process->births[i];

                if (birth->time <= time + (birth->parent ? FORK_SLACK : 0) + slack)
                        image.from = birth->time + 1;
                else
                        image.until = birth->time;
        }
        return image;
}

bool process_has_jit_memory(const struct process *process, uint64_t address)
{
        for (int i = 0; process && i < ANCESTORS_MAX; i++, process = process->fork.parent)
                if (rangemap_at(&process->jit_memory, address))
                        return true;
        return false;
}

const struct range *process_file_at(const struct process *process, uint64_t address, uint64_t time)
{
        for (int i = 0; process && i < ANCESTORS_MAX; i++, process = process->fork.parent) {
                const struct range *file = rangemap_at(&process->files, address);

                if (file && file->time <= time)
                        return file;
                if (rangemap_at(&process->jit_memory, address))
                        break;
                time = min_u64(time, process->fork.time);
        }
        return NULL;
}

uint64_t mapping_backing(const char *path)
{
        static const char *const jit_prefixes[] = { "//anon",  "[anon",     "/anon_hugepage",
                                                    "/memfd:", "/dev/zero", "/SYSV",
                                                    "[heap]",  "[stack" };

        for (size_t i = 0; i < N_ELEMENTS(jit_prefixes); i++)
                if (strncmp(path, jit_prefixes[i], strlen(jit_prefixes[i])) == 0)
                        return 0;
        return bytes_hash((struct bytes){ (const uint8_t *)path, strlen(path) }) | 1;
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

static void add_jit_memory(struct process *process, uint64_t time, uint64_t start, uint64_t end)
{
        xrangemap_cover(&process->jit_memory, start, end);

        for (const struct range *file; (file = rangemap_first_in(&process->files, start, end));) {
                struct range replaced = { max_u64(start, file->start), min_u64(end, file->end),
                                          file->time, file->value };

                if (file->time <= time)
                        replaced.value = min_u64(replaced.value, time);
                xrangemap_assign(&process->files, replaced);
                start = replaced.end;
        }
}

static void add_marker(struct process *process, uint64_t time, const char *path)
{
        /* After an exec, a runtime writes its dump anew under the same name. */
        for (size_t i = 0; i < process->n_markers; i++) {
                if (strcmp(process->markers[i].path, path) == 0) {
                        process->markers[i].time = max_u64(process->markers[i].time, time);
                        return;
                }
        }
        XAPPEND(process->markers, process->n_markers,
                (struct marker){ allocated(strdup(path)), time });
}

static void add_mapping(struct process *process, const struct event *event)
{
        const char *path = event->mapping.path;
        uint64_t start = event->mapping.address, end = sum_u64(start, event->mapping.size);
        struct text text = { event->number, event->time, start, end,
                             .offset = event->mapping.offset };

        if (strncmp(path, "/memfd:", strlen("/memfd:")) == 0) {
                xrangemap_cover(&process->memfds, start, end);
                add_jit_memory(process, event->time, start, end);
        } else if (mapping_backing(path) == 0) {
                text.anonymous = true;
                if (start > 0 && (start | end) % HUGE_PAGE == 0)
                        XAPPEND(process->texts, process->n_texts, text);
                else
                        add_jit_memory(process, event->time, start, end);
        } else if (mapping_is_marker(path)) {
                add_marker(process, event->time, path);
        } else {
                xrangemap_assign(&process->files,
                                 (struct range){ start, end, event->time, UINT64_MAX });
                if (align_up(start, HUGE_PAGE) <= end) {
                        text.path = allocated(strdup(path));
                        XAPPEND(process->texts, process->n_texts, text);
                }
        }
}

/* The file that had an address at a time, if it is among the texts. */
static const struct text *find_file_text(const struct process *process, uint64_t address,
                                         uint64_t time)
{
        const struct range *file = rangemap_at(&process->files, address);

        if (!file || file->time > time || file->value <= time ||
            process_life(process, file->time, 0).until < time)
                return NULL;
        for (size_t i = 0; i < process->n_texts; i++) {
                const struct text *text = &process->texts[i];

                if (!text->anonymous && text->time == file->time && text->start <= address &&
                    address < text->end)
                        return text;
        }
        return NULL;
}

/*
 * A program such as Node copies its text to huge pages, and maps those in its place. So whole huge
 * pages that fill a hole in one file's text are that text. All others are JIT memory.
 */
static void find_moved_texts(struct process *process)
{
        for (size_t i = 0; i < process->n_texts; i++) {
                struct text *copy = &process->texts[i];

                if (!copy->anonymous)
                        continue;

                const struct text *below = find_file_text(process, copy->start - 1, copy->time);
                const struct text *above = find_file_text(process, copy->end, copy->time);
                if (below && above && strcmp(below->path, above->path) == 0 &&
                    below->start - below->offset == above->start - above->offset) {
                        copy->path = allocated(strdup(below->path));
                        copy->offset = below->offset + (copy->start - below->start);
                } else {
                        add_jit_memory(process, copy->time, copy->start, copy->end);
                }
        }
}

DEFINE_COMPARE(compare_texts, struct text, number)

const struct text *process_moved_text(const struct process *process, uint64_t number)
{
        const struct text *text =
                process->n_texts == 0 ? NULL
                                      : bsearch(&(struct text){ .number = number }, process->texts,
                                                process->n_texts, sizeof(*text), compare_texts);

        return text && text->anonymous && text->path ? text : NULL;
}

static void add_birth(struct processes *processes, struct process *process,
                      const struct event *event)
{
        struct birth birth = { .time = event->time, .process = process };

        if (event->kind == EVENT_FORK) {
                birth.parent = find_or_add(processes, event->parent_pid);
                birth.parent->last = max_u64(birth.parent->last, event->time);
                process->fork = birth;
        }
        XAPPEND(processes->births, processes->n_births, birth);
}

static void add_event(struct processes *processes, const struct event *event)
{
        bool dated = event->time != 0 && event->time < FORMAT_UNDATED;

        if (dated) {
                processes->first = min_u64(processes->first, event->time);
                processes->last = max_u64(processes->last, event->time);
        }
        if (event->kind == EVENT_OTHER)
                return;

        struct process *process = find_or_add(processes, event->pid);
        if (event->kind == EVENT_SAMPLE)
                process->last = max_u64(process->last, dated ? event->time : 0);
        else if (event->kind != EVENT_MAPPING)
                add_birth(processes, process, event);
        else if (event->mapping.executable)
                add_mapping(process, event);
}

DEFINE_COMPARE(compare_births, struct birth, time)

int processes_init(struct processes *processes, struct recording *recording)
{
        struct event event;
        int r;

        *processes = (struct processes){ .first = UINT64_MAX };
        for (recording_rewind(recording); (r = recording_next(recording, &event)) > 0;)
                add_event(processes, &event);

        ARRAY_SORT(processes->births, processes->n_births, compare_births);
        for (size_t i = 0; i < processes->n_births; i++) {
                struct process *process = processes->births[i].process;

                XAPPEND(process->births, process->n_births, processes->births[i]);
        }
        for (struct process *process = NULL; (process = processes_next(processes, process));)
                find_moved_texts(process);
        return r;
}
