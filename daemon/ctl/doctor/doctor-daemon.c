/* SPDX-License-Identifier: MIT */
/* The checks of the daemon, its tracker, its clock and its state directory. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/paths.h"
#include "ctl/cli/control.h"
#include "ctl/doctor/doctor.h"

static const json_object *conditions(const struct doctor *doctor)
{
        return json_member(doctor->captures.status, "conditions");
}

static const char *state_dir(const struct doctor *doctor)
{
        return json_text(doctor->captures.status, "state_dir") ?: "";
}

static void check_answer(const struct doctor *doctor, struct findings *findings)
{
        const json_object *status = doctor->captures.status;
        int error = doctor->captures.status_error;

        if (status) {
                findings_add(findings, FINDING_OK, "daemon", "jitdumpd %s answers, as pid %s.",
                             json_text(status, "version"), json_text(status, "pid"));
                return;
        }

        if (error == -ESRCH)
                findings_add(findings, FINDING_PROBLEM, "daemon-absent", "No daemon listens at %s.",
                             paths_control());
        else if (error == -EAGAIN)
                findings_add(findings, FINDING_PROBLEM, "daemon-silent",
                             "The daemon at %s does not answer.", paths_control());
        else
                findings_add(findings, FINDING_PROBLEM, "daemon-unreachable",
                             "The daemon at %s cannot be asked: %s.", paths_control(),
                             strerror(-error));

        if (error != -EAGAIN && strcmp(paths_control(), PATHS_DEFAULT_CONTROL) != 0)
                findings_mend(findings, "unset JITDUMP_CONTROL; ");
        findings_mend(findings, "sudo systemctl %s jitdumpd",
                      error == -ESRCH ? "start" : "restart");
}

/* A process that was asked about has an environment of its own. */
static void check_socket(const struct doctor *doctor, struct findings *findings)
{
        const char *socket = json_text(doctor->captures.status, "socket") ?: "";
        struct stat file;

        if (stat(socket, &file) < 0) {
                findings_add(findings, FINDING_PROBLEM, "socket-missing",
                             "The daemon's client socket %s is out of reach: %m.", socket);
                findings_mend(findings, "sudo systemctl restart jitdumpd.socket jitdumpd");
        } else if (doctor->pid == 0 && !doctor_is_at(&file, paths_socket())) {
                findings_add(findings, FINDING_PROBLEM, "socket-elsewhere",
                             "Programs started from here look for the daemon at %s, but it "
                             "listens at %s.",
                             paths_socket(), socket);
                findings_mend(findings, "export JITDUMP_SOCKET=");
                findings_mend_word(findings, socket);
        }
}

static void check_tracker(const struct doctor *doctor, struct findings *findings)
{
        const json_object *tracker = json_member(doctor->captures.status, "tracker");
        const char *mode = json_text(tracker, "mode") ?: "";

        if (json_flag(tracker, "active")) {
                findings_add(findings, FINDING_OK, "bpf", "BPF tracks JIT memory (%s).", mode);
        } else if (strcmp(mode, "off") == 0) {
                findings_add(findings, FINDING_WARNING, "bpf-off",
                             "Tracking is off, so names outlive unmapped code, and JIT memory "
                             "without names goes unseen.");
                findings_mend_setting(findings, "track", "clients");
        } else if (!json_flag(conditions(doctor), "btf")) {
                findings_add(findings, FINDING_WARNING, "btf-missing",
                             "BPF cannot track JIT memory without " PATHS_BTF ": boot a kernel "
                             "built with CONFIG_DEBUG_INFO_BTF, as Debian's are.");
                findings_mend(findings,
                              "sudo apt install linux-image-$(dpkg --print-architecture)");
        } else {
                findings_add(findings, FINDING_WARNING, "bpf-refused",
                             "JIT memory is not tracked. %s", json_text(tracker, "reason"));
                findings_mend(findings, "sudo systemctl restart jitdumpd");
        }
}

static void check_clock(const struct doctor *doctor, struct findings *findings)
{
        if (control_clock(doctor->captures.status) != CLOCK_KIND_COUNTER) {
                findings_add(findings, FINDING_OK, "clock",
                             "New dumps are monotonic, so use 'perf record -k mono'.");
        } else if (!json_flag(json_member(doctor->captures.status, "counter"), "invariant")) {
                findings_add(findings, FINDING_PROBLEM, "clock-unsteady",
                             "New dumps have TSC stamps, but this TSC does not keep one rate.");
                findings_mend_setting(findings, "clock", "auto");
        } else if (doctor_tsc_is_unconvertible(doctor)) {
                findings_add(findings, FINDING_PROBLEM, "clock-unconvertible",
                             "New dumps have TSC stamps, which perf cannot convert here.");
                findings_mend_setting(findings, "clock", "auto");
        } else {
                findings_add(findings, FINDING_OK, "clock",
                             "New dumps have TSC stamps, so use 'perf record' without -k.");
        }
}

static void check_config(const struct doctor *doctor, struct findings *findings)
{
        if (!json_flag(conditions(doctor), "config_wrong"))
                return;
        findings_add(findings, FINDING_PROBLEM, "config-wrong",
                     "The configuration file has a mistake, which will stop the daemon's next "
                     "start. Its log names the line.");
        findings_mend(findings, "sudoedit /etc/jitdumpd.conf && sudo systemctl reload jitdumpd");
}

static void check_exec(const struct doctor *doctor, struct findings *findings)
{
        if (!json_flag(conditions(doctor), "noexec"))
                return;
        findings_add(findings, FINDING_PROBLEM, "state-noexec",
                     "%s is mounted noexec, so no process can map its dump for perf to find.",
                     state_dir(doctor));
        findings_mend(findings, "sudo mount -o remount,bind,exec \"$(findmnt -fno TARGET -T ");
        findings_mend_word(findings, state_dir(doctor));
        findings_mend(findings, ")\" && sudo systemctl restart jitdumpd");
}

static void check_room(const struct doctor *doctor, struct findings *findings)
{
        int error = (int)json_count(conditions(doctor), "write_errno");

        if (json_flag(conditions(doctor), "disk_low") || error == ENOSPC || error == EDQUOT) {
                findings_add(findings, FINDING_PROBLEM, "state-full",
                             "The file system of %s is too full to store records: remove what "
                             "takes the space.",
                             state_dir(doctor));
                findings_mend(findings, "sudo du -xhd2 \"$(findmnt -fno TARGET -T ");
                findings_mend_word(findings, state_dir(doctor));
                findings_mend(findings, ")\" | sort -h | tail");
        } else if (error != 0) {
                findings_add(findings, FINDING_PROBLEM, "state-unwritable",
                             "The daemon cannot write to %s: %s.", state_dir(doctor),
                             strerror(error));
                findings_mend(findings, "sudo chown --reference=/proc/%" PRIu64 " ",
                              json_count(doctor->captures.status, "pid"));
                findings_mend_word(findings, state_dir(doctor));
                findings_mend(findings, " && sudo chmod u+rwx ");
                findings_mend_word(findings, state_dir(doctor));
        }
}

static void check_caps(const struct doctor *doctor, struct findings *findings)
{
        uint64_t n_stopped = json_count(conditions(doctor), "stopped_captures");

        if (n_stopped == 0)
                return;
        findings_add(findings, FINDING_PROBLEM, "state-capped",
                     "Captures that have stopped at a limit on disk use: %" PRIu64
                     ". Raise the limit that the daemon's log names.",
                     n_stopped);
        findings_mend(findings, DOCTOR_RAISE_LIMIT);
}

static void check_readable(const struct doctor *doctor, struct findings *findings)
{
        const char *chosen = paths_chosen_state_dir();
        struct stat directory;

        if (eaccess(state_dir(doctor), R_OK | X_OK) < 0 ||
            stat(state_dir(doctor), &directory) < 0) {
                findings_add(findings, FINDING_PROBLEM, "state-unreadable",
                             "You cannot read %s, and so neither can your perf: %m.",
                             state_dir(doctor));
                findings_mend(findings, "sudo chmod a+rx ");
                findings_mend_word(findings, state_dir(doctor));
        } else if (chosen && !doctor_is_at(&directory, chosen)) {
                findings_add(findings, FINDING_PROBLEM, "state-elsewhere",
                             "You look for captures in %s, but the daemon stores them in %s.",
                             chosen, state_dir(doctor));
                findings_mend(findings, "unset JITDUMP_STATE_DIR");
        } else {
                findings_add(findings, FINDING_OK, "state", "You can read %s.", state_dir(doctor));
        }
}

void doctor_check_daemon(const struct doctor *doctor, struct findings *findings)
{
        static void (*const checks[])(const struct doctor *, struct findings *) = {
                check_socket, check_tracker, check_clock, check_readable,
                check_exec,   check_room,    check_caps,  check_config,
        };

        check_answer(doctor, findings);
        for (size_t i = 0; doctor->captures.status && i < N_ELEMENTS(checks); i++)
                checks[i](doctor, findings);
}
