/* SPDX-License-Identifier: MIT */
#include "server/clock/probe.h"

#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <systemd/sd-id128.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "store/perfclock.h"

/* It lasts for one boot, and only grows at its end. */
struct saved {
        sd_id128_t boot;
        uint64_t perf_converts;
        uint64_t kernel_hz; /* 0 if the kernel states none */
        struct anchor perf_anchor;
};

static char *saved_path(const char *control_path)
{
        CLEANUP(freep) char *copy = strdup(control_path);

        return copy ? text_format("%s/clock", dirname(copy)) : NULL;
}

static int write_saved(const char *path, const struct saved *saved)
{
        int r = io_make_parents(path);
        if (r < 0)
                return r;

        /* We are root, so write through no link that someone else has put there. */
        unlink(path);
        CLEANUP(closep) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
        return fd < 0 ? negative_errno() : io_write_at(fd, saved, sizeof(*saved), 0);
}

int probe_save(const char *control_path)
{
        CLEANUP(freep) char *path = saved_path(control_path);
        CLEANUP(perf_clock_deinit) struct perf_clock clock = { 0 };
        struct counter_facts facts;

        counter_probe(&facts);
        if (facts.perf_converts < 0)
                return log_errno(facts.perf_converts,
                                 "cannot open a perf event: %m; run this as root");

        struct saved saved = {
                .perf_converts = (uint64_t)facts.perf_converts,
                .kernel_hz = strcmp(facts.hz_source, "kernel") == 0 ? facts.hz : 0,
        };
        if (perf_clock_init(&clock) == 0)
                perf_clock_take_anchor(&clock, &saved.perf_anchor);

        int r = path ? sd_id128_get_boot(&saved.boot) : -ENOMEM;
        if (r >= 0)
                r = write_saved(path, &saved);
        return r < 0 ? log_errno(r, "cannot write %s: %m", path ?: "the result") : 0;
}

static bool read_saved(const char *control_path, struct saved *ret_saved)
{
        CLEANUP(freep) char *path = saved_path(control_path);
        CLEANUP(closep) int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
        sd_id128_t boot;

        return fd >= 0 && io_read_at(fd, ret_saved, sizeof(*ret_saved), 0) == 0 &&
               sd_id128_get_boot(&boot) >= 0 && sd_id128_equal(boot, ret_saved->boot);
}

void probe_counter(const char *control_path, struct counter_facts *ret_facts,
                   struct anchor *ret_perf_anchor)
{
        struct saved saved;

        *ret_perf_anchor = (struct anchor){ 0 };
        counter_probe(ret_facts);
        if (ret_facts->perf_converts >= 0 || !read_saved(control_path, &saved))
                return;

        *ret_perf_anchor = saved.perf_anchor;
        ret_facts->perf_converts = saved.perf_converts != 0;
        ret_facts->invariant |= saved.perf_converts != 0;
        if (saved.kernel_hz != 0) {
                ret_facts->hz = saved.kernel_hz;
                ret_facts->hz_source = "kernel";
        }
}
