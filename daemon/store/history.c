/* SPDX-License-Identifier: MIT */
#include "store/history.h"

#include <libgen.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/macro.h"
#include "store/counter.h"
#include "store/history-source.h"
#include "store/statedir.h"
#include "store/v8lines.h"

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
                mended_lines_free(history->mended);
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

static void end_all(struct timeline *timeline, uint64_t time)
{
        for (size_t i = 0; i < timeline->n_versions; i++)
                timeline->versions[i].end = min_u64(timeline->versions[i].end, time);
        for (size_t i = 0; i < timeline->n_regions; i++)
                timeline->regions[i].end = min_u64(timeline->regions[i].end, time);
}

static int open_as(const char *path, bool bare, unsigned depth, struct history **ret_history)
{
        CLEANUP(history_freep) struct history *history = calloc(1, sizeof(*history));

        if (!history)
                return -ENOMEM;

        history->end = TIME_NEVER;
        history->path = realpath(path, NULL);
        if (!history->path)
                return negative_errno();

        int r = !bare && shorten_to_capture(history->path) ? history_load_capture(history, depth)
                                                           : history_load_dump(history);
        if (r < 0)
                return r;
        r = timeline_settle(&history->timeline);
        if (r < 0)
                return r;

        /* To an heir, the code lives on past the end of its first owner. */
        if (depth == 0 && history->end != TIME_NEVER)
                end_all(&history->timeline, history->end);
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

static int read_version(const struct history *history, const struct version *version,
                        bool mend_lines, struct function *ret_function)
{
        for (unsigned i = 0; i < version->depth; i++)
                history = history->ancestor;

        return history->sidecar.data
                       ? history_read_from_capture(history, version, ret_function)
                       : history_read_from_dump(history, version, mend_lines, ret_function);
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
        return r;
}

uint64_t history_latest(const struct history *history)
{
        const struct timeline *timeline = &history->timeline;
        const struct clock_map *clocks = &history->clocks;
        enum clock_kind clock = history->identity.timeline;
        uint64_t latest = history->identity.begin;

        if (history->end != TIME_NEVER)
                return max_u64(history->end, 1) - 1;

        for (size_t i = 0; i < timeline->n_versions; i++)
                latest = max_u64(latest, timeline->versions[i].begin);
        if (clocks->n_anchors > 0)
                latest =
                        max_u64(latest, anchor_get(&clocks->anchors[clocks->n_anchors - 1], clock));
        if (history->running) {
                struct anchor now;

                counter_take_anchor(&now);
                latest = max_u64(latest, anchor_get(&now, clock));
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
