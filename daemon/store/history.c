/* SPDX-License-Identifier: MIT */
#include "store/history.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/macro.h"
#include "store/counter.h"
#include "store/statedir.h"

/* In a locator: the rest is the index of a version in the ancestor, and no offset. */
#define BORROWED (UINT64_C(1) << 63)

enum view {
        VIEW_FINAL,  /* what a dead process left unread is lost */
        VIEW_SO_FAR, /* a daemon may yet store it */
        VIEW_BARE_DUMP,
};

/* `depth` counts the heirs that it is read for. */
static int open_as(const char *path, enum view view, unsigned depth, struct history **ret_history);

void history_free(struct history *history)
{
        while (history) {
                struct history *ancestor = history->ancestor;

                free(history->path);
                free(history->dump_path);
                dump_scan_deinit(&history->scan);
                provenance_deinit(&history->provenance);
                metadata_deinit(&history->meta);
                timeline_deinit(&history->timeline);
                if (history->cache)
                        byte_cache_deinit(history->cache);
                free(history->cache);
                reader_deinit(&history->files);
                free(history);
                history = ancestor;
        }
}

static int read_facts(struct history *history, struct sidecar_entry entry)
{
        uint64_t locator = sidecar_entry_offset(&entry, history->files.sidecar.data);
        int r = 0;

        for (struct fact fact; r == 0 && sidecar_take_fact(&entry, &fact);) {
                if (fact.type == FACT_LOAD && fact.detail == ORIGIN_INHERITED &&
                    !history->meta.copied)
                        continue;
                if (fact.type != FACT_GAP)
                        fact.locator = locator;
                history->loads += fact.type == FACT_LOAD && fact.detail == ORIGIN_LOADED;
                r = timeline_add(&history->timeline, &fact);
        }
        return r;
}

static int borrow(struct timeline *timeline, uint64_t begin, const struct timeline *source,
                  uint64_t time)
{
        int r = 0;

        for (size_t i = 0; r == 0 && i < source->n_versions; i++) {
                const struct version *version = &source->versions[i];

                if (version_is_live(version, time))
                        r = timeline_add(timeline,
                                         &(struct fact){ begin, version->address,
                                                         .size = version->size,
                                                         .locator = BORROWED | i, .type = FACT_LOAD,
                                                         .detail = ORIGIN_INHERITED });
        }
        for (size_t i = 0; r == 0 && i < source->n_gaps; i++) {
                const struct gap *gap = &source->gaps[i];
                struct fact fact = fact_gap(gap->address, gap->size, begin, begin);

                if (gap_is_live(gap, time))
                        r = timeline_add(timeline, &fact);
        }
        return r;
}

static int inherit_by_reference(struct history *history, unsigned depth)
{
        CLEANUP(freep) char *state_dir = NULL;
        CLEANUP(freep) char *path = NULL;

        if (asprintf(&state_dir, "%s/../..", history->path) < 0)
                return -ENOMEM;
        if (depth == HISTORY_ANCESTORS_MAX ||
            statedir_find(state_dir, history->meta.parent, &path) < 0 ||
            open_as(path, VIEW_SO_FAR, depth + 1, &history->ancestor) < 0) {
                history->parent_missing = true;
                return 0;
        }

        if (history->meta.machine == 0)
                history->meta.machine = history->ancestor->meta.machine;
        history->parent_missing = history->ancestor->parent_missing;
        return borrow(&history->timeline, history->identity.begin, &history->ancestor->timeline,
                      history->meta.fork_time);
}

static int load_capture(struct history *history, enum view view, unsigned depth)
{
        struct sidecar_entry entry;

        int r = reader_init(&history->files, history->path, &history->identity,
                            &history->dump_path);
        for (struct bytes rest = history->files.entries;
             r == 0 && sidecar_take_entry(&rest, &entry);)
                r = metadata_read(&history->meta, &entry)
                            ?: provenance_read(&history->provenance, &entry);
        if (r == 0 && history->meta.parent[0] && !history->meta.copied)
                r = inherit_by_reference(history, depth);
        for (struct bytes rest = history->files.entries;
             r == 0 && sidecar_take_entry(&rest, &entry);)
                r = read_facts(history, entry);
        if (r < 0)
                return r;

        if (history->meta.dump_clock == CLOCK_KIND_NONE)
                free(STEAL(history->dump_path));
        history->meta.clocks.counter_hz = history->identity.counter_hz;
        history->meta.perf_clock.counter_hz = history->identity.counter_hz;
        history->running = history->meta.end == TIME_NEVER && identity_is_alive(&history->identity);
        if (history->meta.end == TIME_NEVER && !history->running && !history->provenance.imported) {
                history->meta.end_reason = END_UNSEEN;
                history->meta.losses.unknown |= history->dump_path != NULL;

                /* No daemon has read what the process reported after the last commit. */
                uint64_t time = history_last_commit(history) + 1;
                struct fact gap = fact_gap_everywhere(time, time);
                if (view == VIEW_FINAL && history->dump_path &&
                    timeline_add(&history->timeline, &gap) < 0)
                        return -ENOMEM;
        }
        /* To an heir, the code lives on past the end of its first owner. */
        return timeline_settle(&history->timeline, depth == 0 ? history->meta.end : TIME_NEVER);
}

static int load_dump(struct history *history)
{
        const struct dump_scan *scan = &history->scan;
        struct mapped_file *dump = &history->files.dump;

        int r = mapped_file_init(dump, AT_FDCWD, history->path)
                        ?: dump_scan(mapped_file_bytes(dump), &history->timeline, &history->scan);
        if (r < 0)
                return r;

        history->loads = scan->loads;
        history->meta.losses = scan->losses;
        history->meta.machine = scan->header.machine;
        history->meta.dump_clock = dump_header_clock(&scan->header);
        history->meta.dump_size = scan->whole_size;
        history->identity = (struct identity){
                .pid = scan->header.pid,
                .inner_pid = scan->header.pid,
                .begin = scan->begin,
                .timeline = (uint8_t)history->meta.dump_clock,
        };
        history->dump_path = strdup(history->path);
        return history->dump_path ? 0 : -ENOMEM;
}

/* realpath() would take /proc/PID/root for "/", and so leave that process's mounts. */
static char *resolve(const char *path)
{
        char *real = realpath(path, NULL);
        struct stat given, found;

        if (stat(path, &given) < 0 ||
            (real && stat(real, &found) == 0 && found.st_dev == given.st_dev &&
             found.st_ino == given.st_ino))
                return real;
        free(real);
        return strdup(path);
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

static int open_as(const char *path, enum view view, unsigned depth, struct history **ret_history)
{
        CLEANUP(history_freep) struct history *history = calloc(1, sizeof(*history));

        if (!history)
                return -ENOMEM;

        history->meta.end = TIME_NEVER;
        history->path = resolve(path);
        history->cache = calloc(1, sizeof(*history->cache));
        if (!history->path || !history->cache)
                return negative_errno();

        int r = view != VIEW_BARE_DUMP && shorten_to_capture(history->path)
                        ? load_capture(history, view, depth)
                        : load_dump(history);
        if (r < 0)
                return r;
        *ret_history = STEAL(history);
        return 0;
}

int history_open_dump(const char *path, struct history **ret_history)
{
        return open_as(path, VIEW_BARE_DUMP, 0, ret_history);
}

int history_open(const char *path, struct history **ret_history)
{
        return open_as(path, VIEW_FINAL, 0, ret_history);
}

int history_open_so_far(const char *path, struct history **ret_history)
{
        return open_as(path, VIEW_SO_FAR, 0, ret_history);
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

bool history_is_borrowed(const struct version *version)
{
        return version->locator & BORROWED;
}

bool history_find_records(const struct history *history, const struct version *version,
                          uint64_t *ret_locator)
{
        *ret_locator = version->locator;
        return version->revision == 0
                       ? !history_is_borrowed(version)
                       : reader_find_restated(&history->files, history->timeline.revisions, version,
                                              ret_locator);
}

static int read_from_capture(const struct history *history, const struct version *version,
                             bool whole, struct function *ret_function)
{
        const struct history *ancestor = history->ancestor;
        struct function restated;
        uint64_t locator;

        int r = history_is_borrowed(version)
                        ? read_from_capture(
                                  ancestor,
                                  &ancestor->timeline.versions[version->locator - BORROWED], whole,
                                  ret_function)
                        : reader_read(&history->files, version->locator, ret_function);
        if (r < 0 || version->revision == 0)
                return r;

        if (history_find_records(history, version, &locator) &&
            reader_read(&history->files, locator, &restated) == 0)
                ret_function->dump_time = restated.dump_time;
        return whole ? reader_apply_patches(&history->files, history->timeline.revisions, version,
                                            history->cache, &ret_function->code)
                     : 0;
}

static int read_from_dump(const struct history *history, const struct version *version, bool whole,
                          struct function *ret_function)
{
        CLEANUP(buffer_deinit) struct buffer storage = { 0 };
        struct foreign_item item;
        struct bytes *lines = &item.function.lines;

        int r = dump_scan_read(&history->scan, mapped_file_bytes(&history->files.dump),
                               version->locator, whole ? &storage : NULL, &item);
        if (r < 0)
                return r;
        if (storage.data && lines->data == storage.data &&
            !(lines->data = byte_cache_find(history->cache, version->locator)
                                    ?: byte_cache_add(history->cache, version->locator,
                                                      (struct bytes){ storage.data, lines->size })))
                return -ENOMEM;
        *ret_function = item.function;
        return 0;
}

static int read_version(const struct history *history, const struct version *version, bool whole,
                        struct function *ret_function)
{
        int r = history->files.sidecar.data
                        ? read_from_capture(history, version, whole, ret_function)
                        : read_from_dump(history, version, whole, ret_function);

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
        const struct clock_map *clocks = &history->meta.clocks;

        return clocks->n_anchors == 0 ? 0
                                      : anchor_get(&clocks->anchors[clocks->n_anchors - 1],
                                                   history->identity.timeline);
}

uint64_t history_latest(const struct history *history)
{
        const struct timeline *timeline = &history->timeline;
        uint64_t latest = max_u64(history->identity.begin, history_last_commit(history));

        if (history->meta.end != TIME_NEVER)
                return max_u64(history->meta.end, 1) - 1;

        if (timeline->n_versions > 0)
                latest = max_u64(latest, timeline->versions[timeline->n_versions - 1].begin);
        /* A capture has its gaps committed, but for the one that follows its last commit. */
        if (timeline->n_gaps > 0 && !history->files.sidecar.data)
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
