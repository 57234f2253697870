/* SPDX-License-Identifier: MIT */
/* The checks of `doctor`, a file for each subject. docs/jitdumpctl.md has their ids. */
#pragma once

#include <sys/stat.h>

#include "ctl/cli/json.h"
#include "ctl/doctor/findings.h"
#include "store/history.h"

#define RAISE_LIMIT                                                                                \
        "sudo journalctl -u jitdumpd -g max- && sudoedit /etc/jitdumpd.conf && "                   \
        "sudo systemctl reload jitdumpd"

/* `status` and `error` are from control_request(). */
void check_daemon(struct findings *findings, const json_object *status, int error,
                  bool tsc_unconvertible);
void check_perf(struct findings *findings);

/* These are about findings->pid. The first takes NULL for no capture, and for no daemon. */
void check_process(struct findings *findings, const struct history *history, const char *socket);
void check_code(struct findings *findings, const struct history *history, bool tsc_unconvertible);

/* Whether `path` leads to that file. */
static inline bool is_file_at(const struct stat *file, const char *path)
{
        struct stat other;

        return stat(path, &other) == 0 && other.st_dev == file->st_dev &&
               other.st_ino == file->st_ino;
}
