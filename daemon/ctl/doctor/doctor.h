/* SPDX-License-Identifier: MIT */
/* The checks of `doctor`. Each file holds a table of them, and docs/jitdumpctl.md their ids. */
#pragma once

#include <sys/stat.h>

#include "ctl/doctor/findings.h"
#include "ctl/query/captures.h"
#include "store/counter.h"

struct doctor {
        struct captures captures;
        struct counter_facts counter;
        uint32_t pid; /* the one that was asked about, or 0 */
};

void doctor_check_daemon(const struct doctor *doctor, struct findings *findings);
void doctor_check_perf(struct findings *findings);

/* `history` is NULL if the process has no capture that the caller may read. */
void doctor_check_process(const struct doctor *doctor, uint32_t pid, const struct history *history,
                          struct findings *findings);
void doctor_check_code(const struct doctor *doctor, const struct history *history,
                       struct findings *findings);

/*
 * For a process that reports no code. The first adds a finding, and returns true, if it writes a
 * dump of its own. The second adds to the last finding what it is, and what would capture it.
 */
bool doctor_check_own_dump(uint32_t pid, struct findings *findings);
void doctor_mend_runtime(uint32_t pid, struct findings *findings);

/* False if nobody could ask the kernel. */
bool doctor_tsc_is_unconvertible(const struct doctor *doctor);

/* Whether `path` leads to that file. */
bool doctor_is_at(const struct stat *file, const char *path);

/* A JIT that names nothing is a fault only to someone who asks about it. */
static inline enum finding_level doctor_unnamed_level(const struct doctor *doctor)
{
        return doctor->pid != 0 ? FINDING_PROBLEM : FINDING_WARNING;
}

#define DOCTOR_RAISE_LIMIT                                                                         \
        "sudo journalctl -u jitdumpd -g max- && sudoedit /etc/jitdumpd.conf && "                   \
        "sudo systemctl reload jitdumpd"

/* The remedy for whatever only stock `perf inject` needs. */
#define DOCTOR_INJECT "jitdumpctl inject -i perf.data -o named.data"
