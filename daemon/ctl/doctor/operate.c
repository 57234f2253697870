/* SPDX-License-Identifier: MIT */
#include "ctl/doctor/operate.h"

#include <glob.h>
#include <limits.h>
#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/paths.h"
#include "base/proc.h"
#include "base/text.h"
#include "ctl/process/target.h"

#define UNIT "jitdumpd.service"
#define UNIT_FILES "{/etc,/run,/usr/local/lib,/usr/lib,/lib}/systemd/system/" UNIT
#define BPF_CAPABILITIES "+bpf,+perfmon"

struct manual {
        pid_t pid;
        char sudo[32]; /* runs a command as its user, who has chosen its arguments */
        char *command; /* NULL for the service */
};

static void manual_deinit(struct manual *manual)
{
        free(manual->command);
}

bool operate_is_installed(void)
{
        CLEANUP(globfree) glob_t found = { 0 };

        return glob(UNIT_FILES, GLOB_BRACE, NULL, &found) == 0;
}

static bool is_in_unit(pid_t pid)
{
        char cgroup[PATH_MAX];

        return proc_read_cgroup(pid, cgroup, sizeof(cgroup)) >= 0 &&
               strcmp(basename(cgroup), UNIT) == 0;
}

/* Its pid may be of another namespace, so the process has to bear its name. */
static struct manual find_manual(const struct findings *findings)
{
        struct manual manual = { .pid = (pid_t)json_count(findings->status, "pid") };
        struct proc_credentials credentials;
        char name[32];

        if (manual.pid <= 0 || proc_read_command(manual.pid, name, sizeof(name)) < 0 ||
            strcmp(name, "jitdumpd") != 0 || is_in_unit(manual.pid) ||
            proc_read_credentials(manual.pid, &credentials) < 0)
                return manual;
        if (credentials.uid != geteuid())
                snprintf(manual.sudo, sizeof(manual.sudo), "sudo -u '#%u' ", credentials.uid);
        manual.command = target_command(manual.pid);
        return manual;
}

static void restart(struct findings *findings, const struct manual *manual, const char *first,
                    const char *flag)
{
        const char *then = first ? " && " : "";

        if (manual->command)
                findings_mend(findings, "%s%s%skill %d && tail --pid=%d -f /dev/null && %s%s%s",
                              first ?: "", then, manual->sudo, manual->pid, manual->pid,
                              manual->sudo, manual->command, flag);
        else
                findings_mend(findings, "%s%ssudo systemctl restart jitdumpd", first ?: "", then);
}

void operate_restart(struct findings *findings, const char *first)
{
        CLEANUP(manual_deinit) struct manual manual = find_manual(findings);

        restart(findings, &manual, first, "");
}

void operate_set(struct findings *findings, const char *key, const char *value)
{
        CLEANUP(manual_deinit) struct manual manual = find_manual(findings);
        const char *edit = TEXT_PRINT(160, "sudo sed -i -e '$a %s = %s' -e '/^ *%s *=/d' %s", key,
                                      value, key, PATHS_SERVICE_CONFIG);

        restart(findings, &manual, manual.command ? NULL : edit,
                TEXT_PRINT(64, " --%s=%s", key, value));
}

void operate_edit(struct findings *findings)
{
        CLEANUP(manual_deinit) struct manual manual = find_manual(findings);
        const char *config = json_text(json_member(findings->status, "conditions"), "config");

        if (manual.command && config)
                findings_mend(findings, "%s\"${EDITOR:-editor}\" %s && %skill -HUP %d", manual.sudo,
                              findings_quote(findings, config), manual.sudo, manual.pid);
        else
                findings_mend(findings, "sudoedit " PATHS_SERVICE_CONFIG
                                        " && sudo systemctl reload jitdumpd");
}

void operate_raise_limit(struct findings *findings)
{
        CLEANUP(manual_deinit) struct manual manual = find_manual(findings);

        if (manual.command)
                restart(findings, &manual, NULL, " --LIMIT=SIZE");
        else
                findings_mend(
                        findings,
                        "sudo journalctl -u jitdumpd -g max- && sudoedit " PATHS_SERVICE_CONFIG
                        " && sudo systemctl reload jitdumpd");
}

void operate_prioritize(struct findings *findings)
{
        CLEANUP(manual_deinit) struct manual manual = find_manual(findings);

        if (manual.command)
                findings_mend(findings, "sudo renice -n -10 -p %d", manual.pid);
        else
                findings_mend(findings, "sudo systemctl set-property jitdumpd CPUWeight=1000");
}

/* Capabilities go to the caller's own daemon alone: another user has chosen that one's program. */
void operate_permit_bpf(struct findings *findings)
{
        CLEANUP(manual_deinit) struct manual manual = find_manual(findings);

        if (manual.command && !manual.sudo[0] && geteuid() != 0)
                findings_mend(findings,
                              "kill %d && tail --pid=%d -f /dev/null && sudo -E setpriv --reuid=%u "
                              "--regid=%u --clear-groups --inh-caps=" BPF_CAPABILITIES
                              " --ambient-caps=" BPF_CAPABILITIES " %s",
                              manual.pid, manual.pid, geteuid(), getegid(), manual.command);
        else
                restart(findings, &manual, NULL, "");
}

void operate_show_log(struct findings *findings)
{
        CLEANUP(manual_deinit) struct manual manual = find_manual(findings);

        if (manual.command)
                findings_mend(findings, "sudo readlink /proc/%d/fd/2", manual.pid);
        else
                findings_mend(findings, "sudo journalctl -u jitdumpd");
}
