/* SPDX-License-Identifier: MIT */
#include "symbolize/process.h"

#include "base/alloc.h"

/* Pid reuse can make a circle of parents. */
#define ANCESTORS_MAX 64

/* BPF dates a fork a moment after perf does, so an error in the clocks may swap the two. */
#define FORK_SLACK (100 * NS_PER_US)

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
                for (size_t i = 0; i < process->n_mappings; i++)
                        free(process->mappings[i].path);
                free(process->mappings);
                rangemap_deinit(&process->latest_mappings);
                index_deinit(&process->former_index);
                timeline_deinit(&process->former_mappings);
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

const char *process_command(const struct process *process)
{
        for (int i = 0; process && i < ANCESTORS_MAX; i++, process = process->fork.parent)
                if (process->command[0] && process->command_time >= process->fork.time)
                        return process->command;
        return "";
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

static const struct mapping *find_own_mapping(const struct process *process, uint64_t address,
                                              uint64_t time)
{
        const struct range *latest = rangemap_at(&process->latest_mappings, address);

        if (!latest || latest->time <= time)
                return latest ? &process->mappings[latest->value] : NULL;

        const struct version *former = index_find(&process->former_index, address, time).version;
        return former ? &process->mappings[former->locator] : NULL;
}

uint64_t process_mapping_end(const struct process *process, uint64_t address, uint64_t time)
{
        const struct range *latest = rangemap_at(&process->latest_mappings, address);
        uint64_t end = TIME_NEVER;

        for (size_t i = process->n_births; i-- > 0 && process->births[i].time >= time;)
                end = max_u64(process->births[i].time, time + 1);
        if (!latest || latest->time <= time)
                return end;
        return index_next_change(&process->former_index, address, 1, time + 1,
                                 min_u64(end, latest->time));
}

const struct mapping *process_mapping_at(const struct process *process, uint64_t address,
                                         uint64_t time)
{
        for (int i = 0; process && i < ANCESTORS_MAX; i++) {
                const struct mapping *mapping = find_own_mapping(process, address, time);
                const struct birth *birth = NULL;

                for (size_t j = 0; j < process->n_births && process->births[j].time <= time; j++)
                        birth = &process->births[j];
                if (!birth || (mapping && mapping->time >= birth->time))
                        return mapping;
                process = birth->parent;
                time = birth->time;
        }
        return NULL;
}

void birth_list_files(const struct birth *birth, struct rangemap *files)
{
        const struct process *owner = birth->parent;
        const struct range *file;

        for (int i = 0; owner && i < ANCESTORS_MAX; i++, owner = owner->fork.parent)
                RANGEMAP_FOREACH(file, &owner->files)
                        if (file->value > birth->time &&
                            process_file_at(birth->parent, file->start, birth->time) == file)
                                xrangemap_cover(files, file->start, file->end);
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
