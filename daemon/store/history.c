/* SPDX-License-Identifier: MIT */
#include "store/history.h"

#include <libgen.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/bytecache.h"
#include "base/macro.h"
#include "store/counter.h"
#include "store/history-source.h"
#include "store/statedir.h"

void history_free(struct history *history)
{
        while (history) {
                struct history *ancestor = history->ancestor;

                free(history->path);
                free(history->dump_path);
                free(history->runtime);
                free(history->command);
                free(history->cgroup);
                free(history->socket);
                free(history->host);
                free(history->source);
                free(history->omissions);
                free(history->perf_clock.anchors);
                free(history->clocks.anchors);
                timeline_deinit(&history->timeline);
                if (history->cache)
                        byte_cache_deinit(history->cache);
                free(history->cache);
                mapped_file_deinit(&history->sidecar);
                mapped_file_deinit(&history->dump);
                free(history);
                history = ancestor;
        }
}

/* Whether `path` is a capture's directory, or can be shortened to that of its dump or sidecar. */
static bool shorten_to_capture(char *path)
{
        char sidecar[PATH_MAX + sizeof(STATEDIR_SIDECAR)];
        char *name = strrchr(path, '/');
        struct stat status;

        if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
                return true;
        if (!name || (strcmp(name + 1, STATEDIR_SIDECAR) != 0 && strncmp(name, "/jit-", 5) != 0))
                return false;

        snprintf(sidecar, sizeof(sidecar), "%.*s/" STATEDIR_SIDECAR, (int)(name - path), path);
        if (access(sidecar, F_OK) < 0)
                return false;
        *name = '\0';
        return true;
}

static int open_as(const char *path, bool bare, unsigned depth, struct history **ret_history)
{
        CLEANUP(history_freep) struct history *history = calloc(1, sizeof(*history));

        if (!history)
                return -ENOMEM;

        history->end = TIME_NEVER;
        history->path = realpath(path, NULL);
        history->cache = calloc(1, sizeof(*history->cache));
        if (!history->path || !history->cache)
                return negative_errno();

        int r = !bare && shorten_to_capture(history->path) ? history_load_capture(history, depth)
                                                           : history_load_dump(history);
        if (r < 0)
                return r;
        *ret_history = STEAL(history);
        return 0;
}

int history_open_ancestor(const char *path, unsigned depth, struct history **ret_history)
{
        return open_as(path, false, depth, ret_history);
}

int history_open_dump(const char *path, struct history **ret_history)
{
        return open_as(path, true, 0, ret_history);
}

int history_open(const char *path, struct history **ret_history)
{
        return open_as(path, false, 0, ret_history);
}

const char *history_strerror(int error)
{
        switch (error) {
        case -EBADMSG:
                return "neither a capture nor a little-endian jitdump file";
        case -EPROTONOSUPPORT:
                return "written by a newer jitdumpd; upgrade to read it";
        case -ENODATA:
                return "nothing is stored in it yet";
        case -ESPIPE:
                return "not a regular file";
        default:
                return strerror(-error);
        }
}

static int read_version(const struct history *history, const struct version *version, bool whole,
                        struct function *ret_function)
{
        int r = history->sidecar.data
                        ? history_read_from_capture(history, version, whole, ret_function)
                        : history_read_from_dump(history, version, whole, ret_function);

        /* The record has the address from before any move. */
        ret_function->address = version->address;
        return r;
}

int history_read(const struct history *history, const struct version *version,
                 struct function *ret_function)
{
        return read_version(history, version, true, ret_function);
}

int history_read_without_lines(const struct history *history, const struct version *version,
                               struct function *ret_function)
{
        int r = read_version(history, version, false, ret_function);

        ret_function->lines = (struct bytes){ 0 };
        if (version->revision != 0)
                ret_function->code.data = NULL;
        return r;
}

uint64_t history_last_commit(const struct history *history)
{
        const struct clock_map *clocks = &history->clocks;

        return clocks->n_anchors == 0 ? 0
                                      : anchor_get(&clocks->anchors[clocks->n_anchors - 1],
                                                   history->identity.timeline);
}

uint64_t history_latest(const struct history *history)
{
        const struct timeline *timeline = &history->timeline;
        uint64_t latest = max_u64(history->identity.begin, history_last_commit(history));

        if (history->end != TIME_NEVER)
                return max_u64(history->end, 1) - 1;

        if (timeline->n_versions > 0)
                latest = max_u64(latest, timeline->versions[timeline->n_versions - 1].begin);
        if (timeline->n_gaps > 0)
                latest = max_u64(latest, timeline->gaps[timeline->n_gaps - 1].begin);
        if (history->running) {
                struct anchor now;

                counter_take_anchor(&now);
                latest = max_u64(latest, anchor_get(&now, history->identity.timeline));
        }
        return latest;
}

int history_coverage_time(const struct history *history, uint64_t *ret_time)
{
        *ret_time = history_latest(history);
        if (history->running || timeline_coverage(&history->timeline, *ret_time).mapped_bytes > 0)
                return 0;

        /* A tidy runtime unloads its code first, which is no lack of names. */
        uint64_t names_end = 0;
        for (size_t i = 0; i < history->timeline.n_versions; i++)
                names_end = max_u64(names_end, history->timeline.versions[i].end);
        return timeline_peak_time(&history->timeline, min_u64(*ret_time, names_end - 1), ret_time);
}
