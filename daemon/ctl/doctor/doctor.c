/* SPDX-License-Identifier: MIT */
#include "ctl/doctor/doctor.h"

#include <string.h>

#include "ctl/cli/verb.h"

struct round {
        const struct doctor *doctor;
        struct findings *findings;
        size_t n_captures;
};

bool doctor_tsc_is_unconvertible(const struct doctor *doctor)
{
        const json_object *daemons =
                json_member(json_member(doctor->captures.status, "counter"), "perf_converts");

        if (doctor->counter.perf_converts >= 0)
                return !doctor->counter.perf_converts;
        return daemons && !json_object_get_boolean(daemons);
}

bool doctor_is_at(const struct stat *file, const char *path)
{
        struct stat other;

        return stat(path, &other) == 0 && other.st_dev == file->st_dev &&
               other.st_ino == file->st_ino;
}

static int check_capture(struct history **history, void *userdata)
{
        struct round *round = userdata;

        round->n_captures++;
        round->findings->pid = (*history)->identity.pid;
        doctor_check_process(round->doctor, (*history)->identity.pid, *history, round->findings);
        doctor_check_code(round->doctor, *history, round->findings);
        return 0;
}

/* Captures that cannot be read are logged, and the check of the state directory tells why. */
static void check_all_processes(const struct doctor *doctor, struct findings *findings)
{
        struct round round = { doctor, findings, 0 };

        int r = captures_walk_running(&doctor->captures, 0, check_capture, &round);
        findings->pid = 0;
        if (r == 0)
                findings_add(findings, FINDING_OK, "captures",
                             "Running captures that you may read, and that were checked: %zu.",
                             round.n_captures);
}

/* A daemon that was killed leaves its capture running, so there may be several. */
static void check_one_process(const struct doctor *doctor, struct findings *findings)
{
        CLEANUP(history_freep) struct history *newest = NULL;

        (void)captures_open_running(&doctor->captures, doctor->pid, &newest);
        findings->pid = doctor->pid;
        doctor_check_process(doctor, doctor->pid, newest, findings);
        if (newest)
                doctor_check_code(doctor, newest, findings);
}

static int examine(uint32_t pid, bool json)
{
        CLEANUP(findings_deinit) struct findings findings = { 0 };
        struct doctor doctor = { .pid = pid };

        (void)captures_init(&doctor.captures);
        counter_probe(&doctor.counter);
        doctor_check_daemon(&doctor, &findings);
        doctor_check_perf(&findings);
        if (pid != 0)
                check_one_process(&doctor, &findings);
        else
                check_all_processes(&doctor, &findings);
        captures_deinit(&doctor.captures);

        if (findings_print(&findings, json) < 0 || findings.has_problem)
                return EXIT_FAILURE;
        return EXIT_SUCCESS;
}

static int doctor_main(char **operands, bool json)
{
        const char *word = operands[0];

        if (!word)
                return examine(0, json);

        unsigned long long pid = strtoull(word, NULL, 10);
        if (word[strspn(word, "0123456789")] != '\0' || pid == 0 || pid > INT32_MAX)
                return verb_usage_error("'%s' is not a pid", word);
        return examine((uint32_t)pid, json);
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
