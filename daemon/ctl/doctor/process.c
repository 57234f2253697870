/* SPDX-License-Identifier: MIT */
/* The checks of a running process: what it is and maps, and what its mount namespace shows. */
#include <fcntl.h>
#include <libgen.h>
#include <sys/mman.h>
#include <sys/statvfs.h>

#include "base/cleanup.h"
#include "base/maps.h"
#include "base/paths.h"
#include "base/proc.h"
#include "base/text.h"
#include "ctl/doctor/checks.h"
#include "ctl/maps/map-file.h"
#include "ctl/runtimes/advice.h"
#include "store/statedir.h"

/* Reading a process's mappings holds it up, so the checks share one reading. */
static struct recognition recognize(struct findings *findings)
{
        if (!findings->process.runtime)
                (void)recognize_process((pid_t)findings->pid, &findings->process);
        return findings->process;
}

/* Opens what the process finds at `theirs`, if that is the file that is at `ours` here. */
static int open_shared(const struct target *target, const char *theirs, const char *ours)
{
        CLEANUP(closep) int fd = target_open_as_caller(target, theirs, O_PATH);
        struct stat file;

        return fd >= 0 && fstat(fd, &file) == 0 && is_file_at(&file, ours) ? steal_fd(&fd) : -1;
}

static bool shares(const struct target *target, const char *theirs, const char *ours)
{
        CLEANUP(closep) int fd = open_shared(target, theirs, ours);

        return fd >= 0;
}

static void mend_with_volume(struct findings *findings, const char *directory)
{
        const char *word = findings_quote(findings, directory);

        findings_mend(findings, "docker run -v %s:%s IMAGE", word, word);
}

/* A long title runs on from the arguments into the environment, and is padded with zeros. */
static bool shows_environment(const struct target *target)
{
        CLEANUP(buffer_deinit) struct buffer text = { 0 };

        if (faccessat(target->proc_fd, "environ", R_OK, AT_EACCESS) < 0)
                return false;
        target_read(target, "environ", &text);
        for (size_t at = 0, length; at < text.size; at += length + 1) {
                length = strnlen((const char *)text.data + at, text.size - at);
                if (!memchr(text.data + at, '=', length))
                        return false;
        }
        return true;
}

static void check_socket(struct findings *findings, const struct target *target, const char *ours)
{
        CLEANUP(freep) char *chosen = target_getenv(target, "JITDUMP_SOCKET");
        const char *theirs = chosen && *chosen ? chosen : PATHS_DEFAULT_SOCKET;
        enum finding_level level = findings_unnamed_level(findings);
        struct recognition found = recognize(findings);

        /* A runtime that writes its own dump needs no socket. */
        if (found.maps_own_dump)
                return;

        /* `run` has given it a private daemon. */
        if (found.under_run && paths_is_private(theirs))
                return;

        /* What a closed or overwritten environment said, or a relative path meant, is unknown. */
        if ((!chosen && !shows_environment(target)) || theirs[0] != '/' ||
            shares(target, theirs, ours))
                return;

        if (shares(target, ours, ours)) {
                findings_add(findings, level, "process-socket-elsewhere",
                             "Process %u looks for the daemon at %s, not at %s: start it anew.",
                             findings->pid, theirs, ours);
                findings_mend(findings, START_ANEW);
        } else if (access(ours, F_OK) == 0) {
                findings_add(findings, level, "socket-invisible",
                             "The mount namespace of process %u does not show the socket %s.",
                             findings->pid, ours);
                mend_with_volume(findings, dirname(strdupa(ours)));
        }
}

/* The directories above the capture's are spelt as in the daemon's mount namespace. */
static bool maps_marker(const struct identity *identity, FILE *maps)
{
        char ending[2 * CAPTURE_ID_SIZE];
        CLEANUP(freep) char *line = NULL;
        size_t size = 0;

        snprintf(ending, sizeof(ending), "/%s/" STATEDIR_DUMP_FORMAT "\n", identity->id,
                 identity->pid);
        while (getline(&line, &size, maps) > 0)
                if (strstr(line, ending) && (maps_parse_line(line).protection & PROT_EXEC))
                        return true;
        return false;
}

static void check_marker(struct findings *findings, const struct identity *identity)
{
        CLEANUP(fclosep)
        FILE *maps = proc_fopen((pid_t)findings->pid, "maps");

        if (!maps || maps_marker(identity, maps))
                return;
        findings_add(findings, FINDING_PROBLEM, "marker-missing",
                     "Process %u has not mapped its dump as executable, so stock perf inject will "
                     "not find it.",
                     findings->pid);
        findings_mend(findings, USE_INJECT);
}

/* While the process lives, perf inject reads and writes in its mount namespace. */
static void check_state_dir(struct findings *findings, const struct target *target,
                            const struct history *history)
{
        CLEANUP(closep) int fd = open_shared(target, history->dump_path, history->dump_path);
        struct statvfs mount;

        if (fd < 0)
                findings_add(findings, FINDING_PROBLEM, "state-invisible",
                             "The mount namespace of process %u does not show %s, so perf inject "
                             "fails until the process has exited.",
                             findings->pid, history->dump_path);
        else if (fstatvfs(fd, &mount) == 0 && (mount.f_flag & ST_RDONLY))
                findings_add(findings, FINDING_PROBLEM, "state-read-only",
                             "The mount namespace of process %u has %s read-only, so perf inject "
                             "names nothing until the process has exited.",
                             findings->pid, history->path);
        else
                return;
        mend_with_volume(findings, dirname(dirname(strdupa(history->path))));
}

bool advise_own_dump(struct findings *findings)
{
        struct recognition found = recognize(findings);

        if (!found.maps_own_dump)
                return false;

        findings_add(
                findings, FINDING_WARNING, "dump-own",
                "Process %u has a jitdump outside the captures, such as a runtime writes itself. "
                "inject uses it for as long as the file is there.",
                findings->pid);
        findings_mend_runtime(findings, found.runtime->name, USE_INJECT);
        return true;
}

void advise_return(struct findings *findings)
{
        struct recognition found = recognize(findings);
        bool attached = found.runtime->load_agent && !found.under_run;

        findings_add(findings, FINDING_PROBLEM, "names-stale",
                     "The daemon has not heard from process %u since it was restarted, so its "
                     "names may be stale. %s",
                     findings->pid,
                     attached
                             ? "Attaching gives it the new daemon."
                             : "It comes back when it next reports code, if it can still connect.");
        if (attached)
                findings_mend(findings, "jitdumpctl attach %u", findings->pid);
        else
                findings_mend(findings, START_ANEW);
}

/* One that `record -p` would follow, and that the preload adapter does not. */
static bool has_perf_map(pid_t pid, const struct recognition *found)
{
        CLEANUP(target_deinit) struct target target = { 0 };
        struct error error;
        uint64_t foreign;

        if (found->under_run || found->runtime->load_agent || target_init(&target, pid) < 0)
                return false;

        CLEANUP(closep) int map = map_file_open(&target, (struct map_past){ 0 }, &foreign, &error);
        return map >= 0;
}

void advise_capture(struct findings *findings, enum finding_level level, const char *id,
                    const char *sentence)
{
        struct recognition found = recognize(findings);

        if (has_perf_map((pid_t)findings->pid, &found)) {
                findings_add(findings, level, id,
                             "%s It writes a perf map, which 'jitdumpctl record -p' follows.",
                             sentence);
                findings_mend_runtime(findings, found.runtime->name,
                                      "jitdumpctl record -p %u --duration 10", findings->pid);
                return;
        }

        CLEANUP(advice_deinit) struct advice advice;
        advice_init(&advice, (pid_t)findings->pid, &found, findings->status != NULL);
        findings_add(findings, level, id, "%s%s", sentence, advice.text);
        findings_mend_runtime(findings, found.runtime->name, "%s",
                              advice.remedy ?: TEXT_PRINT(32, "ps -fp %u", findings->pid));
}

static bool note_master(struct findings *findings)
{
        struct recognition found = recognize(findings);

        if (!findings->status || !recognize_is_master((pid_t)findings->pid, &found))
                return false;
        findings_add(findings, FINDING_OK, "master",
                     "Process %u is under 'jitdumpctl run' and has no JIT code of its own; ask "
                     "about the descendant that does the work.",
                     findings->pid);
        return true;
}

static bool note_helper(struct findings *findings)
{
        struct recognition found = recognize(findings);

        if (!recognize_is_helper((pid_t)findings->pid, &found))
                return false;
        findings_add(findings, FINDING_OK, "helper",
                     "Process %u is a helper of %s that compiles nothing; ask about one that does "
                     "the work.",
                     findings->pid, found.runtime->title);
        return true;
}

void check_process(struct findings *findings, const struct history *history, const char *socket)
{
        CLEANUP(target_deinit) struct target target = { 0 };
        uint32_t pid = findings->pid;

        int r = target_init(&target, (pid_t)pid);
        if (r == -EACCES) {
                findings_add(findings, history ? FINDING_WARNING : FINDING_PROBLEM,
                             "process-closed", "You may not look into process %u%s.", pid,
                             history ? "" : ", and can read no capture of it");
                findings_mend(findings, "sudo jitdumpctl doctor %u", pid);
        } else if (r < 0 && findings->one_process) {
                /* In a round of all captures, one that has just ended is no news. */
                findings_add(findings, FINDING_PROBLEM, "process-absent",
                             "No process %u is running, but its capture may remain.", pid);
                findings_mend(findings, "jitdumpctl info %u", pid);
        }
        if (r < 0)
                return;

        if (!history && !advise_own_dump(findings) && !note_master(findings) &&
            !note_helper(findings))
                advise_capture(findings, FINDING_PROBLEM, "capture-missing",
                               TEXT_PRINT(128,
                                          "Process %u has no running capture: no daemon hears from "
                                          "it or watches its JIT memory.",
                                          pid));
        /* An observer makes a dump, which only a client would map. */
        if (history && history->dump_path &&
            (history->loads > 0 || !rangemap_next(&history->watched, 0))) {
                check_marker(findings, &history->identity);
                check_state_dir(findings, &target, history);
        } else if (socket) {
                check_socket(findings, &target, socket);
        }
}
