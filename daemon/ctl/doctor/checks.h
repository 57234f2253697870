/* SPDX-License-Identifier: MIT */
/* The checks of `doctor`, a file for each subject. docs/reference/doctor.md has their ids. */
#pragma once

#include <sys/stat.h>

#include "base/io.h"
#include "ctl/cli/json.h"
#include "ctl/doctor/findings.h"
#include "store/history.h"

#define START_ANEW "jitdumpctl run -- COMMAND"
/* The remedy for whatever only stock `perf inject` needs. */
#define USE_INJECT "jitdumpctl inject -i perf.data -o named.data"

/* `status` and `error` are from control_request(). */
void check_daemon(struct findings *findings, const json_object *status, int error,
                  bool tsc_unconvertible);
void check_perf(struct findings *findings);

/* These are about findings->pid. The first takes NULL for no capture, and for no daemon. */
void check_process(struct findings *findings, const struct history *history, const char *socket);
void check_code(struct findings *findings, const struct history *history, bool tsc_unconvertible);

/* Adds a finding, and returns true, if the process writes a dump of its own. */
bool advise_own_dump(struct findings *findings);

/* Adds the finding for a process that has not come back to a restarted daemon. */
void advise_return(struct findings *findings);

/* Adds a whole finding: the sentence, what runtime the process is, and what would capture it. */
void advise_capture(struct findings *findings, enum finding_level level, const char *id,
                    const char *sentence);

/* Whether `path` leads to that file. */
static inline bool is_file_at(const struct stat *file, const char *path)
{
        struct stat other;

        return stat(path, &other) == 0 && io_is_same_file(&other, file);
}
