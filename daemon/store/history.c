/* SPDX-License-Identifier: MIT */
#include "store/history.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/macro.h"
#include "store/lateness.h"
#include "store/statedir.h"
#include "store/unread.h"

/* What a capture is read for, if it is an ancestor. */
struct descent {
        unsigned depth;     /* counts the heirs */
        uint64_t fork_time; /* of the next of them */
};

#define NO_DESCENT ((struct descent){ 0, TIME_NEVER })

static int open_as(const char *path, struct history_scope scope, struct descent descent, bool bare,
                   struct history **ret_history);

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
                free(history->windows);
                rangemap_deinit(&history->watched);
                if (history->cache)
                        byte_cache_deinit(history->cache);
                free(history->cache);
                reader_deinit(&history->files);
                buffer_deinit(&history->packed);
                free(history);
                history = ancestor;
        }
}

static int read_former(struct history *history, struct bytes ranges)
{
        int r = 0;

        for (struct sidecar_range it; r == 0 && bytes_read(&ranges, &it, sizeof(it));)
                if (it.time > history->files.header.whole_since)
                        r = rangemap_assign(&history->timeline.former,
                                            (struct range){ it.address,
                                                            sum_u64(it.address, it.size),
                                                            .time = it.time });
        return r;
}

static int read_span(struct history *history, const struct sidecar_entry *entry)
{
        struct sidecar_gap span = SIDECAR_BODY(entry, struct sidecar_gap);
        uint64_t until = min_u64(span.until, history->meta.end);

        if (until < span.time)
                return 0;
        if (entry->type == SIDECAR_WINDOW)
                return ARRAY_APPEND(history->windows, history->n_windows,
                                    (struct window){ span.time, span.address, span.size, until });
        return span.time < until ? rangemap_cover(&history->watched, span.time, until) : 0;
}

static int compare_windows(const void *left, const void *right)
{
        const struct window *a = left, *b = right;

        return compare_u64(a->time, b->time) ?: compare_u64(a->address, b->address);
}

static int read_facts(struct history *history, struct sidecar_entry entry, bool condensed,
                      struct lateness *lateness)
{
        uint64_t locator = reader_locate(&history->files, &entry);
        int r = 0;

        history->indexes += !condensed && sidecar_has_records(&entry);
        for (struct fact fact; r == 0 && sidecar_take_fact(&entry, &fact);) {
                /* A checkpoint keeps the ends of inherited code, so a copy is never too late. */
                bool inherited = fact.type == FACT_LOAD && fact.detail == ORIGIN_INHERITED;
                bool late = !condensed && fact.time < history->meta.since &&
                            fact.type != FACT_REGION && !inherited;

                if ((inherited && !history->meta.copied) ||
                    (fact.observed && fact.time >= history->meta.end))
                        continue;
                /* The copy may have been made after a patch that shares its instant. */
                fact.first = inherited;
                if (fact.type != FACT_GAP)
                        fact.locator = locator;
                history->loads += !condensed && fact.type == FACT_LOAD &&
                                  fact.detail == ORIGIN_LOADED && !fact.bytecode;
                history->latest_fact = max_u64(history->latest_fact, fact.time);
                r = late ? lateness_add_late(lateness, &history->timeline, &fact,
                                             SIDECAR_BODY(&entry, struct sidecar_move).size)
                         : lateness_add_in_time(lateness, &history->timeline, &fact, condensed);
        }
        return r;
}

/* Lowers `earliest` to the time of each fact that belongs among those that were condensed. */
static int read_all_facts(struct history *history, uint64_t *earliest)
{
        struct lateness lateness = { .earliest = *earliest };
        struct bytes rest = history->files.entries;
        uint64_t uncondensed = rest.size;
        int r = 0;

        for (struct sidecar_entry entry; r == 0 && sidecar_take_entry(&rest, &entry);) {
                if (entry.type == SIDECAR_CONDENSED) {
                        struct sidecar_condensed sums =
                                SIDECAR_BODY(&entry, struct sidecar_condensed);

                        uncondensed = excess_u64(rest.size, sums.size);
                        history->loads = sums.loads;
                        history->indexes = sums.indexes;
                }
                if (entry.type == SIDECAR_FORMER)
                        r = read_former(history, entry.body);
                else if (entry.type == SIDECAR_WINDOW || entry.type == SIDECAR_WATCHED)
                        r = read_span(history, &entry);
                else
                        r = read_facts(history, entry, rest.size >= uncondensed, &lateness);
        }
        ARRAY_SORT(history->windows, history->n_windows, compare_windows);
        lateness_deinit(&lateness);
        *earliest = lateness.earliest;
        return r;
}

static int borrow(struct timeline *timeline, uint64_t begin, const struct timeline *source,
                  uint64_t time)
{
        int r = 0;

        for (size_t i = 0; r == 0 && i < source->n_versions; i++) {
                const struct version *version = &source->versions[i];

                if (version_is_live(version, time))
                        r = timeline_add(timeline, &(struct fact){ begin, version->address,
                                                                   .size = version->size,
                                                                   .locator = HISTORY_BORROWED | i,
                                                                   .type = FACT_LOAD,
                                                                   .detail = ORIGIN_INHERITED,
                                                                   .observed = version->observed,
                                                                   .bytecode = version->bytecode });
        }
        for (size_t i = 0; r == 0 && i < source->n_gaps; i++) {
                const struct gap *gap = &source->gaps[i];
                struct fact fact = fact_gap(gap->address, gap->size, begin, begin);

                if (gap_is_live(gap, time))
                        r = timeline_add(timeline, &fact);
        }
        return r;
}

static int inherit_by_reference(struct history *history, enum dump_access access, unsigned depth)
{
        /* A checkpoint has the code of the children that lived then, so the latest will mostly do.
         */
        struct history_scope scope = { TIME_NEVER, access, access, .so_far = true };
        struct descent descent = { depth + 1, history->meta.fork_time };
        uint64_t begin = history->identity.begin;
        struct fact gap = fact_gap_everywhere(begin, begin);
        CLEANUP(freep) char *state_dir = NULL;
        CLEANUP(freep) char *path = NULL;

        if (asprintf(&state_dir, "%s/../..", history->path) < 0)
                return -ENOMEM;
        int r = depth == HISTORY_ANCESTORS_MAX
                        ? -ELOOP
                        : statedir_find(state_dir, history->meta.parent, &path);
        if (r >= 0)
                r = open_as(path, scope, descent, false, &history->ancestor);
        /* A checkpoint made without a parent that is there would forget which of its code has
         * ended. */
        if (r == -ENOMEM || r == -EMFILE || r == -ENFILE)
                return r;
        if (r != 0) {
                history->parent_missing = true;
                return 0;
        }

        if (history->meta.machine == 0)
                history->meta.machine = history->ancestor->meta.machine;
        history->parent_missing = history->ancestor->parent_missing;
        if (!metadata_covers(&history->ancestor->meta, history->meta.fork_time) &&
            timeline_add(&history->timeline, &gap) < 0)
                return -ENOMEM;
        return borrow(&history->timeline, begin, &history->ancestor->timeline,
                      history->meta.fork_time);
}

/* The inherited facts go first, since one of the capture's own may share their instant. */
static int prepend_inherited(struct history *history, enum dump_access access, unsigned depth)
{
        struct timeline *timeline = &history->timeline;
        CLEANUP(freep) struct fact *own = STEAL(timeline->facts);
        size_t n_own = timeline->n_facts;

        timeline->n_facts = 0;
        int r = inherit_by_reference(history, access, depth);
        for (size_t i = 0; r == 0 && i < n_own; i++)
                r = timeline_add(timeline, &own[i]);
        return r;
}

/*
 * Fails with -EAGAIN, and lowers the scope, if a late fact or an heir needs an earlier checkpoint.
 * It has read no ancestor by then, or each generation could double the work.
 */
static int load_capture(struct history *history, struct history_scope *scope,
                        struct descent descent)
{
        uint64_t earliest = TIME_NEVER;
        struct sidecar_entry entry;

        int r = reader_init(&history->files, history->path, scope->since, scope->access,
                            &history->identity);
        for (struct bytes rest = history->files.entries;
             r == 0 && sidecar_take_entry(&rest, &entry);)
                r = metadata_read(&history->meta, &entry)
                            ?: provenance_read(&history->provenance, &entry);
        if (!metadata_covers(&history->meta, descent.fork_time))
                earliest = descent.fork_time;
        if (r == 0)
                r = read_all_facts(history, &earliest);
        if (r < 0)
                return r;
        if (earliest < history->files.checkpoint.head.time) {
                scope->since = earliest;
                return -EAGAIN;
        }
        if (history->meta.parent[0] && !history->meta.copied)
                r = prepend_inherited(history, scope->ancestors_access, descent.depth);
        if (r < 0)
                return r;

        if (history->meta.dump_clock != CLOCK_KIND_NONE &&
            !(history->dump_path = text_format("%s/" STATEDIR_DUMP_FORMAT, history->path,
                                               history->identity.pid)))
                return -ENOMEM;
        history->meta.clocks.counter_hz = history->identity.counter_hz;
        history->meta.perf_clock.counter_hz = history->identity.counter_hz;
        history->running = history->meta.end == TIME_NEVER && identity_is_alive(&history->identity);
        if (history->meta.end == TIME_NEVER && !history->running && !history->provenance.imported) {
                history->meta.end_reason = END_UNSEEN;
                history->meta.losses.unknown |= history->dump_path && !scope->so_far;

                /* No daemon has read what the process reported after the last commit. */
                uint64_t time = history_last_commit(history) + 1;
                struct fact gap = fact_gap_everywhere(time, time);
                if (!scope->so_far && history->dump_path &&
                    timeline_add(&history->timeline, &gap) < 0)
                        return -ENOMEM;
        }
        if (history->running && !scope->so_far &&
            unread_add_gaps(&history->timeline, &history->identity, &history->meta,
                            history->files.entries, &history->unread_since) < 0)
                return -ENOMEM;
        /* To an heir, the code lives on past the end of its first owner. */
        return timeline_settle(&history->timeline,
                               descent.depth == 0 ? history->meta.end : TIME_NEVER);
}

static int load_dump(struct history *history)
{
        const struct dump_scan *scan = &history->scan;
        struct reader *files = &history->files;

        int r = mapped_file_init(&files->mapping, AT_FDCWD, history->path);
        files->dump = mapped_file_bytes(&files->mapping);
        if (r == 0)
                r = dump_scan(files->dump, &history->timeline, &history->scan);
        if (r < 0)
                return r;

        files->has_owner = true;
        files->owner = files->mapping.owner;
        history->loads = scan->loads;
        history->meta.losses = scan->losses;
        history->meta.machine = scan->header.machine;
        history->meta.dump_clock = dump_header_clock(&scan->header);
        history->meta.dump_size = scan->whole_size;
        history->identity = (struct identity){
                .pid = scan->header.pid,
                .inner_pid = scan->header.pid,
                .uid = files->owner, /* the process wrote it itself */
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
            (real && stat(real, &found) == 0 && io_is_same_file(&found, &given)))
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

static int open_as(const char *path, struct history_scope scope, struct descent descent, bool bare,
                   struct history **ret_history)
{
        for (;;) {
                CLEANUP(history_freep) struct history *history = calloc(1, sizeof(*history));

                if (!history)
                        return -ENOMEM;

                history->meta.end = TIME_NEVER;
                history->path = resolve(path);
                history->cache = calloc(1, sizeof(*history->cache));
                if (!history->path || !history->cache)
                        return negative_errno();

                uint64_t since = scope.since;
                int r = !bare && shorten_to_capture(history->path)
                                ? load_capture(history, &scope, descent)
                                : load_dump(history);
                if (r == 0)
                        *ret_history = STEAL(history);
                if (scope.since == since)
                        return r;
        }
}

int history_open_dump(const char *path, struct history **ret_history)
{
        return open_as(path, HISTORY_WHOLE, NO_DESCENT, true, ret_history);
}

int history_open(const char *path, struct history **ret_history)
{
        return history_open_part(path, HISTORY_WHOLE, ret_history);
}

int history_open_part(const char *path, struct history_scope scope, struct history **ret_history)
{
        return open_as(path, scope, NO_DESCENT, false, ret_history);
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

uint64_t history_last_commit(const struct history *history)
{
        const struct clock_map *clocks = &history->meta.clocks;

        return clocks->n_anchors == 0 ? 0
                                      : anchor_get(&clocks->anchors[clocks->n_anchors - 1],
                                                   history->identity.timeline);
}
