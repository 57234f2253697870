/* SPDX-License-Identifier: MIT */
#include "ctl/launch/silence.h"

#include "base/alloc.h"
#include "base/log.h"
#include "base/now.h"
#include "base/proc.h"
#include "ctl/cli/control.h"
#include "ctl/query/captures.h"
#include "ctl/runtimes/recognize.h"

/* A JVM can take seconds to touch its heap, between its first stub and its first report. */
#define PATIENCE (10 * NS_PER_S)

/* What a runtime may have without having compiled anything: its stubs, and callbacks for C. */
#define GLUE_MAX (64U << 10)

struct suspect {
        pid_t pid;
        struct recognition found;
        uint64_t first_seen, last_seen;
};

void silence_deinit(struct silence *silence)
{
        tree_deinit(&silence->cleared);
        free(silence->suspects);
        free(silence->told);
        *silence = (struct silence){ 0 };
}

static bool is_told(const struct silence *silence, const struct runtime *runtime)
{
        for (size_t i = 0; i < silence->n_told; i++)
                if (silence->told[i] == runtime)
                        return true;
        return false;
}

/* Such code is for the parent to report. */
static bool has_inherited_code(pid_t pid)
{
        struct proc_status status;
        struct recognition parent;

        if (proc_is_mere_fork(pid) == 0)
                return false;
        return proc_read_status(pid, &status) < 0 ||
               recognize_process(status.parent, &parent) < 0 || parent.has_jit_memory;
}

static bool should_report(const struct silence *silence, pid_t pid, const struct recognition *found)
{
        const struct runtime *runtime = found->runtime;

        /* Of a seccomp filter, the user is told at once. */
        if ((!runtime->name && !found->lacks_musl_adapter) || !found->has_jit_memory ||
            found->locked_in ||
            (runtime->only_call_stacks && (!silence->call_stacks || found->obstacle)) ||
            is_told(silence, runtime) || has_inherited_code(pid))
                return false;
        return !runtime->name || runtime->starts_with_code ||
               recognize_resident_code(pid) >= GLUE_MAX;
}

static const char *find_cause(const struct recognition *found)
{
        if (found->obstacle)
                return found->obstacle;
        if (found->lacks_musl_adapter)
                return NO_MUSL_ADAPTERS;
        if (!found->under_run && !found->failure)
                return "it has not loaded " PRELOAD_ADAPTER
                       "; a wrapper may have cleared LD_PRELOAD, or it is static or setuid";
        return found->failure
                       ?: "its own settings may have switched reporting off, or this version may "
                          "not be supported";
}

static void note_reports(struct history **history, void *has_reported)
{
        *(bool *)has_reported |= (*history)->timeline.n_versions > 0 || (*history)->loads > 0 ||
                                 losses_total(&(*history)->meta.losses) > 0;
}

/* The captures have the last word, as a process need not have mapped its dump. */
static void judge(struct silence *silence, const struct suspect *suspect)
{
        CLEANUP(captures_deinit) struct captures captures = { 0 };
        const struct runtime *runtime = suspect->found.runtime;
        bool has_reported = false;

        if (is_told(silence, runtime) ||
            suspect->last_seen - suspect->first_seen < SILENCE_CONFIRM_MS * NS_PER_MS)
                return;
        if (captures_init(&captures) < 0 || control_is_behind(captures.status) ||
            captures_walk(&captures, (uint32_t)suspect->pid, note_reports, &has_reported) < 0 ||
            has_reported)
                return;
        if (!suspect->found.under_run && adapters_warn_if_missing())
                return;

        const char *proviso =
                suspect->found.obstacle || runtime->only_call_stacks ? NULL : runtime->proviso;
        log_warning("process %d is %s, and has reported none of its JIT code: %s%s%s", suspect->pid,
                    runtime->title ?: "a program", find_cause(&suspect->found),
                    proviso ? "; also, " : "", proviso ?: "");
        XAPPEND(silence->told, silence->n_told, runtime);
}

static struct suspect *find_suspect(const struct silence *silence, pid_t pid)
{
        for (size_t i = 0; i < silence->n_suspects; i++)
                if (silence->suspects[i].pid == pid)
                        return &silence->suspects[i];
        return NULL;
}

static void drop(struct silence *silence, struct suspect *suspect)
{
        *suspect = silence->suspects[--silence->n_suspects];
}

/* Returns whether it needs no further look. */
static bool examine(struct silence *silence, pid_t pid)
{
        struct suspect *suspect = find_suspect(silence, pid);
        struct recognition found;

        if (recognize_process(pid, &found) < 0)
                return false;
        if (found.has_reported) {
                if (suspect)
                        drop(silence, suspect);
                return true;
        }
        if (!should_report(silence, pid, &found))
                return false;

        uint64_t now = now_ns(CLOCK_MONOTONIC);
        struct suspect seen = { pid, found, suspect ? suspect->first_seen : now, now };
        if (suspect)
                *suspect = seen;
        else
                XAPPEND(silence->suspects, silence->n_suspects, seen);
        return false;
}

bool silence_look(struct silence *silence, const struct tree *processes)
{
        uint64_t start = now_ns(CLOCK_MONOTONIC);
        struct tree cleared = { 0 };
        bool found_new = false;

        /* Reading the maps of a process holds up its own mmap(). */
        for (size_t i = 0; i < processes->n_pids; i++)
                if (tree_has(&silence->cleared, processes->pids[i]) ||
                    examine(silence, processes->pids[i]))
                        tree_add(&cleared, processes->pids[i]);

        for (size_t i = silence->n_suspects; i-- > 0;) {
                struct suspect *suspect = &silence->suspects[i];

                found_new |= suspect->first_seen >= start;
                if (suspect->first_seen + PATIENCE > start)
                        continue;
                judge(silence, suspect);
                tree_add(&cleared, suspect->pid);
                drop(silence, suspect);
        }
        tree_deinit(&silence->cleared);
        silence->cleared = cleared;
        return found_new;
}

void silence_finish(struct silence *silence)
{
        for (size_t i = 0; i < silence->n_suspects; i++)
                judge(silence, &silence->suspects[i]);
        silence->n_suspects = 0;
}
