/* SPDX-License-Identifier: MIT */
/* A history from a capture's directory. */
#include <fcntl.h>
#include <limits.h>

#include "base/bytecache.h"
#include "base/macro.h"
#include "base/text.h"
#include "store/dumpfile.h"
#include "store/history-source.h"
#include "store/sidecar.h"
#include "store/statedir.h"

#define RUNTIMES_SIZE_MAX 256

/* In a locator: the rest is the index of a version in the ancestor, and no offset. */
#define BORROWED (UINT64_C(1) << 63)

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

static int read_detail(struct history *history, struct lineage *lineage,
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

static int read_facts(struct history *history, const struct lineage *lineage,
                      struct sidecar_entry entry)
{
        uint64_t locator = sidecar_entry_offset(&entry, history->sidecar.data);
        int r = 0;

        for (struct fact fact; r == 0 && sidecar_take_fact(&entry, &fact);) {
                if (fact.type == FACT_LOAD && fact.detail == ORIGIN_INHERITED && !lineage->copied)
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

static int inherit_by_reference(struct history *history, uint64_t time, unsigned depth)
{
        CLEANUP(freep) char *state_dir = NULL;
        CLEANUP(freep) char *path = NULL;

        if (asprintf(&state_dir, "%s/../..", history->path) < 0)
                return -ENOMEM;
        if (depth == HISTORY_ANCESTORS_MAX ||
            statedir_find(state_dir, history->parent, &path) < 0 ||
            history_open_ancestor(path, depth + 1, &history->ancestor) < 0) {
                history->parent_missing = true;
                return 0;
        }

        if (history->machine == 0)
                history->machine = history->ancestor->machine;
        history->parent_missing = history->ancestor->parent_missing;
        return borrow(&history->timeline, history->identity.begin, &history->ancestor->timeline,
                      time);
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
                r = read_detail(history, &lineage, &entry);
        if (r == 0 && history->parent[0] && !lineage.copied)
                r = inherit_by_reference(history, lineage.time, depth);
        for (struct bytes rest = history->entries; r == 0 && sidecar_take_entry(&rest, &entry);)
                r = read_facts(history, &lineage, entry);
        if (r < 0)
                return r;

        if (history->dump_clock == CLOCK_KIND_NONE)
                free(STEAL(history->dump_path));
        history->format_version = ((const struct sidecar_header *)history->sidecar.data)->version;
        history->clocks.counter_hz = history->identity.counter_hz;
        history->perf_clock.counter_hz = history->identity.counter_hz;
        history->sidecar_size =
                (uint64_t)(history->entries.data - history->sidecar.data) + history->entries.size;
        history->running = history->end == TIME_NEVER && identity_is_alive(&history->identity);
        if (history->end == TIME_NEVER && !history->running && !history->imported) {
                history->end_reason = END_UNSEEN;
                history->losses.unknown |= history->dump_path != NULL;

                /* No daemon has read what the process reported after the last commit. */
                uint64_t time = history_last_commit(history) + 1;
                struct fact gap = fact_gap_everywhere(time, time);
                if (history->dump_path && timeline_add(&history->timeline, &gap) < 0)
                        return -ENOMEM;
        }
        /* To an heir, the code lives on past the end of its first owner. */
        return timeline_settle(&history->timeline, depth == 0 ? history->end : TIME_NEVER);
}

/* Leaves the entries that follow in `ret_rest`. */
static bool take_entry_at(const struct history *history, uint64_t locator,
                          struct sidecar_entry *ret_entry, struct bytes *ret_rest)
{
        *ret_rest = (struct bytes){ history->sidecar.data, history->sidecar_size };
        return bytes_skip(ret_rest, locator) && sidecar_take_entry(ret_rest, ret_entry);
}

bool history_is_borrowed(const struct version *version)
{
        return version->locator & BORROWED;
}

bool history_find_records(const struct history *history, const struct version *version,
                          uint64_t *ret_locator)
{
        struct sidecar_entry entry;
        struct bytes rest;

        *ret_locator = version->locator;
        if (version->revision == 0)
                return !history_is_borrowed(version);
        if (!take_entry_at(history, history->timeline.revisions[version->revision - 1].locator,
                           &entry, &rest) ||
            !sidecar_take_entry(&rest, &entry) || entry.type != SIDECAR_RESTATED)
                return false;

        struct sidecar_load load = SIDECAR_BODY(&entry, struct sidecar_load);
        *ret_locator = sidecar_entry_offset(&entry, history->sidecar.data);
        return load.address == version->address && load.code_size == version->size;
}

static int read_records(const struct history *history, uint64_t locator,
                        struct function *ret_function)
{
        struct bytes dump = { history->dump.data, history->dump.size }, records, rest;
        struct sidecar_entry entry;

        if (!take_entry_at(history, locator, &entry, &rest))
                return -EBADMSG;
        if (entry.type == SIDECAR_SYMBOL)
                return sidecar_read_symbol(&entry, ret_function);

        struct sidecar_load load = SIDECAR_BODY(&entry, struct sidecar_load);
        if (!bytes_skip(&dump, load.dump_offset) || !bytes_take(&dump, load.dump_size, &records))
                return -EBADMSG;
        return sidecar_read_function(&entry, records, ret_function);
}

struct patch {
        uint64_t offset;
        struct bytes bytes;
};

/* Goes back through the version's revisions, as far as a copy that is kept, and then forward. */
static int apply_patches(const struct history *history, const struct version *version,
                         struct bytes *code)
{
        CLEANUP(freep) struct patch *patches = NULL;
        uint64_t address = version->address;
        size_t n_patches = 0;
        uint8_t *copy = NULL;

        for (uint32_t at = version->revision;
             at > 0 && !(copy = byte_cache_find(history->cache, at));
             at = history->timeline.revisions[at - 1].previous) {
                struct sidecar_entry entry;
                struct sidecar_range range;
                struct bytes rest, bytes;

                if (!take_entry_at(history, history->timeline.revisions[at - 1].locator, &entry,
                                   &rest) ||
                    !bytes_read(&entry.body, &range, sizeof(range)))
                        return -EBADMSG;
                if (entry.type == SIDECAR_MOVE)
                        address = range.address;
                else if (!bytes_take(&entry.body, range.size, &bytes) ||
                         sum_u64(range.address - address, range.size) > code->size)
                        return -EBADMSG;
                else if (ARRAY_APPEND(patches, n_patches,
                                      (struct patch){ range.address - address, bytes }) < 0)
                        return -ENOMEM;
        }
        code->data = copy ?: code->data;
        if (n_patches == 0)
                return 0;

        code->data = copy = byte_cache_add(history->cache, version->revision, *code);
        while (copy && n_patches-- > 0)
                memcpy(copy + patches[n_patches].offset, patches[n_patches].bytes.data,
                       patches[n_patches].bytes.size);
        return copy ? 0 : -ENOMEM;
}

int history_read_from_capture(const struct history *history, const struct version *version,
                              bool whole, struct function *ret_function)
{
        const struct history *ancestor = history->ancestor;
        struct function restated;
        uint64_t locator;

        int r = history_is_borrowed(version)
                        ? history_read_from_capture(
                                  ancestor,
                                  &ancestor->timeline.versions[version->locator - BORROWED], whole,
                                  ret_function)
                        : read_records(history, version->locator, ret_function);
        if (r < 0 || version->revision == 0)
                return r;

        if (history_find_records(history, version, &locator) &&
            read_records(history, locator, &restated) == 0)
                ret_function->dump_time = restated.dump_time;
        return whole ? apply_patches(history, version, &ret_function->code) : 0;
}
