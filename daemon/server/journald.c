/* SPDX-License-Identifier: MIT */
#include "server/journald.h"

/* It would be this file's, for every message. */
#define SD_JOURNAL_SUPPRESS_LOCATION

#include <string.h>
#include <sys/stat.h>
#include <systemd/sd-journal.h>

#include "base/cleanup.h"
#include "base/log.h"

static int send_to_journal(const struct log_subject *subject, int priority, const char *text)
{
        const char *program = program_invocation_short_name;

        if (!subject)
                return sd_journal_send("MESSAGE=%s", text, "PRIORITY=%d", priority,
                                       "SYSLOG_IDENTIFIER=%s", program, NULL);
        return sd_journal_send("MESSAGE=%s", text, "PRIORITY=%d", priority, "SYSLOG_IDENTIFIER=%s",
                               program, "JITDUMP_PID=%d", subject->pid, "JITDUMP_UID=%u",
                               subject->uid, subject->capture ? "JITDUMP_CAPTURE=%s" : NULL,
                               subject->capture, NULL);
}

void journald_take_log(void)
{
        const char *stream = getenv("JOURNAL_STREAM");
        struct stat status;
        char own[48];

        if (!stream || fstat(STDERR_FILENO, &status) < 0)
                return;
        snprintf(own, sizeof(own), "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
        if (strcmp(stream, own) == 0)
                log_divert(send_to_journal);
}
