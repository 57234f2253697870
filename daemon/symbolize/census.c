/* SPDX-License-Identifier: MIT */
#include "symbolize/census.h"

#include "base/alloc.h"
#include "base/maps.h"
#include "perfdata/buildids.h"

/* The least size of the huge pages to which programs move their text. */
#define HUGE_PAGE (2 * MIB)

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

        if (maps_memory_kind(path) == MEMORY_MEMFD) {
                xrangemap_cover(&process->memfds, start, end);
                add_jit_memory(process, event->time, start, end);
        } else if (maps_backing(path) == 0) {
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

static void keep_mapping(struct process *process, const struct event *event)
{
        struct mapping mapping = {
                event->number,          event->time,
                event->mapping.address, sum_u64(event->mapping.address, event->mapping.size),
                event->mapping.offset,  .inode = event->mapping.inode
        };
        struct recorded_build_id recorded;

        if (maps_backing(event->mapping.path) != 0)
                mapping.path = allocated(strdup(event->mapping.path));
        if (build_id_of_record(event->raw, &recorded))
                mapping.build_id = recorded.id;
        XAPPEND(process->mappings, process->n_mappings, mapping);
}

static int compare_mappings(const void *left, const void *right)
{
        const struct mapping *a = left, *b = right;

        return compare_u64(a->time, b->time) ?: compare_u64(a->number, b->number);
}

/* A JIT may protect its memory again and again, which changes nothing here. */
static bool is_repetition(const struct process *process, const struct mapping *mapping)
{
        const struct range *whole = rangemap_at(&process->latest_mappings, mapping->start);

        if (mapping->path || !whole || whole->end < mapping->end ||
            process->mappings[whole->value].path)
                return false;
        for (size_t i = 0; i < process->n_births; i++)
                if (whole->time < process->births[i].time &&
                    process->births[i].time <= mapping->time)
                        return false;
        return true;
}

static void replace_mappings(struct process *process, struct range new)
{
        struct timeline *former = &process->former_mappings;
        uint64_t start = new.start;

        for (const struct range *old;
             (old = rangemap_first_in(&process->latest_mappings, start, new.end));
             start = old->end) {
                uint64_t address = max_u64(start, old->start);
                uint64_t size = min_u64(min_u64(new.end, old->end) - address, UINT32_MAX);

                if (old->time < new.time)
                        XAPPEND(former->versions, former->n_versions,
                                (struct version){ address, old->time, new.time, old->value,
                                                  .size = (uint32_t)size });
        }
        xrangemap_assign(&process->latest_mappings, new);
}

DEFINE_COMPARE(compare_beginnings, struct version, begin)

static void index_mappings(struct process *process)
{
        struct timeline *former = &process->former_mappings;

        ARRAY_SORT(process->mappings, process->n_mappings, compare_mappings);
        for (size_t i = 0; i < process->n_mappings; i++) {
                struct mapping *it = &process->mappings[i];
                const struct text *text = process_moved_text(process, it->number);

                if (text) {
                        it->path = allocated(strdup(text->path));
                        it->offset = text->offset;
                        it->inode = 0;
                }
                if (!is_repetition(process, it))
                        replace_mappings(process,
                                         (struct range){ it->start, it->end, it->time, i });
        }
        ARRAY_SORT(former->versions, former->n_versions, compare_beginnings);
        exit_unless_allocated(
                former->n_versions == 0 ||
                index_init(&process->former_index, former, UINT64_MAX, 0, UINT64_MAX) == 0);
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

static void add_command(struct process *process, const struct event *event)
{
        if (event->time < process->command_time)
                return;
        snprintf(process->command, sizeof(process->command), "%s", event->command);
        process->command_time = event->time;
}

static void add_event(struct processes *processes, const struct event *event, bool keep_mappings)
{
        bool dated = event->time != 0 && event->time < FORMAT_UNDATED;

        if (dated) {
                processes->first = min_u64(processes->first, event->time);
                processes->last = max_u64(processes->last, event->time);
        }
        if (event->command && event->pid == event->tid)
                add_command(find_or_add(processes, event->pid), event);
        if (event->kind == EVENT_OTHER)
                return;

        struct process *process = find_or_add(processes, event->pid);
        if (event->kind == EVENT_SAMPLE)
                process->last = max_u64(process->last, dated ? event->time : 0);
        else if (event->kind != EVENT_MAPPING)
                add_birth(processes, process, event);
        else if (event->mapping.executable)
                add_mapping(process, event);
        if (event->kind == EVENT_MAPPING && keep_mappings &&
            (event->mapping.executable || event->pid == IMPOSSIBLE_PID))
                keep_mapping(process, event);
}

DEFINE_COMPARE(compare_births, struct birth, time)

int census_take(struct processes *processes, struct recording *recording, bool keep_mappings)
{
        struct event event;
        int r;

        *processes = (struct processes){ .first = UINT64_MAX };
        for (recording_rewind(recording); (r = recording_next(recording, &event)) > 0;)
                add_event(processes, &event, keep_mappings);

        ARRAY_SORT(processes->births, processes->n_births, compare_births);
        for (size_t i = 0; i < processes->n_births; i++) {
                struct process *process = processes->births[i].process;

                XAPPEND(process->births, process->n_births, processes->births[i]);
        }
        for (struct process *process = NULL; (process = processes_next(processes, process));) {
                find_moved_texts(process);
                index_mappings(process);
        }
        return r;
}
