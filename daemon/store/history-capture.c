/* SPDX-License-Identifier: MIT */
/* A history from a capture's directory. */
#include <fcntl.h>
#include <limits.h>

#include "base/macro.h"
#include "base/text.h"
#include "store/dumpfile.h"
#include "store/history-source.h"
#include "store/sidecar.h"
#include "store/statedir.h"

#define RUNTIMES_SIZE_MAX 256

struct lineage {
        uint64_t time;
        bool copied; /* the capture has its inherited code itself */
};

static char *copy_text(struct bytes text)
{
        CLEANUP(freep) char *raw = strndup((const char *)text.data, text.size);

        return raw ? text_escape(raw) : NULL;
}

static bool list_contains(const char *list, const char *word)
{
        size_t length = strlen(word);

        for (const char *at = list; (at = strstr(at, word)); at++)
                if ((at == list || at[-1] == ',') && (at[length] == '\0' || at[length] == ','))
                        return true;
        return false;
}

static int add_runtime(struct history *history, const char *runtime)
{
        const char *known = history->runtime ? history->runtime : "";
        char *joined;

        if (!*runtime || strlen(known) > RUNTIMES_SIZE_MAX || list_contains(known, runtime))
                return 0;
        if (asprintf(&joined, "%s%s%s", known, *known ? "," : "", runtime) < 0)
                return -ENOMEM;
        free(history->runtime);
        history->runtime = joined;
        return 0;
}

static int read_text(struct history *history, const struct sidecar_entry *entry)
{
        char **const fields[] = {
                [SIDECAR_TEXT_COMMAND] = &history->command,
                [SIDECAR_TEXT_CGROUP] = &history->cgroup,
                [SIDECAR_TEXT_SOCKET] = &history->socket,
                [SIDECAR_TEXT_HOST] = &history->host,
                [SIDECAR_TEXT_SOURCE] = &history->source,
        };
        CLEANUP(freep) char *text = copy_text(entry->body);

        if (!text)
                return -ENOMEM;
        if (entry->detail == SIDECAR_TEXT_RUNTIME)
                return add_runtime(history, text);
        if (entry->detail < N_ELEMENTS(fields) && fields[entry->detail]) {
                free(*fields[entry->detail]);
                *fields[entry->detail] = STEAL(text);
        }
        return 0;
}

static int add_anchor(struct clock_map *clocks, struct anchor anchor)
{
        /* Conversions need rising anchors, and a suspend may reset the counter. */
        if (clocks->n_anchors > 0) {
                const struct anchor *last = &clocks->anchors[clocks->n_anchors - 1];

                for (enum clock_kind kind = CLOCK_KIND_MONOTONIC; kind <= CLOCK_KIND_RAW; kind++)
                        if (anchor_get(&anchor, kind) <= anchor_get(last, kind))
                                return 0;
        }
        return ARRAY_APPEND(clocks->anchors, clocks->n_anchors, anchor);
}

static int read_fact(struct history *history, struct lineage *lineage,
                     const struct sidecar_entry *entry)
{
        struct sidecar_parent parent;
        struct sidecar_commit commit;

        switch (entry->type) {
        case SIDECAR_TEXT:
                return read_text(history, entry);
        case SIDECAR_COMMIT:
                commit = SIDECAR_BODY(entry, struct sidecar_commit);
                history->dump_size = commit.dump_size;
                return add_anchor(&history->clocks, commit.anchor);
        case SIDECAR_PERF_ANCHOR:
                return add_anchor(&history->perf_clock, SIDECAR_BODY(entry, struct anchor));
        case SIDECAR_DUMP:
                if (entry->detail != CLOCK_KIND_MONOTONIC && entry->detail != CLOCK_KIND_COUNTER)
                        return -EBADMSG;
                history->dump_clock = entry->detail;
                history->machine = SIDECAR_BODY(entry, uint32_t);
                return 0;
        case SIDECAR_PARENT:
                parent = SIDECAR_BODY(entry, struct sidecar_parent);
                parent.id[sizeof(parent.id) - 1] = '\0';
                if (statedir_id_pid(parent.id) == 0)
                        return -EBADMSG;
                memcpy(history->parent, parent.id, sizeof(parent.id));
                lineage->time = parent.time;
                return 0;
        case SIDECAR_INHERITED:
                lineage->copied = true;
                return 0;
        case SIDECAR_IMPORTED:
                history->imported = entry->detail;
                history->import_date = SIDECAR_BODY(entry, uint64_t);
                return 0;
        case SIDECAR_TRACKED:
                history->tracked = true;
                return 0;
        case SIDECAR_LOSS:
                if (entry->detail < LOSS_REASON_COUNT)
                        history->losses.counts[entry->detail] += SIDECAR_BODY(entry, uint64_t);
                else
                        history->losses.unknown = true;
                return 0;
        case SIDECAR_LOSS_UNKNOWN:
                history->losses.unknown = true;
                return 0;
        case SIDECAR_END:
                history->end = SIDECAR_BODY(entry, uint64_t);
                history->end_reason = entry->detail;
                return 0;
        default:
                return 0;
        }
}

static int read_load(struct history *history, const struct lineage *lineage,
                     const struct sidecar_entry *entry)
{
        struct sidecar_load load = SIDECAR_BODY(entry, struct sidecar_load);
        struct version version = {
                .address = load.address,
                .begin = load.time,
                .locator = sidecar_entry_offset(entry, history->sidecar.data),
                .size = load.code_size,
                .origin = (uint8_t)entry->detail,
        };

        if (version.origin == ORIGIN_INHERITED && !lineage->copied)
                return 0;
        history->loads += version.origin == ORIGIN_LOADED;
        return timeline_add_version(&history->timeline, &version);
}

/* All are at one instant, so that a later one ends what it overlaps. */
static int read_symbol(struct history *history, const struct sidecar_entry *entry)
{
        struct sidecar_symbol symbol = SIDECAR_BODY(entry, struct sidecar_symbol);
        struct version version = {
                .address = symbol.address,
                .locator = sidecar_entry_offset(entry, history->sidecar.data),
                .size = symbol.size,
        };

        history->loads++;
        return timeline_add_version(&history->timeline, &version);
}

static int read_event(struct history *history, const struct lineage *lineage,
                      const struct sidecar_entry *entry)
{
        struct sidecar_range range = SIDECAR_BODY(entry, struct sidecar_range);
        struct timeline *timeline = &history->timeline;

        switch (entry->type) {
        case SIDECAR_LOAD:
                return read_load(history, lineage, entry);
        case SIDECAR_SYMBOL:
                return read_symbol(history, entry);
        case SIDECAR_UNLOAD:
                return timeline_add_unload(timeline, range.time, range.address);
        case SIDECAR_UNMAP:
                return timeline_add_unmap(timeline, range.time, range.address, range.size);
        case SIDECAR_REGION:
                return timeline_add_region(timeline, range.time, range.address, range.size,
                                           entry->detail);
        default:
                return 0;
        }
}

static int inherit_by_reference(struct history *history, uint64_t time, unsigned depth)
{
        CLEANUP(freep) char *state_dir = NULL;
        CLEANUP(freep) char *path = NULL;

        if (asprintf(&state_dir, "%s/../..", history->path) < 0)
                return -ENOMEM;
        if (depth == HISTORY_DEPTH_MAX || statedir_find(state_dir, history->parent, &path) < 0 ||
            history_open_ancestor(path, depth + 1, &history->ancestor) < 0) {
                history->parent_missing = true;
                return 0;
        }

        const struct timeline *source = &history->ancestor->timeline;
        for (size_t i = 0; i < source->n_versions; i++) {
                struct version version = source->versions[i];

                if (!version_is_live(&version, time))
                        continue;
                version.begin = history->identity.begin;
                version.origin = ORIGIN_INHERITED;
                version.depth++;

                int r = timeline_add_version(&history->timeline, &version);
                if (r < 0)
                        return r;
        }
        if (history->machine == 0)
                history->machine = history->ancestor->machine;
        history->parent_missing = history->ancestor->parent_missing;
        return 0;
}

/* The sidecar comes first: whatever it has committed by then is already in the dump. */
static int map_files(struct history *history)
{
        CLEANUP(closep) int dir_fd = open(history->path, O_PATH | O_DIRECTORY | O_CLOEXEC);

        if (dir_fd < 0)
                return negative_errno();

        int r = mapped_file_init_copy(&history->sidecar, dir_fd, STATEDIR_SIDECAR);
        if (r == -ENOENT)
                return statedir_id_pid(basename(history->path)) ? -ENODATA : -EBADMSG;
        if (r < 0)
                return r;

        struct bytes sidecar = { history->sidecar.data, history->sidecar.size };
        r = sidecar_read_identity(sidecar, &history->identity);
        if (r < 0)
                return r;
        if (statedir_id_pid(history->identity.id) == 0)
                return -EBADMSG;

        if (asprintf(&history->dump_path, "%s/" STATEDIR_DUMP_FORMAT, history->path,
                     history->identity.pid) < 0)
                return -ENOMEM;
        r = mapped_file_init(&history->dump, AT_FDCWD, history->dump_path);
        if (r < 0 && r != -ENOENT)
                return r;

        return sidecar_find_committed(sidecar, history->dump.size, &history->entries);
}

int history_load_capture(struct history *history, unsigned depth)
{
        struct lineage lineage = { 0 };
        struct sidecar_entry entry;

        int r = map_files(history);
        for (struct bytes rest = history->entries; r == 0 && sidecar_take_entry(&rest, &entry);)
                r = read_fact(history, &lineage, &entry);
        if (r == 0 && history->parent[0] && !lineage.copied)
                r = inherit_by_reference(history, lineage.time, depth);
        for (struct bytes rest = history->entries; r == 0 && sidecar_take_entry(&rest, &entry);)
                r = read_event(history, &lineage, &entry);
        if (r < 0)
                return r;

        if (history->dump_clock == CLOCK_KIND_NONE)
                free(STEAL(history->dump_path));
        history->format_version = SIDECAR_VERSION;
        history->clocks.counter_hz = history->identity.counter_hz;
        history->perf_clock.counter_hz = history->identity.counter_hz;
        history->sidecar_size =
                (uint64_t)(history->entries.data - history->sidecar.data) + history->entries.size;
        history->running = history->end == TIME_NEVER && identity_is_alive(&history->identity);
        if (history->end == TIME_NEVER && !history->running && !history->imported) {
                history->end_reason = END_UNSEEN;
                history->losses.unknown |= history->dump_path != NULL;
        }
        return 0;
}

int history_read_from_capture(const struct history *history, const struct version *version,
                              struct function *ret_function)
{
        struct bytes sidecar = { history->sidecar.data, history->sidecar.size };
        struct bytes dump = { history->dump.data, history->dump.size }, records;
        struct sidecar_entry entry;

        if (!bytes_skip(&sidecar, version->locator) || !sidecar_take_entry(&sidecar, &entry))
                return -EBADMSG;
        if (entry.type == SIDECAR_SYMBOL)
                return sidecar_read_symbol(&entry, ret_function);

        struct sidecar_load load = SIDECAR_BODY(&entry, struct sidecar_load);
        if (!bytes_skip(&dump, load.dump_offset) || !bytes_take(&dump, load.dump_size, &records))
                return -EBADMSG;
        return sidecar_read_function(&entry, records, ret_function);
}
