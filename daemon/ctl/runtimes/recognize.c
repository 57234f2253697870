/* SPDX-License-Identifier: MIT */
#include "ctl/runtimes/recognize.h"

#include <ctype.h>
#include <fnmatch.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/maps.h"
#include "base/paths.h"
#include "base/proc.h"
#include "base/text.h"
#include "ctl/process/target.h"
#include "ctl/process/tree.h"
#include "ctl/runtimes/runtimes.h"
#include "store/dumpfile.h"
#include "store/statedir.h"
#include "wire.h"

static const struct runtime unknown;

/* Of the kinds that the tracker knows. The memfd of a diverted dump is mapped only as a marker. */
static bool is_jit_memory(const struct maps_line *mapping)
{
        enum memory_kind kind = maps_memory_kind(mapping->name);

        return (mapping->protection & PROT_EXEC) && kind != MEMORY_NONE &&
               kind != MEMORY_HEAP_OR_STACK && !text_has_prefix(mapping->name, "/memfd:jitdump-");
}

static bool is_seccomp_mark(const struct maps_line *mapping)
{
        return mapping->start == WIRE_SECCOMP_MARK &&
               mapping->end - mapping->start == (uint64_t)getpagesize() &&
               mapping->protection == PROT_NONE && !mapping->shared;
}

static bool is_file_of(const struct runtime *runtime, const char *name)
{
        for (const char *const *pattern = runtime->files; *pattern; pattern++)
                if (fnmatch(*pattern, name, FNM_EXTMATCH) == 0)
                        return true;
        return false;
}

/* Only a runtime that comes before the one found so far takes its place. */
static void consider_file(const char *name, struct recognition *found)
{
        for (const struct runtime *const *it = runtimes; *it && *it != found->runtime; it++) {
                if (is_file_of(*it, name)) {
                        found->runtime = *it;
                        found->obstacle = (*it)->find_obstacle ? (*it)->find_obstacle(name) : NULL;
                        return;
                }
        }
}

static bool is_dump_of(const char *name, pid_t pid)
{
        return strcmp(name, TEXT_PRINT(32, STATEDIR_DUMP_FORMAT, (unsigned)pid)) == 0;
}

/* A process keeps its capture's dump mapped after that capture has ended. */
static bool is_in_capture_of(const char *path, pid_t pid)
{
        char *copy = strdupa(path);

        *(strrchr(copy, '/') ?: copy) = '\0';
        return statedir_id_pid(basename(copy)) == (uint32_t)pid;
}

static bool is_empty_dump(const char *path)
{
        struct stat file;

        return stat(path, &file) == 0 && file.st_size <= (off_t)sizeof(struct dump_header);
}

/* Alpine calls the file by the loader's name. Of glibc, libc.so is only a script for the linker. */
static bool is_musl(const char *name)
{
        return text_has_prefix(name, "ld-musl-") || strcmp(name, "libc.so") == 0;
}

static bool has_musl_adapters(void)
{
        CLEANUP(freep) char *path = paths_adapter(PRELOAD_STEM MUSL_SUFFIX);

        return path && access(path, F_OK) == 0;
}

/* musl says nothing of a library in LD_PRELOAD that it cannot find. */
static void judge_musl(const struct target *target, struct recognition *found)
{
        CLEANUP(freep) char *preloads = target_getenv(target, "LD_PRELOAD");

        found->obstacle = found->obstacle ?: found->runtime->musl_obstacle;
        if (found->under_run || found->obstacle)
                return;
        if (found->lacks_musl_adapter)
                found->obstacle = NO_MUSL_ADAPTERS;
        else if (preloads && strstr(preloads, PRELOAD_STEM))
                found->failure = "musl has not found " PRELOAD_STEM "-${PLATFORM}.so; LD_PRELOAD "
                                 "and a container's mounts must have that very name, unexpanded";
}

static void judge_adapters(pid_t pid, struct recognition *found)
{
        CLEANUP(target_deinit) struct target target = { 0 };
        const struct runtime *runtime = found->runtime;

        found->lacks_musl_adapter = found->has_musl && !found->under_run && !has_musl_adapters();
        if (runtime == &unknown || target_init(&target, pid) < 0)
                return;
        if (found->has_musl)
                judge_musl(&target, found);
        if (!found->under_run || !runtime->why_no_adapter)
                return;

        CLEANUP(freep) char *agent = adapters_for_libc(runtime->adapter, found->has_musl);
        if (!target_maps(&target, agent))
                found->failure =
                        found->has_musl
                                ? "it could not load its agent for musl from beside " PRELOAD_STEM
                                          MUSL_SUFFIX ", or is still starting"
                                : runtime->why_no_adapter;
}

int recognize_process(pid_t pid, struct recognition *ret_recognition)
{
        CLEANUP(fclosep) FILE *maps = proc_fopen(pid, "maps");
        CLEANUP(freep) char *line = NULL;
        struct recognition found = { .runtime = &unknown };
        struct proc_status status;
        bool stacks_are_executable = false;
        size_t size = 0;

        *ret_recognition = found;
        if (!maps)
                return errno == ENOENT ? -ESRCH : negative_errno();

        int r = proc_read_status(pid, &status);
        if (r < 0)
                return r;

        while (getline(&line, &size, maps) > 0) {
                struct maps_line mapping = maps_parse_line(line);

                found.locked_in |= is_seccomp_mark(&mapping);
                if (!(mapping.protection & PROT_EXEC))
                        continue;
                found.has_jit_memory |= is_jit_memory(&mapping);
                stacks_are_executable |= strcmp(mapping.name, "[stack]") == 0;

                const char *path = maps_file_path(&mapping);
                if (!path)
                        continue;

                const char *name = basename(path);
                consider_file(name, &found);
                found.has_musl |= is_musl(name);
                found.under_run |= fnmatch(PRELOAD_STEM "*.so", name, 0) == 0;
                if (is_dump_of(name, pid) || is_dump_of(name, status.inner_pid)) {
                        found.maps_own_dump |= !is_in_capture_of(path, pid);
                        found.has_reported |= !is_empty_dump(path);
                }
        }
        /* Those of its threads then look like JIT memory. */
        found.has_jit_memory &= !stacks_are_executable;
        if (ferror(maps))
                return negative_errno();
        judge_adapters(pid, &found);
        if (found.locked_in && !found.obstacle)
                found.obstacle = SECCOMP_OBSTACLE;
        *ret_recognition = found;
        return 0;
}

/* Its first argument, or its title, as a new string; or NULL. */
static char *read_first_word(pid_t pid)
{
        CLEANUP(fclosep) FILE *file = proc_fopen(pid, "cmdline");
        CLEANUP(freep) char *word = NULL;
        size_t size = 0;

        return file && getdelim(&word, &size, '\0', file) > 0 ? STEAL(word) : NULL;
}

bool recognize_is_helper(pid_t pid, const struct recognition *recognition)
{
        CLEANUP(freep) char *title = recognition->runtime->is_helper ? read_first_word(pid) : NULL;

        return title && !recognition->has_jit_memory && recognition->runtime->is_helper(title);
}

bool recognize_is_master(pid_t pid, const struct recognition *recognition)
{
        CLEANUP(tree_deinit) struct tree tree = { 0 };
        const struct runtime *runtime = recognition->runtime;

        if (!recognition->under_run || recognition->has_jit_memory || recognition->obstacle ||
            runtime->load_agent || runtime->only_call_stacks)
                return false;
        tree_add(&tree, pid);
        tree_add_descendants(&tree);
        return tree.n_pids > 1;
}

uint64_t recognize_resident_code(pid_t pid)
{
        CLEANUP(fclosep) FILE *smaps = proc_fopen(pid, "smaps");
        CLEANUP(freep) char *line = NULL;
        uint64_t kib = 0;
        bool counts = false;
        size_t size = 0;

        while (smaps && getline(&line, &size, smaps) > 0) {
                /* A mapping's line is followed by its figures, whose titles have a capital. */
                if (!isupper((unsigned char)line[0])) {
                        struct maps_line mapping = maps_parse_line(line);

                        counts = is_jit_memory(&mapping);
                } else if (counts && text_has_prefix(line, "Rss:")) {
                        kib += strtoull(line + strlen("Rss:"), NULL, 10);
                }
        }
        return kib << 10;
}

void recognize_command(const char *command, struct recognition *ret_recognition)
{
        *ret_recognition = (struct recognition){ .runtime = &unknown };
        for (const struct runtime *const *it = runtimes; *it && command; it++)
                if ((*it)->launcher && strcmp((*it)->launcher, command) == 0)
                        ret_recognition->runtime = *it;
        consider_file(command ?: "", ret_recognition);
}

static bool can_be_repeated(const struct runtime *runtime, const char *first_word)
{
        if (runtime->arguments == ARGUMENTS_MAY_BE_A_TITLE)
                return is_file_of(runtime, basename(first_word));
        return runtime != &unknown && runtime->arguments == ARGUMENTS_KEPT;
}

static bool needs_stack_switch(const struct recognition *recognition)
{
        const struct runtime *runtime = recognition->runtime;

        return runtime->only_call_stacks ||
               (recognition->for_call_stacks && (runtime->has_stack_switch || runtime == &unknown));
}

char *recognize_remedy(pid_t pid, const struct recognition *recognition)
{
        if (recognition->obstacle)
                return NULL;
        if (pid != 0 && recognition->runtime->load_agent)
                return allocated(text_format("jitdumpctl attach %d", pid));
        if (recognition->under_run && !recognition->runtime->only_call_stacks)
                return NULL;

        const char *run = needs_stack_switch(recognition) ? "jitdumpctl run --call-stacks --"
                                                          : "jitdumpctl run --";
        CLEANUP(freep) char *word = read_first_word(pid);
        CLEANUP(freep)
        char *command =
                word && can_be_repeated(recognition->runtime, word) ? target_command(pid) : NULL;

        return allocated(text_format("%s %s", run, command ?: "COMMAND"));
}
