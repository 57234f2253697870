/* SPDX-License-Identifier: MIT */
#include "ctl/query/summary.h"

#include <inttypes.h>

#include "base/log.h"
#include "ctl/query/captures.h"

static const char *state_name(const struct history *history)
{
        if (!history->identity.id[0])
                return NULL;
        if (history->imported)
                return "imported";
        if (history->running)
                return "running";
        if (history->end_reason == END_EXEC || history->end_reason == END_CREDENTIALS)
                return "replaced";
        return history->end_reason == END_SHUTDOWN ? "detached" : "exited";
}

static bool copy_text(const char *text, char **ret_copy)
{
        *ret_copy = text ? strdup(text) : NULL;
        return !text || *ret_copy;
}

static bool summary_recognize(struct summary *summary, const struct history *history)
{
        struct recognition *recognition = &summary->recognition;
        pid_t pid = (pid_t)history->identity.pid;

        if (!history->running || recognize_process(pid, recognition) < 0) {
                recognize_command(history->command, recognition);
                pid = 0;
        }
        if (history->dump_path || history->timeline.n_versions > 0 || !recognition->name ||
            recognition->obstacle || recognition->maps_own_dump)
                return true;

        summary->remedy = recognize_remedy(pid, recognition);
        return summary->remedy;
}

int summary_init(struct summary *summary, const struct history *history)
{
        *summary = (struct summary){
                .identity = history->identity,
                .state = state_name(history),
                .dump_clock = history->dump_clock,
                .date = capture_date(history),
                .import_date = history->import_date,
                .loads = history->loads,
                .losses = history->losses,
                .tracked = history->tracked,
        };

        if (history_coverage_time(history, &summary->coverage_time) < 0 ||
            !copy_text(history->path, &summary->path) ||
            !copy_text(history->dump_path, &summary->dump_path) ||
            !copy_text(history->runtime, &summary->runtime) ||
            !copy_text(history->command, &summary->command) ||
            !copy_text(history->cgroup, &summary->cgroup) || !summary_recognize(summary, history)) {
                summary_deinit(summary);
                return log_errno(-ENOMEM, "cannot read %s: %m", history->path);
        }
        summary->coverage = timeline_coverage(&history->timeline, summary->coverage_time);
        return 0;
}

void summary_deinit(struct summary *summary)
{
        free(summary->path);
        free(summary->dump_path);
        free(summary->runtime);
        free(summary->command);
        free(summary->cgroup);
        free(summary->remedy);
        *summary = (struct summary){ 0 };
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

static void output_process(const struct summary *summary, bool row, struct output *output)
{
        const struct identity *identity = &summary->identity;

        output_text(output, "id", row ? "ID" : "Id", identity->id[0] ? identity->id : NULL);
        if (identity->pid == CAPTURE_PID_UNKNOWN) {
                output_unknown(output, "pid", row ? "PID" : "Pid");
                output_unknown(output, "inner_pid", NULL);
        } else {
                output_count(output, "pid", row ? "PID" : "Pid", identity->pid);
                output_count(output, "inner_pid", NULL, identity->inner_pid);
        }
        if (summary_in_container(summary))
                output_remark(output, row ? "/%u" : " (%u in its namespace)", identity->inner_pid);

        output_text(output, "runtime", row ? NULL : "Runtime", summary->runtime);
        output_text(output, "command", row ? NULL : "Command", summary->command);
        output_text(output, "recognized", NULL, summary->recognition.name);
        if (row)
                output_text(output, NULL, "RUNTIME", summary->runtime ?: summary->recognition.name ?: summary->command);
        output_text(output, "state", row ? "STATE" : "State", summary->state);
        output_date(output, "began", row ? NULL : "Began", summary->date);
}

static void output_code(const struct summary *summary, bool row, struct output *output)
{
        const struct coverage *coverage = &summary->coverage;
        const char *mapped_label = row ? "MAPPED" : "Mapped";

        output_count(output, "functions", row ? "FUNCTIONS" : "Functions", coverage->functions);
        output_count(output, "loads", row ? "LOADS" : "Loads", summary->loads);
        output_count(output, "lost", row ? "LOST" : "Lost", losses_total(&summary->losses));
        summary_output_losses(&summary->losses, !row, output);
        output_flag(output, "lost_unknown", NULL, summary->losses.unknown);
        if (summary->losses.unknown)
                output_remark(output, row ? "+" : ", and perhaps more that nobody could count");

        output_bytes(output, "named_bytes", row ? "NAMED" : "Named", coverage->named_bytes);
        output_bytes(output, "mapped_bytes", summary->tracked ? mapped_label : NULL,
                     coverage->mapped_bytes);
        output_flag(output, "tracked", NULL, summary->tracked);
        if (!summary->tracked)
                output_unknown(output, NULL, mapped_label);
}

void summary_output(const struct summary *summary, enum summary_form form, struct output *output)
{
        bool row = !(form & SUMMARY_LINES);
        const char *cgroup_label = row ? NULL : "Cgroup";
        const char *remedy_label = row || !summary->remedy ? NULL : "To capture";

        if (form & SUMMARY_WITH_CGROUP)
                cgroup_label = "CGROUP";
        if (form & SUMMARY_WITH_REMEDY)
                remedy_label = "TO CAPTURE";

        output_process(summary, row, output);
        output_code(summary, row, output);
        output_text(output, "cgroup", cgroup_label, summary->cgroup);
        output_text(output, "remedy", remedy_label, summary->remedy);
        output_text(output, "path", row ? NULL : "Path", summary->path);
        output_text(output, "dump", row ? NULL : "Dump", summary->dump_path);
        output_text(output, "clock", row ? NULL : "Clock", clock_kind_name(summary->dump_clock));
}
