/* SPDX-License-Identifier: MIT */
#include "ctl/query/summary.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/paths.h"
#include "ctl/query/captures.h"
#include "ctl/query/instant.h"
#include "ctl/runtimes/recognize.h"
#include "store/instants.h"

static const char *state_name(const struct history *history)
{
        if (!history->identity.id[0])
                return NULL;
        if (history->provenance.imported)
                return "imported";
        if (history->running)
                return "running";
        if (history->meta.end_reason == END_EXEC || history->meta.end_reason == END_CREDENTIALS ||
            history->meta.end_reason == END_SUSPEND)
                return "replaced";
        return history->meta.end_reason == END_SHUTDOWN ? "detached" : "exited";
}

/* Returns what would capture a stock runtime that reports nothing, or NULL. */
static char *recognize(const struct history *history, struct recognition *recognition)
{
        pid_t pid = (pid_t)history->identity.pid;

        if (!history->running || recognize_process(pid, recognition) < 0) {
                recognize_command(history->provenance.command, recognition);
                recognition->under_run = paths_is_private(history->provenance.socket);
                pid = 0;
        }
        if (history->dump_path || history->timeline.n_versions > 0 || !recognition->runtime->name ||
            recognition->obstacle || recognition->maps_own_dump)
                return NULL;
        return recognize_remedy(pid, recognition);
}

void summary_output_losses(const struct losses *losses, bool remark, struct output *output)
{
        output_begin_object(output, "losses");
        for (enum loss_reason reason = 0; reason < LOSS_REASON_COUNT; reason++) {
                const char *name = loss_reason_name(reason);

                output_count(output, name, NULL, losses->counts[reason]);
                if (remark && losses->counts[reason] > 0)
                        output_remark(output, " (%s: %" PRIu64 ")", name, losses->counts[reason]);
        }
        output_end(output);
}

static void output_process(const struct history *history, const char *recognized, bool row,
                           struct output *output)
{
        const struct identity *identity = &history->identity;
        bool has_pid = identity->pid != CAPTURE_PID_UNKNOWN;

        output_text(output, "id", row ? "ID" : "Id", identity->id[0] ? identity->id : NULL);
        OUTPUT_IF(has_pid, output_count, output, "pid", row ? "PID" : "Pid", identity->pid);
        OUTPUT_IF(has_pid, output_count, output, "inner_pid", NULL, identity->inner_pid);
        if (identity->inner_pid != identity->pid)
                output_remark(output, row ? "/%u" : " (%u in its namespace)", identity->inner_pid);

        output_text(output, "runtime", row ? NULL : "Runtime", history->provenance.runtime);
        output_text(output, "command", row ? NULL : "Command", history->provenance.command);
        output_text(output, "recognized", NULL, recognized);
        if (row)
                output_text(output, NULL, "RUNTIME", history->provenance.runtime ?: recognized ?: history->provenance.command);
        output_text(output, "state", row ? "STATE" : "State", state_name(history));
        output_date(output, "began", row ? NULL : "Began", capture_date(history));
}

static void output_whole_since(const struct history *history, bool row, struct output *output)
{
        uint64_t since = history->files.header.whole_since, ns;

        output_text(output, "whole_since",
                    row         ? "WHOLE SINCE"
                    : since > 0 ? "Whole since"
                                : NULL,
                    since > 0 ? instant_text(history, since).text : NULL);
        output_want_column(output, "WHOLE SINCE", since > 0);
        if (since > 0 && instant_elapsed(history, since, &ns))
                output_remark(output, " (%.3f s)", (double)ns / NS_PER_S);
}

static void output_code(const struct history *history, struct coverage coverage, bool row,
                        struct output *output)
{
        const char *mapped_label = row ? "MAPPED" : "Mapped";

        output_count(output, "functions", row ? "FUNCTIONS" : "Functions", coverage.functions);
        output_count(output, "loads", row ? "LOADS" : "Loads", history->loads);
        output_count(output, "lost", row ? "LOST" : "Lost", losses_total(&history->meta.losses));
        summary_output_losses(&history->meta.losses, !row, output);
        output_flag(output, "lost_unknown", NULL, history->meta.losses.unknown);
        if (history->meta.losses.unknown)
                output_remark(output, row ? "+" : ", and perhaps more that nobody could count");

        output_bytes(output, "named_bytes", row ? "NAMED" : "Named", coverage.named_bytes);
        output_bytes(output, "unknown", row ? "UNKNOWN" : "Unknown", coverage.unknown_bytes);
        output_want_column(output, "UNKNOWN", coverage.unknown_bytes > 0);
        output_bytes(output, "mapped_bytes", history->meta.tracked ? mapped_label : NULL,
                     coverage.mapped_bytes);
        output_flag(output, "tracked", NULL, history->meta.tracked);
        if (!history->meta.tracked)
                output_unknown(output, NULL, mapped_label);
}

uint64_t summary_output(const struct history *history, bool row, struct output *output)
{
        struct recognition recognition = { 0 };
        CLEANUP(freep) char *remedy = recognize(history, &recognition);
        uint64_t time;

        exit_unless_allocated(history_coverage_time(history, &time) == 0);
        output_process(history, recognition.runtime->name, row, output);
        output_code(history, timeline_coverage(&history->timeline, time), row, output);
        output_whole_since(history, row, output);

        output_text(output, "cgroup", row ? "CGROUP" : "Cgroup", history->provenance.cgroup);
        output_want_column(output, "CGROUP", history->identity.inner_pid != history->identity.pid);
        output_text(output, "remedy", row ? "TO CAPTURE" : remedy ? "To capture" : NULL, remedy);
        output_want_column(output, "TO CAPTURE", remedy != NULL);

        const char *reason = remedy ? recognition.failure : NULL;
        if (recognition.locked_in && !history->dump_path)
                reason = SECCOMP_OBSTACLE;
        output_text(output, "reason", row ? "REASON" : reason ? "Reason" : NULL, reason);
        output_want_column(output, "REASON", reason != NULL);
        output_text(output, "path", row ? NULL : "Path", history->path);
        output_text(output, "dump", row ? NULL : "Dump", history->dump_path);
        output_text(output, "clock", row ? NULL : "Clock",
                    clock_kind_name(history->meta.dump_clock));
        return time;
}
