/* SPDX-License-Identifier: MIT */
/*
 * The checks of perf. They run it rather than ask the kernel, because the program may have file
 * capabilities, and what it asks for differs between its versions.
 */
#include <string.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/perfevent.h"
#include "ctl/doctor/checks.h"
#include "ctl/profile/perf.h"

#define OLDEST_TESTED "6.1"
#define SHELL_NOT_FOUND 127

/* It samples its own child, and leaves no file. */
#define TRY_RECORD(options)                                                                        \
        "perf record --no-bpf-event -B -N " options " -o - -- /bin/sh -c : >/dev/null 2>&1"

/* Not system(), which would ignore a Ctrl-C. The command is a literal. */
static bool succeeds(const char *command)
{
        FILE *output = popen(command, "re"); /* NOLINT(cert-env33-c) */

        return output && pclose(output) == 0;
}

static bool check_program(struct findings *findings)
{
        /* NOLINTNEXTLINE(cert-env33-c) */
        FILE *output = popen("perf version --build-options 2>/dev/null", "re");
        char line[256], version[64] = "";
        bool lacks_libelf = false;

        while (output && fgets(line, sizeof(line), output)) {
                sscanf(line, "perf version %63s", version);
                lacks_libelf |= strstr(line, " libelf: [ OFF ]") != NULL;
        }

        int status = output ? pclose(output) : -1;
        if (status == W_EXITCODE(SHELL_NOT_FOUND, 0)) {
                findings_add(findings, FINDING_PROBLEM, "perf-missing",
                             "There is no perf in PATH.");
                findings_mend(findings, "sudo apt install linux-perf");
                return false;
        }
        if (status != 0 || !version[0]) {
                findings_add(findings, FINDING_PROBLEM, "perf-broken",
                             "The perf in PATH does not run: 'perf version' tells why.");
        } else if (lacks_libelf) {
                findings_add(findings, FINDING_PROBLEM, "perf-without-jit",
                             "perf %s was built without libelf, so it has no 'inject --jit'.",
                             version);
        } else if (strverscmp(version, OLDEST_TESTED) < 0) {
                findings_add(findings, FINDING_WARNING, "perf-old",
                             "perf %s is older than " OLDEST_TESTED ", the oldest that is tested.",
                             version);
        } else {
                findings_add(findings, FINDING_OK, "perf", "perf %s is installed.", version);
                return true;
        }

        /* The one that is at fault may be Debian's, or come before that in PATH. */
        findings_mend(findings,
                      "sudo apt install --reinstall linux-perf && export PATH=/usr/bin:$PATH");
        return false;
}

/* Debian's kernels refuse root too, if it lacks CAP_SYS_ADMIN. A seccomp filter says EPERM. */
static bool is_subject_to_paranoia(void)
{
        CLEANUP(closep)
        int fd = perf_event_open_dummy((struct perf_event_attr){ .exclude_kernel = 1 });

        return geteuid() != 0 || fd == -EACCES;
}

static bool check_rights(struct findings *findings)
{
        int paranoid = perf_paranoia();

        if (succeeds(TRY_RECORD(""))) {
                findings_add(findings, FINDING_OK, "perf-rights", "You may record with perf.");
                return true;
        }

        if (paranoid > PERF_PARANOID_UNPRIVILEGED && is_subject_to_paranoia()) {
                findings_add(findings, FINDING_PROBLEM, "perf-paranoid",
                             "perf is refused, as the host's kernel.perf_event_paranoid is %d.",
                             paranoid);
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
                     "You may not see kernel frames, so 'perf record -g' is refused unless they "
                     "are left out. 'jitdumpctl record -g' does that itself.");
        findings_mend(findings, "perf record -g --user-callchains -- COMMAND");
}

void check_perf(struct findings *findings)
{
        if (check_program(findings) && check_rights(findings))
                check_call_graphs(findings);
}
