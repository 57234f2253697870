/* SPDX-License-Identifier: MIT */
#include "store/versions.h"

#include "base/bisect.h"
#include "base/macro.h"

static bool is_before(const struct window *window, const struct version *version)
{
        return window->time < version->begin ||
               (window->time == version->begin && window->address < version->address);
}

const struct window *history_find_window(const struct history *history,
                                         const struct version *version)
{
        const struct window *found = NULL;

        if (version->origin != ORIGIN_PATCHED && version->origin != ORIGIN_OBSERVED)
                return NULL;

        size_t first = BISECT(i, history->n_windows, is_before(&history->windows[i], version));
        for (size_t i = first; i < history->n_windows; i++) {
                const struct window *it = &history->windows[i];

                if (it->time != version->begin || it->address - version->address >= version->size)
                        break;
                if (!found || it->until > found->until)
                        found = it;
        }
        return found;
}

bool history_is_borrowed(const struct version *version)
{
        return version->locator & HISTORY_BORROWED;
}

bool history_find_records(const struct history *history, const struct version *version,
                          uint64_t *ret_locator)
{
        *ret_locator = version->locator;
        return reader_find_restated(&history->files, history->timeline.revisions, version,
                                    ret_locator) ||
               !history_is_borrowed(version);
}

int history_find_live_records(const struct history *history, struct rangemap *ret_records)
{
        CLEANUP(rangemap_deinit) struct rangemap unfound = { 0 };
        const struct timeline *timeline = &history->timeline;
        struct bytes rest = history->files.entries;
        int r = 0;

        for (size_t i = 0; r == 0 && i < timeline->n_versions; i++) {
                const struct version *version = &timeline->versions[i];
                struct range range = { version->address, sum_u64(version->address, version->size),
                                       .time = i };

                if (version->end == TIME_NEVER &&
                    history_find_records(history, version, &range.value))
                        r = rangemap_insert(ret_records, &range);
                else if (version->end == TIME_NEVER && version->revision != 0)
                        r = rangemap_insert(&unfound, &range);
        }

        /* Those of a burst of patches follow none of them at once, nor those of borrowed code. */
        for (struct sidecar_entry entry; r == 0 && sidecar_take_entry(&rest, &entry);) {
                if (entry.type != SIDECAR_RESTATED || entry.detail != ORIGIN_PATCHED)
                        continue;

                struct sidecar_load load = SIDECAR_BODY(&entry, struct sidecar_load);
                const struct range *known = rangemap_at(ret_records, load.address);
                uint64_t locator = reader_locate(&history->files, &entry);

                bool later = known && known->value < locator;
                if (!known && (known = rangemap_at(&unfound, load.address)))
                        later = load.time == timeline->versions[known->time].begin;
                if (later && known->start == load.address &&
                    known->end - known->start == load.code_size)
                        r = rangemap_insert(ret_records, &(struct range){ known->start, known->end,
                                                                          known->time, locator });
        }
        return r;
}

static int read_from_capture(const struct history *history, const struct version *version,
                             bool whole, struct function *ret_function)
{
        const struct history *ancestor = history->ancestor;

        int r = history_is_borrowed(version)
                        ? read_from_capture(
                                  ancestor,
                                  &ancestor->timeline.versions[version->locator - HISTORY_BORROWED],
                                  whole, ret_function)
                        : reader_read(&history->files, version->locator, ret_function);
        if (r < 0 || version->revision == 0)
                return r;

        /* A look at the latest revision alone, since a burst of patches may be long. */
        struct revision latest = { history->timeline.revisions[version->revision - 1].locator, 0 };
        struct version last = { .address = version->address, .size = version->size, .revision = 1 };
        struct function restated;
        uint64_t locator;

        if (reader_find_restated(&history->files, &latest, &last, &locator) &&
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

        int r = dump_scan_read(&history->scan, history->files.dump, version->locator,
                               whole ? &storage : NULL, &item);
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
        int r = history->read ? history->read(history, version, ret_function)
                : history_is_capture(history)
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
