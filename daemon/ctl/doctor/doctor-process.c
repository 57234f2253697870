/* SPDX-License-Identifier: MIT */
/* The checks of a running process: what it maps, and what its mount namespace shows. */
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

#include "base/paths.h"
#include "base/proc.h"
#include "ctl/doctor/doctor.h"
#include "ctl/runtimes/recognize.h"
#include "store/statedir.h"

#define SOCKET_VARIABLE "JITDUMP_SOCKET="

struct patient {
        const struct doctor *doctor;
        uint32_t pid;
        const struct history *history; /* or NULL */
        const char *dump;              /* or NULL */
        int root_fd;
};

/* Opens what the process finds at `theirs`, if that is the file that is at `ours` here. */
static int open_shared(const struct patient *patient, const char *theirs, const char *ours)
{
        /* An absolute link, such as /var/run, must not lead out of its root. */
        struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT };
        CLEANUP(closep)
        int fd = (int)syscall(SYS_openat2, patient->root_fd, theirs, &how, sizeof(how));
        struct stat file;

        return fd >= 0 && fstat(fd, &file) == 0 && doctor_is_at(&file, ours) ? steal_fd(&fd) : -1;
}

static bool shares(const struct patient *patient, const char *theirs, const char *ours)
{
        CLEANUP(closep) int fd = open_shared(patient, theirs, ours);

        return fd >= 0;
}

/* Where the environment that it started with tells it to look. Returns a new string, or NULL. */
static char *read_socket_path(const struct patient *patient)
{
        CLEANUP(fclosep) FILE *file = proc_fopen((pid_t)patient->pid, "environ");
        CLEANUP(freep) char *entry = NULL;
        size_t size = 0, skip = strlen(SOCKET_VARIABLE);

        while (file && getdelim(&entry, &size, '\0', file) > 0)
                if (strncmp(entry, SOCKET_VARIABLE, skip) == 0 && entry[skip])
                        return strdup(entry + skip);
        return file ? strdup(PATHS_DEFAULT_SOCKET) : NULL;
}

static void mend_with_volume(const char *directory, struct findings *findings)
{
        findings_mend(findings, "docker run -v ");
        findings_mend_word(findings, directory);
        findings_mend(findings, ":");
        findings_mend_word(findings, directory);
        findings_mend(findings, " IMAGE");
}

static void check_socket(const struct patient *patient, struct findings *findings)
{
        const char *ours = json_text(patient->doctor->captures.status, "socket");
        enum finding_level level = doctor_unnamed_level(patient->doctor);
        struct recognition recognition;

        /* A runtime that writes its own dump needs no socket. */
        if (!ours || patient->dump ||
            (recognize_process((pid_t)patient->pid, &recognition) == 0 &&
             recognition.maps_own_dump))
                return;

        /* What a relative path meant is past knowing. */
        CLEANUP(freep) char *theirs = read_socket_path(patient);
        if (!theirs || theirs[0] != '/' || shares(patient, theirs, ours))
                return;

        if (shares(patient, ours, ours)) {
                findings_add(findings, level, "process-socket-elsewhere",
                             "Process %u looks for the daemon at %s, not at %s: start it anew.",
                             patient->pid, theirs, ours);
                findings_mend(findings, "jitdumpctl run -- COMMAND");
        } else if (access(ours, F_OK) == 0) {
                char directory[PATH_MAX];

                snprintf(directory, sizeof(directory), "%s", ours);
                findings_add(findings, level, "socket-invisible",
                             "The mount namespace of process %u does not show the socket %s.",
                             patient->pid, ours);
                mend_with_volume(dirname(directory), findings);
        }
}

static void check_capture(const struct patient *patient, struct findings *findings)
{
        if (patient->history || doctor_check_own_dump(patient->pid, findings))
                return;
        findings_add(
                findings, FINDING_PROBLEM, "capture-missing",
                "Process %u has no running capture: no daemon hears from it or watches its JIT "
                "memory.",
                patient->pid);
        doctor_mend_runtime(patient->pid, findings);
}

/* The directories above the capture's are spelt as in the daemon's mount namespace. */
static bool maps_marker(const struct patient *patient, FILE *maps)
{
        const struct identity *identity = &patient->history->identity;
        char ending[2 * CAPTURE_ID_SIZE], permissions[5];
        CLEANUP(freep) char *line = NULL;
        size_t size = 0;

        snprintf(ending, sizeof(ending), "/%s/" STATEDIR_DUMP_FORMAT "\n", identity->id,
                 identity->pid);
        while (getline(&line, &size, maps) > 0)
                if (strstr(line, ending) && sscanf(line, "%*s %4s", permissions) == 1 &&
                    strchr(permissions, 'x'))
                        return true;
        return false;
}

static void check_marker(const struct patient *patient, struct findings *findings)
{
        CLEANUP(fclosep)
        FILE *maps = patient->dump ? proc_fopen((pid_t)patient->pid, "maps") : NULL;

        if (!maps || maps_marker(patient, maps))
                return;
        findings_add(findings, FINDING_PROBLEM, "marker-missing",
                     "Process %u has not mapped its dump as executable, so stock perf inject will "
                     "not find it.",
                     patient->pid);
        findings_mend(findings, DOCTOR_INJECT);
}

/* While the process lives, perf inject reads and writes in its mount namespace. */
static void check_state_dir(const struct patient *patient, struct findings *findings)
{
        char state_dir[PATH_MAX];
        struct statvfs mount;

        if (!patient->dump)
                return;

        CLEANUP(closep) int fd = open_shared(patient, patient->dump, patient->dump);
        if (fd < 0)
                findings_add(findings, FINDING_PROBLEM, "state-invisible",
                             "The mount namespace of process %u does not show %s, so perf inject "
                             "fails until the process has exited.",
                             patient->pid, patient->dump);
        else if (fstatvfs(fd, &mount) == 0 && (mount.f_flag & ST_RDONLY))
                findings_add(findings, FINDING_PROBLEM, "state-read-only",
                             "The mount namespace of process %u has %s read-only, so perf inject "
                             "names nothing until the process has exited.",
                             patient->pid, patient->history->path);
        else
                return;

        snprintf(state_dir, sizeof(state_dir), "%s", patient->history->path);
        mend_with_volume(dirname(dirname(state_dir)), findings);
}

static void explain_closed(const struct patient *patient, int error, struct findings *findings)
{
        if (error != EACCES && error != EPERM) {
                /* In a round of all captures, one that has just ended is no news. */
                if (patient->doctor->pid == 0)
                        return;
                findings_add(findings, FINDING_PROBLEM, "process-absent",
                             "No process %u is running, but its capture may remain.", patient->pid);
                findings_mend(findings, "jitdumpctl info %u", patient->pid);
                return;
        }
        findings_add(findings, patient->history ? FINDING_WARNING : FINDING_PROBLEM,
                     "process-closed", "You may not look into process %u%s.", patient->pid,
                     patient->history ? "" : ", and can read no capture of it");
        findings_mend(findings, "sudo jitdumpctl doctor %u", patient->pid);
}

void doctor_check_process(const struct doctor *doctor, uint32_t pid, const struct history *history,
                          struct findings *findings)
{
        static void (*const checks[])(const struct patient *, struct findings *) = {
                check_capture,
                check_socket,
                check_marker,
                check_state_dir,
        };
        struct patient patient = { doctor, pid, history, history ? history->dump_path : NULL, -1 };
        char root[64];

        snprintf(root, sizeof(root), "/proc/%u/root", pid);
        patient.root_fd = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (patient.root_fd < 0) {
                explain_closed(&patient, errno, findings);
                return;
        }
        for (size_t i = 0; i < N_ELEMENTS(checks); i++)
                checks[i](&patient, findings);
        close(patient.root_fd);
}
