/* SPDX-License-Identifier: MIT */
#include "base/log.h"
#include "base/paths.h"
#include "ctl/cli/control.h"
#include "ctl/cli/verb.h"
#include "ctl/query/summary.h"
#include "ctl/service/disk.h"

static const char *perf_command(const json_object *status)
{
        json_object *converts = json_member(json_member(status, "counter"), "perf_converts");

        if (control_clock(status) != CLOCK_KIND_COUNTER)
                return "perf record -k mono -- COMMAND";
        if (converts && !json_object_get_boolean(converts))
                return "JITDUMP_USE_ARCH_TIMESTAMP=0 perf record -k mono -- COMMAND";
        return "perf record -- COMMAND";
}

static void output_clock(const json_object *status, struct output *output)
{
        json_object *counter = json_member(status, "counter");

        output_text(output, "clock", "Clock", json_text(status, "clock"));
        output_text(output, "clock_reason", "Reason", json_text(status, "clock_reason"));
        output_text(output, "perf_command", "Record with", perf_command(status));
        output_text(output, NULL, "Then name with", "jitdumpctl inject -i perf.data -o named.data");

        output_begin_object(output, "counter");
        output_count(output, "hz", "Counter", json_count(counter, "hz"));
        output_remark(output, " Hz");
        output_text(output, "source", "Rate from", json_text(counter, "source"));
        output_flag(output, "invariant", "Invariant", json_flag(counter, "invariant"));
        OUTPUT_IF(json_member(counter, "perf_converts"), output_flag, output, "perf_converts", NULL,
                  json_flag(counter, "perf_converts"));
        output_end(output);
}

static void output_tracker(const json_object *tracker, struct output *output)
{
        const char *reason = json_text(tracker, "reason");

        output_begin_object(output, "tracker");
        output_flag(output, "active", "BPF active", json_flag(tracker, "active"));
        output_text(output, "reason", NULL, reason);
        if (reason)
                output_remark(output, " (%s)", reason);
        output_text(output, "mode", "Tracking", json_text(tracker, "mode"));
        output_count(output, "events_dropped", "Events dropped",
                     json_count(tracker, "events_dropped"));
        output_end(output);
}

static void output_work(const json_object *status, struct output *output)
{
        struct losses losses = control_losses(json_member(status, "losses"));
        const char *problem;

        output_flag(output, "caught_up", "Caught up", !control_is_behind(status));
        output_count(output, "clients", "Clients", json_count(status, "clients"));
        output_count(output, "captures", "Open captures", json_count(status, "captures"));
        output_count(output, "records_stored", "Records stored",
                     json_count(status, "records_stored"));
        output_count(output, "records_lost", "Records lost", json_count(status, "records_lost"));
        summary_output_losses(&losses, true, output);

        output_begin_list(output, "problems");
        for (size_t i = 0; (problem = json_text_at(json_member(status, "problems"), i)); i++)
                output_text(output, "", "Problem", problem);
        output_end(output);
}

static int show_status(char **operands, bool json)
{
        CLEANUP(json_object_putp) json_object *status = NULL;
        CLEANUP(output_freep) struct output *output = output_new(OUTPUT_OBJECT, json);

        int r = control_request("status", &status);
        if (r == -ESRCH)
                log_error("no daemon listens at %s; start jitdumpd, or use 'jitdumpctl run' or "
                          "'record', which bring their own",
                          paths_control());
        if (r < 0)
                return r;

        output_text(output, "version", "Version", json_text(status, "version"));
        output_count(output, "pid", "Pid", json_count(status, "pid"));
        output_text(output, "socket", "Socket", json_text(status, "socket"));
        output_text(output, "state_dir", "Captures in", json_text(status, "state_dir"));
        output_clock(status, output);
        output_tracker(json_member(status, "tracker"), output);
        disk_output(json_member(status, "disk"), output);
        output_work(status, output);
        return output_print(output);
}

const struct verb verb_status = {
        .name = "status",
        .arguments = "[--json]",
        .summary = "Show the daemon's state, its clock, and the perf command that fits",
        .description = "Fails if no daemon is running.\n",
        .examples = "  jitdumpctl status\n"
                    "  jitdumpctl status --json | jq .records_lost\n",
        .json = true,
        .run = show_status,
};
