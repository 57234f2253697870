/* SPDX-License-Identifier: MIT */
#include "store/capture-types.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <systemd/sd-id128.h>

#include "base/io.h"
#include "base/macro.h"
#include "base/proc.h"

_Static_assert(sizeof(struct identity) == 96, "stored format");

#define NAME_OR(names, value, fallback)                                                            \
        ((size_t)(value) < N_ELEMENTS(names) ? (names)[value] : (fallback))

const char *loss_reason_name(enum loss_reason reason)
{
        static const char *const names[LOSS_REASON_COUNT] = {
                [LOSS_STALLED] = "stalled",     [LOSS_CAP] = "cap",
                [LOSS_DISK] = "disk",           [LOSS_INVALID] = "invalid",
                [LOSS_UNMATCHED] = "unmatched", [LOSS_INTERRUPTED] = "interrupted",
        };

        return NAME_OR(names, reason, "other");
}

const char *end_reason_name(enum end_reason reason)
{
        static const char *const names[] = {
                [END_NONE] = "none",       [END_EXIT] = "exit",
                [END_EXEC] = "exec",       [END_CREDENTIALS] = "credentials",
                [END_UNSEEN] = "unseen",   [END_SHUTDOWN] = "shutdown",
                [END_SUSPEND] = "suspend",
        };

        return NAME_OR(names, reason, "other");
}

const char *region_kind_name(enum region_kind kind)
{
        static const char *const names[] = {
                [REGION_NONE] = "none",
                [REGION_ANONYMOUS] = "anonymous",
                [REGION_SHARED] = "shared",
                [REGION_MEMFD] = "memfd",
        };

        return NAME_OR(names, kind, "other");
}

const char *import_kind_name(enum import_kind kind)
{
        static const char *const names[] = {
                [IMPORT_JITDUMP] = "jitdump",
                [IMPORT_PERF_MAP] = "perf-map",
        };

        return NAME_OR(names, kind, "other");
}

uint64_t losses_total(const struct losses *losses)
{
        uint64_t total = 0;

        for (size_t i = 0; i < LOSS_REASON_COUNT; i++)
                total += losses->counts[i];
        return total;
}

bool losses_any(const struct losses *losses)
{
        return losses_total(losses) > 0 || losses->unknown;
}

void losses_add(struct losses *sum, const struct losses *more)
{
        for (size_t i = 0; i < LOSS_REASON_COUNT; i++)
                sum->counts[i] += more->counts[i];
        sum->unknown |= more->unknown;
}

/* Not by sd_id128_get_boot(): `jitdumpctl run` would have to load libsystemd for it. */
bool identity_is_of_this_boot(const struct identity *identity)
{
        static _Thread_local char this_boot[SD_ID128_UUID_STRING_MAX];
        char text[sizeof(this_boot)];
        sd_id128_t boot;

        if (!this_boot[0] && io_read_text(AT_FDCWD, "/proc/sys/kernel/random/boot_id", this_boot,
                                          sizeof(this_boot)) < 0)
                return false;
        memcpy(boot.bytes, identity->boot_id, sizeof(boot.bytes));
        snprintf(text, sizeof(text), SD_ID128_UUID_FORMAT_STR, SD_ID128_FORMAT_VAL(boot));
        return strcmp(text, this_boot) == 0;
}

bool identity_is_alive(const struct identity *identity)
{
        uint64_t start_ticks;

        return identity_is_of_this_boot(identity) &&
               proc_read_start_ticks((pid_t)identity->pid, &start_ticks) == 0 &&
               start_ticks == identity->start_ticks;
}
