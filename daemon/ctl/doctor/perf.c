/* SPDX-License-Identifier: MIT */
/*
 * The checks of perf. They run it rather than ask the kernel, because the program may have file
 * capabilities, and what it asks for differs between its versions.
 */
#include <string.h>
#include <sys/wait.h>

#include "ctl/doctor/checks.h"
#include "ctl/profile/perf.h"

#define OLDEST_TESTED "6.1"
#define VERSION_PREFIX "perf version "
#define SHELL_NOT_FOUND 127
#define INSTALL_PERF "sudo apt install linux-perf"

/* It samples its own child, and leaves no file. */
#define TRY_RECORD(options)                                                                        \
        "perf record --no-bpf-event -B -N " options " -o - -- /bin/sh -c : >/dev/null 2>&1"

struct build {
        char version[64];
        bool lacks_libelf;
};

/* Returns the exit status of a literal command, or -1. */
static int run(const char *command, struct build *ret_build)
{
        FILE *output = popen(command, "re"); /* NOLINT(cert-env33-c) */
        char line[256];

        *ret_build = (struct build){ 0 };
        if (!output)
                return -1;
        while (fgets(line, sizeof(line), output)) {
                sscanf(line, VERSION_PREFIX "%63s", ret_build->version);
                ret_build->lacks_libelf |= strstr(line, " libelf: [ OFF ]") != NULL;
        }

        int status = pclose(output);
        return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

static bool succeeds(const char *command)
{
        return run(command, &(struct build){ 0 }) == 0;
}

static bool check_program(struct findings *findings)
{
        struct build build;

        int status = run("perf version --build-options 2>/dev/null", &build);
        if (status == SHELL_NOT_FOUND) {
                findings_add(findings, FINDING_PROBLEM, "perf-missing",
                             "There is no perf in PATH.");
        } else if (status != 0 || !build.version[0]) {
                findings_add(findings, FINDING_PROBLEM, "perf-broken",
                             "The perf in PATH does not run: 'perf version' tells why.");
        } else if (build.lacks_libelf) {
                findings_add(findings, FINDING_PROBLEM, "perf-without-jit",
                             "perf %s was built without libelf, so it has no 'inject --jit'.",
                             build.version);
        } else if (strverscmp(build.version, OLDEST_TESTED) < 0) {
                findings_add(findings, FINDING_WARNING, "perf-old",
                             "perf %s is older than " OLDEST_TESTED ", the oldest that is tested.",
                             build.version);
        } else {
                findings_add(findings, FINDING_OK, "perf", "perf %s is installed.", build.version);
                return true;
        }
        findings_mend(findings, INSTALL_PERF);
        return false;
}

static bool check_rights(struct findings *findings)
{
        int paranoid = perf_paranoia();

        if (succeeds(TRY_RECORD(""))) {
                findings_add(findings, FINDING_OK, "perf-rights", "You may record with perf.");
                return true;
        }

        if (geteuid() != 0 && paranoid > PERF_PARANOID_UNPRIVILEGED) {
                findings_add(findings, FINDING_PROBLEM, "perf-paranoid",
                             "perf is refused, as kernel.perf_event_paranoid is %d.", paranoid);
                findings_mend(findings, "sudo sysctl kernel.perf_event_paranoid=%d",
                              PERF_PARANOID_UNPRIVILEGED);
        } else {
                findings_add(findings, FINDING_PROBLEM, "perf-refused",
                             "perf cannot record here, as under a container's seccomp filter: "
                             "record from the host, or give the container CAP_PERFMON.");
                findings_mend(findings, "docker run --cap-add PERFMON IMAGE");
        }
        return false;
}

static void check_call_graphs(struct findings *findings)
{
        if (succeeds(TRY_RECORD("-g")) || !succeeds(TRY_RECORD("-g --user-callchains")))
                return;
        findings_add(findings, FINDING_WARNING, "perf-kernel-frames",
                     "You may not see kernel frames, so -g is refused unless they are left out.");
        findings_mend(findings, "perf record -g --user-callchains -- COMMAND");
}

void check_perf(struct findings *findings)
{
        if (check_program(findings) && check_rights(findings))
                check_call_graphs(findings);
}
