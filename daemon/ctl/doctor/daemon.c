/* SPDX-License-Identifier: MIT */
/* The checks of the daemon, its tracker, its clock and its state directory. */
#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"
#include "base/paths.h"
#include "base/text.h"
#include "ctl/cli/control.h"
#include "ctl/doctor/checks.h"
#include "ctl/doctor/operate.h"

#define MOUNT_OF "\"$(findmnt -fno TARGET -T %s)\""

static const json_object *conditions(const json_object *status)
{
        return json_member(status, "conditions");
}

static const char *state_dir(const json_object *status)
{
        return json_text(status, "state_dir") ?: "";
}

static void explain_silence(struct findings *findings, int error)
{
        bool elsewhere = error != -EAGAIN && strcmp(paths_control(), PATHS_DEFAULT_CONTROL) != 0;
        bool installed = operate_is_installed();

        if (error == -ESRCH && !elsewhere && !installed) {
                findings_add(findings, FINDING_OK, "daemon-absent",
                             "No service is installed, so run and record start their own daemon.");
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

        if (elsewhere && !installed)
                findings_mend(findings, "unset JITDUMP_CONTROL");
        else if (!installed)
                findings_mend(findings, "ps -fC jitdumpd");
        else
                findings_mend(findings, "%ssudo systemctl %s jitdumpd",
                              elsewhere ? "unset JITDUMP_CONTROL; " : "",
                              error == -ESRCH ? "start" : "restart");
}

/* A process that was asked about has an environment of its own. */
static void check_socket(struct findings *findings, const json_object *status)
{
        const char *socket = json_text(status, "socket") ?: "";
        struct stat file;

        if (stat(socket, &file) < 0) {
                findings_add(findings, FINDING_PROBLEM, "socket-missing",
                             "The daemon's client socket %s is out of reach: %m.", socket);
                operate_restart(findings,
                                strcmp(socket, PATHS_DEFAULT_SOCKET) == 0 && operate_is_installed()
                                        ? "sudo systemctl restart jitdumpd.socket"
                                        : NULL);
        } else if (!findings->one_process && !is_file_at(&file, paths_socket())) {
                findings_add(findings, FINDING_PROBLEM, "socket-elsewhere",
                             "Programs started from here look for the daemon at %s, but it "
                             "listens at %s.",
                             paths_socket(), socket);
                findings_mend(findings, "export JITDUMP_SOCKET=%s",
                              findings_quote(findings, socket));
        }
}

static void check_tracker(struct findings *findings, const json_object *status)
{
        const json_object *tracker = json_member(status, "tracker");
        const char *mode = json_text(tracker, "mode") ?: "";

        if (json_flag(tracker, "active")) {
                findings_add(findings, FINDING_OK, "bpf", "BPF tracks JIT memory (%s).", mode);
        } else if (strcmp(mode, "off") == 0) {
                findings_add(findings, FINDING_WARNING, "bpf-off",
                             "Tracking is off, so names outlive unmapped code, and JIT memory "
                             "without names goes unseen.");
                operate_set(findings, "track", "clients");
        } else if (!json_flag(conditions(status), "btf")) {
                findings_add(findings, FINDING_WARNING, "btf-missing",
                             "BPF cannot track JIT memory without " PATHS_BTF ": boot a kernel "
                             "built with CONFIG_DEBUG_INFO_BTF, as Debian's are.");
                findings_mend(findings,
                              "sudo apt install linux-image-$(dpkg --print-architecture)");
        } else {
                findings_add(findings, FINDING_WARNING, "bpf-refused",
                             "JIT memory is not tracked. %s", json_text(tracker, "reason"));
                operate_permit_bpf(findings);
        }
}

static void check_clock(struct findings *findings, const json_object *status,
                        bool tsc_unconvertible)
{
        if (control_clock(status) != CLOCK_KIND_COUNTER) {
                findings_add(findings, FINDING_OK, "clock",
                             "New dumps are monotonic, so use 'perf record -k mono'.");
        } else if (!json_flag(json_member(status, "counter"), "invariant")) {
                findings_add(findings, FINDING_PROBLEM, "clock-unsteady",
                             "New dumps have TSC stamps, but this TSC does not keep one rate.");
                operate_set(findings, "clock", "auto");
        } else if (tsc_unconvertible) {
                findings_add(findings, FINDING_PROBLEM, "clock-unconvertible",
                             "New dumps have TSC stamps, which perf cannot convert here.");
                operate_set(findings, "clock", "auto");
        } else {
                findings_add(findings, FINDING_OK, "clock",
                             "New dumps have TSC stamps, so use 'perf record' without -k.");
        }
}

static void check_config(struct findings *findings, const json_object *status)
{
        if (!json_flag(conditions(status), "config_wrong"))
                return;
        findings_add(findings, FINDING_PROBLEM, "config-wrong",
                     "The configuration file has a mistake, which will stop the daemon's next "
                     "start. Its log names the line.");
        operate_edit(findings);
}

static void check_exec(struct findings *findings, const json_object *status)
{
        if (!json_flag(conditions(status), "noexec"))
                return;
        findings_add(findings, FINDING_PROBLEM, "state-noexec",
                     "%s is mounted noexec, so no process can map its dump for perf to find.",
                     state_dir(status));

        CLEANUP(freep)
        char *remount = allocated(text_format("sudo mount -o remount,bind,exec " MOUNT_OF,
                                              findings_quote(findings, state_dir(status))));
        operate_restart(findings, remount);
}

static void check_room(struct findings *findings, const json_object *status)
{
        int error = (int)json_count(conditions(status), "write_errno");
        const char *quoted = findings_quote(findings, state_dir(status));

        if (json_flag(conditions(status), "disk_low") || error == ENOSPC || error == EDQUOT) {
                findings_add(findings, FINDING_PROBLEM, "state-full",
                             "The file system of %s is too full to store records: remove what "
                             "takes the space.",
                             state_dir(status));
                findings_mend(findings, "sudo du -xhd2 " MOUNT_OF " | sort -h | tail", quoted);
        } else if (error != 0) {
                findings_add(findings, FINDING_PROBLEM, "state-unwritable",
                             "The daemon cannot write to %s: %s.", state_dir(status),
                             strerror(error));
                findings_mend(findings,
                              "sudo chown --reference=/proc/%" PRIu64 " %s && sudo chmod u+rwx %s",
                              json_count(status, "pid"), quoted, quoted);
        }
}

static void check_caps(struct findings *findings, const json_object *status)
{
        uint64_t n_stopped = json_count(conditions(status), "stopped_captures");

        if (n_stopped == 0)
                return;
        findings_add(findings, FINDING_PROBLEM, "state-capped",
                     "Captures that have stopped at a limit on disk use: %" PRIu64
                     ". Raise the limit that the daemon's log names.",
                     n_stopped);
        operate_raise_limit(findings);
}

static void check_readable(struct findings *findings, const json_object *status)
{
        const char *chosen = paths_chosen_state_dir();
        struct stat directory;

        if (eaccess(state_dir(status), R_OK | X_OK) < 0 ||
            stat(state_dir(status), &directory) < 0) {
                findings_add(findings, FINDING_PROBLEM, "state-unreadable",
                             "You cannot read %s, and so neither can your perf: %m.",
                             state_dir(status));
                findings_mend(findings, "sudo chmod a+rx %s",
                              findings_quote(findings, state_dir(status)));
        } else if (chosen && !is_file_at(&directory, chosen)) {
                findings_add(findings, FINDING_PROBLEM, "state-elsewhere",
                             "You look for captures in %s, but the daemon stores them in %s.",
                             chosen, state_dir(status));
                findings_mend(findings, "unset JITDUMP_STATE_DIR");
        } else {
                findings_add(findings, FINDING_OK, "state", "You can read %s.", state_dir(status));
        }
}

void check_daemon(struct findings *findings, const json_object *status, int error,
                  bool tsc_unconvertible)
{
        if (!status) {
                explain_silence(findings, error);
                return;
        }
        findings_add(findings, FINDING_OK, "daemon", "jitdumpd %s answers, as pid %s.",
                     json_text(status, "version"), json_text(status, "pid"));
        check_socket(findings, status);
        check_tracker(findings, status);
        check_clock(findings, status, tsc_unconvertible);
        check_readable(findings, status);
        check_exec(findings, status);
        check_room(findings, status);
        check_caps(findings, status);
        check_config(findings, status);
}
