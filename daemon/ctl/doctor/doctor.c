/* SPDX-License-Identifier: MIT */
#include "ctl/cli/verb.h"
#include "ctl/doctor/checks.h"
#include "ctl/process/target.h"
#include "ctl/query/captures.h"
#include "store/counter.h"

struct round {
        struct findings *findings;
        const char *socket;
        bool tsc_unconvertible;
        size_t n_captures;
};

/* False if nobody could ask the kernel. */
static bool is_tsc_unconvertible(const json_object *status)
{
        const json_object *daemons = json_member(json_member(status, "counter"), "perf_converts");
        struct counter_facts counter;

        counter_probe(&counter);
        if (counter.perf_converts >= 0)
                return !counter.perf_converts;
        return daemons && !json_object_get_boolean(daemons);
}

static void check_one(const struct round *round, uint32_t pid, const struct history *history)
{
        round->findings->pid = pid;
        round->findings->process = (struct recognition){ 0 };
        check_process(round->findings, history, round->socket);
        if (history)
                check_code(round->findings, history, round->tsc_unconvertible);
        round->findings->pid = 0;
}

static void check_capture(struct history **history, void *userdata)
{
        struct round *round = userdata;

        round->n_captures++;
        check_one(round, (*history)->identity.pid, *history);
}

/* Captures that cannot be read are logged, and the check of the state directory tells why. */
static void examine(struct findings *findings, uint32_t pid)
{
        CLEANUP(captures_deinit) struct captures captures = { 0 };
        CLEANUP(history_freep) struct history *newest = NULL;

        (void)captures_init(&captures);
        findings->status = captures.status;
        struct round round = { findings, json_text(captures.status, "socket"),
                               is_tsc_unconvertible(captures.status), 0 };

        check_daemon(findings, captures.status, captures.status_error, round.tsc_unconvertible);
        check_perf(findings);
        if (pid != 0) {
                /* A daemon that was killed leaves its capture running, so there may be several. */
                newest = captures_open_running(&captures, pid);
                check_one(&round, pid, newest);
        } else if (captures_walk_running(&captures, 0, check_capture, &round) == 0) {
                findings_add(findings, FINDING_OK, "captures",
                             "Running captures that you may read, and that were checked: %zu.",
                             round.n_captures);
        }
        findings->status = NULL;
}

static int doctor_main(char **operands, bool json)
{
        CLEANUP(findings_deinit) struct findings findings = { 0 };
        pid_t pid = 0;

        const char *rest = operands[0] ? target_parse_pid(operands[0], &pid) : "";
        if (!rest || *rest)
                return verb_usage_error("'%s' is not a pid", operands[0]);

        findings_init(&findings, pid != 0, json);
        examine(&findings, (uint32_t)pid);
        return findings_print(&findings) ?: findings.has_problem;
}

const struct verb verb_doctor = {
        .name = "doctor",
        .arguments = "[--json] [PID]",
        .summary = "Find out why frames have no names, and what mends that",
        .description = "Checks the daemon, perf, and PID or else all running captures. It changes\n"
                       "nothing, and exits with 1 if it finds a problem.\n",
        .examples = "  jitdumpctl doctor\n"
                    "  jitdumpctl doctor \"$(pidof -s java)\"\n",
        .json = true,
        .max_operands = 1,
        .run = doctor_main,
};
