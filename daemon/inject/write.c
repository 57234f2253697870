/* SPDX-License-Identifier: MIT */
#include "inject/write.h"

#include "base/alloc.h"
#include "inject/heads.h"
#include "inject/plan.h"
#include "perfdata/rewriter.h"

static int write_addition(const struct plan *plan, struct rewriter *rewriter,
                          const struct change *addition)
{
        const char *nameless = addition->kind == CHANGE_UNKNOWN ? "[unknown]" : "//anon";
        struct added_mapping mapping = {
                .pid = addition->pid,
                .time = max_u64(addition->time, plan->earliest),
                .address = addition->mapping.address,
                .size = addition->mapping.size,
                .offset = addition->mapping.offset,
                .path = addition->object ? addition->object->path : nameless,
                .build_id = addition->object ? addition->object->build_id : NULL,
                .hidden = addition->hidden,
        };

        int r = rewriter_add_mapping(rewriter, &mapping);
        if (r < 0 || !addition->object || !rangemap_at(&plan->contained, addition->pid))
                return r;

        /*
         * perf opens a file in the mount namespace of the process that mapped it last, if that
         * still lives. A container lacks our files, so a pid that no process can have maps them
         * once more.
         */
        mapping.pid = IMPOSSIBLE_PID;
        mapping.hidden = false;
        return rewriter_add_mapping(rewriter, &mapping);
}

/* perf sorts records only within rounds, so ours go just before the first that is as late. */
static int write_additions(struct plan *plan, struct rewriter *rewriter, uint64_t until)
{
        int r = 0;

        while (r == 0 && plan->n_written < plan->additions.count &&
               plan->additions.all[plan->n_written].time <= until)
                r = write_addition(plan, rewriter, &plan->additions.all[plan->n_written++]);
        return r;
}

/* Text that was moved to huge pages is its file's again, so that perf finds its symbols. */
static int write_event(const struct plan *plan, const struct processes *processes,
                       struct stacks *stacks, struct rewriter *rewriter, const struct event *event)
{
        const struct process *process = processes_find(processes, event->pid);
        const struct chain *chain =
                process && stacks ? stacks_unwind(stacks, process, event) : NULL;

        if (chain)
                return rewriter_copy_unwound(rewriter, event, stacks->ip, chain->addresses,
                                             chain->count);
        if (event->kind != EVENT_MAPPING)
                return rewriter_copy(rewriter, event);
        if (rangemap_at(&plan->omissions, event->number))
                return 0;

        const struct text *text = process ? process_moved_text(process, event->number) : NULL;
        if (!text)
                return rewriter_copy(rewriter, event);
        return rewriter_add_mapping(rewriter,
                                    &(struct added_mapping){ event->pid, event->time, text->start,
                                                             text->end - text->start, text->offset,
                                                             .path = text->path });
}

int write_recording(struct recording *recording, const struct processes *processes,
                    const struct hits *hits, const struct code *code, struct stacks *stacks,
                    const char *histories, int fd)
{
        CLEANUP(plan_deinit) struct plan plan = { 0 };
        CLEANUP(rewriter_freep) struct rewriter *rewriter = NULL;
        bool traced = recording->header.info.has_trace;
        struct event event;

        plan_init(&plan, &recording->header.info, processes, hits, code, stacks);

        int r = rewriter_new(recording, fd, stacks != NULL, &rewriter);
        recording_rewind(recording);
        while (r == 0 && (r = recording_next(recording, &event)) > 0) {
                r = write_additions(&plan, rewriter, event.time)
                            ?: write_event(&plan, processes, stacks, rewriter, &event);
        }
        if (r == 0 && traced)
                r = write_additions(&plan, rewriter, TIME_NEVER);
        if (r == 0 && histories)
                r = rewriter_add_mapping(rewriter,
                                         &(struct added_mapping){ IMPOSSIBLE_PID, processes->last,
                                                                  .size = 1, .path = histories,
                                                                  .is_data = true });
        return r ?: rewriter_finish(rewriter);
}
