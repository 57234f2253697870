/* SPDX-License-Identifier: MIT */
#include "store/condense.h"

#include "base/bisect.h"
#include "base/macro.h"
#include "store/timers.h"
#include "store/versions.h"

#define DESCRIPTIONS_MAX 128
#define FORMER_RANGES_MIN 1024

struct condenser {
        const struct history *history;
        struct condensation wanted;
        struct buffer *out;
        struct rangemap records; /* from history_find_live_records() */
        struct rangemap
                retained; /* covers the names that the dump keeps though they may have ended */
};

static void condenser_deinit(struct condenser *condenser)
{
        rangemap_deinit(&condenser->records);
        rangemap_deinit(&condenser->retained);
}

static void copy_entry(struct condenser *condenser, const struct sidecar_entry *entry)
{
        sidecar_append(condenser->out, entry->type, entry->detail, entry->body.data,
                       entry->body.size);
}

/* Each connection names its runtime again, so repeats are left out. */
static void add_descriptions(struct condenser *condenser)
{
        struct bytes rest = condenser->history->files.entries;
        struct sidecar_entry kept[DESCRIPTIONS_MAX];
        size_t count = 0, i;

        for (struct sidecar_entry entry; sidecar_take_entry(&rest, &entry);) {
                if (entry.type != SIDECAR_TEXT && entry.type != SIDECAR_IMAGE &&
                    entry.type != SIDECAR_DUMP && entry.type != SIDECAR_PARENT &&
                    entry.type != SIDECAR_INHERITED && entry.type != SIDECAR_TRACKED)
                        continue;
                for (i = 0; i < count; i++)
                        if (kept[i].type == entry.type && kept[i].detail == entry.detail &&
                            bytes_equal(kept[i].body, entry.body))
                                break;
                if (i == count && (count < DESCRIPTIONS_MAX || entry.type != SIDECAR_TEXT))
                        copy_entry(condenser, &entry);
                if (i == count && count < DESCRIPTIONS_MAX)
                        kept[count++] = entry;
        }
}

static void add_losses(struct condenser *condenser)
{
        const struct losses *losses = &condenser->history->meta.losses;

        for (unsigned reason = 0; reason < LOSS_REASON_COUNT; reason++)
                if (losses->counts[reason] > 0)
                        sidecar_append(condenser->out, SIDECAR_LOSS, reason,
                                       &losses->counts[reason], sizeof(uint64_t));
        if (losses->unknown)
                sidecar_append(condenser->out, SIDECAR_LOSS_UNKNOWN, 0, NULL, 0);
}

/* Earlier times need only be roughly right, so an anchor goes unless it halves the age. */
static void add_anchors(struct condenser *condenser, enum sidecar_type type,
                        const struct clock_map *map)
{
        enum clock_kind timeline = condenser->history->identity.timeline;
        uint64_t time = condenser->wanted.time, kept_age = UINT64_MAX;

        for (size_t i = 0; i < map->n_anchors; i++) {
                const struct anchor *anchor = &map->anchors[i];
                uint64_t age = excess_u64(time, anchor_get(anchor, timeline));

                if (i + 1 < map->n_anchors && anchor_get(anchor + 1, timeline) <= time &&
                    age > kept_age / 2)
                        continue;
                sidecar_append(condenser->out, type, 0, anchor, sizeof(*anchor));
                kept_age = age;
        }
}

/* Whether it lasts to the end, or was there at a fork. */
static bool is_needed(const struct condenser *condenser, uint64_t begin, uint64_t end)
{
        size_t low = BISECT(i, condenser->wanted.n_forks, condenser->wanted.forks[i] < begin);

        return end == TIME_NEVER ||
               (low < condenser->wanted.n_forks && condenser->wanted.forks[low] < end);
}

/* Joins ranges that are up to `distance` apart. Returns how many are left. */
static size_t join(struct sidecar_range *ranges, size_t count, uint64_t distance)
{
        size_t n_left = count > 0;

        for (size_t i = 1; i < count; i++) {
                struct sidecar_range *last = &ranges[n_left - 1], next = ranges[i];

                if (next.address - (last->address + last->size) > distance) {
                        ranges[n_left++] = next;
                        continue;
                }
                last->size = next.address + next.size - last->address;
                last->time = max_u64(last->time, next.time);
        }
        return n_left;
}

/* Each range has the time of its checkpoint, so that it is forgotten when that rolls away. */
static int add_former(struct condenser *condenser)
{
        const struct timeline *timeline = &condenser->history->timeline;
        CLEANUP(rangemap_deinit) struct rangemap ended = { 0 }, all = { 0 };
        CLEANUP(freep) struct sidecar_range *ranges = NULL;
        size_t count = 0, count_max = FORMER_RANGES_MIN;
        const struct range *it;
        int r = 0;

        for (size_t i = 0; r == 0 && i < timeline->n_versions; i++) {
                const struct version *version = &timeline->versions[i];

                if (version->end == TIME_NEVER)
                        count_max++;
                else if (!version_is_auxiliary(version))
                        r = rangemap_cover(&ended, version->address,
                                           sum_u64(version->address, version->size));
        }
        RANGEMAP_FOREACH(it, &timeline->former)
                r = r ?: rangemap_assign(&all, *it);
        RANGEMAP_FOREACH(it, &ended)
                r = r
                            ?: rangemap_assign(&all,
                                               (struct range){ it->start, it->end,
                                                               .time = condenser->wanted.time });
        RANGEMAP_FOREACH(it, &all)
                r = r
                            ?: ARRAY_APPEND(ranges, count,
                                            (struct sidecar_range){ it->time, it->start,
                                                                    it->end - it->start });
        if (r < 0 || !ranges)
                return r;

        for (uint64_t distance = 0; count > count_max; distance = 2 * distance + 1)
                count = join(ranges, count, distance);
        sidecar_append(condenser->out, SIDECAR_FORMER, 0, ranges, count * sizeof(*ranges));
        return 0;
}

static void add_fact(struct condenser *condenser, struct fact fact)
{
        sidecar_append_fact(condenser->out, &fact, NULL);
}

static void add_end(struct condenser *condenser, uint64_t address, uint64_t size, uint64_t end)
{
        if (end != TIME_NEVER && size > 0)
                add_fact(condenser,
                         (struct fact){ end, address, .size = size, .type = FACT_UNMAP });
}

/* These come first, as one may share its instant with a beginning. */
static void add_ends(struct condenser *condenser)
{
        const struct history *history = condenser->history;
        const struct timeline *timeline = &history->timeline;

        /* What a reader borrows from the parent is there again, however long ago it ended. */
        for (size_t i = 0; i < timeline->n_versions; i++) {
                const struct version *it = &timeline->versions[i];

                if (is_needed(condenser, it->begin, it->end) ||
                    (history_is_borrowed(it) && it->revision == 0))
                        add_end(condenser, it->address, it->size, it->end);
        }
        for (size_t i = 0; i < timeline->n_gaps; i++) {
                const struct gap *it = &timeline->gaps[i];

                if (is_needed(condenser, it->begin, it->end) ||
                    (history->ancestor && it->begin == history->identity.begin &&
                     it->begin < it->end))
                        add_end(condenser, it->address, it->size, it->end);
        }
}

static void add_gaps_and_regions(struct condenser *condenser)
{
        const struct timeline *timeline = &condenser->history->timeline;

        for (size_t i = 0; i < timeline->n_gaps; i++) {
                const struct gap *it = &timeline->gaps[i];

                if (is_needed(condenser, it->begin, it->end))
                        add_fact(condenser, fact_gap(it->address, it->size, it->begin,
                                                     min_u64(it->until, it->end)));
        }
        for (size_t i = 0; i < timeline->n_regions; i++) {
                const struct region *it = &timeline->regions[i];

                if (it->end == TIME_NEVER)
                        add_fact(condenser,
                                 (struct fact){ it->begin, it->address, .size = it->size,
                                                .type = FACT_REGION, .detail = (uint8_t)it->kind });
        }
}

static int add_load(struct condenser *condenser, const struct version *version, uint64_t locator)
{
        struct sidecar_entry entry;
        struct sidecar_load load;

        if (!reader_find_entry(&condenser->history->files, locator, &entry) ||
            !bytes_read(&entry.body, &load, sizeof(load)))
                return -EBADMSG;
        load.time = version->begin;
        load.address = version->address;

        size_t start = sidecar_begin_entry(condenser->out);
        buffer_append(condenser->out, &load, sizeof(load));
        buffer_append(condenser->out, entry.body.data, entry.body.size);
        sidecar_end_entry(condenser->out, start, SIDECAR_LOAD, version->origin);
        return 0;
}

static void add_difference(struct condenser *condenser, const struct version *version,
                           struct bytes stored, struct bytes code)
{
        size_t start = 0, end = min_u64(stored.size, code.size);

        while (start < end && stored.data[start] == code.data[start])
                start++;
        while (start < end && stored.data[end - 1] == code.data[end - 1])
                end--;
        if (start < end)
                sidecar_append_fact(condenser->out,
                                    &(struct fact){ version->begin, version->address + start,
                                                    .size = end - start, .type = FACT_PATCH },
                                    code.data + start);
}

/* Its moves and patches become the load of its latest records, and one patch for what those lack.
 */
static int add_revised(struct condenser *condenser, const struct version *version)
{
        const struct history *history = condenser->history;
        const struct range *live = rangemap_at(&condenser->records, version->address);
        struct function function, stored;
        uint64_t locator;

        bool found = history_find_records(history, version, &locator);
        if (live && version->end == TIME_NEVER) {
                locator = live->value;
                found = true;
        }

        /* After a late fact, the daemon may have restated another function than was there. */
        int r = history_read(history, version, &function);
        if (r == 0 && (!found || reader_read(&history->files, locator, &stored) < 0 ||
                       !bytes_equal(stored.name, function.name))) {
                if (history_is_borrowed(version)) {
                        sidecar_append_whole_load(condenser->out, SIDECAR_LOAD, version->origin,
                                                  version->begin, &function);
                        return 0;
                }
                locator = version->locator;
                r = reader_read(&history->files, locator, &stored);
        }
        if (r == 0)
                r = add_load(condenser, version, locator);
        if (r == 0)
                add_difference(condenser, version, stored.code, function.code);
        return r;
}

static int add_versions(struct condenser *condenser)
{
        const struct timeline *timeline = &condenser->history->timeline;
        int r = history_find_live_records(condenser->history, &condenser->records);

        for (size_t i = 0; r == 0 && i < timeline->n_versions; i++) {
                const struct version *it = &timeline->versions[i];

                if (!is_needed(condenser, it->begin, it->end))
                        continue;
                if (it->revision != 0)
                        r = add_revised(condenser, it);
                else if (!history_is_borrowed(it))
                        r = add_load(condenser, it, it->locator);
                if (r == 0 && it->end != TIME_NEVER)
                        r = rangemap_cover(&condenser->retained, it->address,
                                           sum_u64(it->address, it->size));
        }
        return r;
}

static void add_span(struct condenser *condenser, enum sidecar_type type, struct sidecar_gap span)
{
        sidecar_append(condenser->out, type, 0, &span, sizeof(span));
}

static void add_window(struct condenser *condenser, const struct window *window)
{
        add_span(
                condenser, SIDECAR_WINDOW,
                (struct sidecar_gap){ window->time, window->address, window->size, window->until });
}

/* Those that reach past the checkpoint, and the windows of the versions that it keeps. */
static void add_spans(struct condenser *condenser)
{
        const struct history *history = condenser->history;
        uint64_t time = condenser->wanted.time;
        const struct range *watched;

        for (size_t i = 0; i < history->timeline.n_versions; i++) {
                const struct version *it = &history->timeline.versions[i];
                const struct window *window = is_needed(condenser, it->begin, it->end)
                                                      ? history_find_window(history, it)
                                                      : NULL;

                if (window && window->until < time)
                        add_window(condenser, window);
        }
        for (size_t i = 0; i < history->n_windows; i++)
                if (history->windows[i].until >= time)
                        add_window(condenser, &history->windows[i]);

        /* The last tells that there was an observer. */
        RANGEMAP_FOREACH(watched, &history->watched)
                if (watched->end >= time || !rangemap_next(&history->watched, watched->end))
                        add_span(condenser, SIDECAR_WATCHED,
                                 (struct sidecar_gap){ watched->start, .until = watched->end });
}

static struct range range_of(const struct condenser *condenser, const struct sidecar_entry *entry)
{
        struct sidecar_load load = SIDECAR_BODY(entry, struct sidecar_load);

        return (struct range){ load.address, sum_u64(load.address, load.code_size),
                               .value = reader_locate(&condenser->history->files, entry) };
}

static bool is_placeholder(const struct sidecar_entry *entry)
{
        return entry->type == SIDECAR_RESTATED &&
               SIDECAR_BODY(entry, struct sidecar_load).time == 0;
}

/* They do not count until they are complete, but the dump has them. */
static int add_inherited_copies(struct condenser *condenser)
{
        struct bytes rest = condenser->history->files.entries;
        int r = 0;

        for (struct sidecar_entry entry;
             r == 0 && !condenser->history->meta.copied && sidecar_take_entry(&rest, &entry);) {
                if (entry.type != SIDECAR_LOAD || entry.detail != ORIGIN_INHERITED)
                        continue;

                struct range range = range_of(condenser, &entry);
                copy_entry(condenser, &entry);
                r = rangemap_cover(&condenser->retained, range.start, range.end);
        }
        return r;
}

/* Whether it is still the latest placeholder over some retained name. */
static bool is_on_top(const struct condenser *condenser, const struct rangemap *latest,
                      struct range placeholder)
{
        for (const struct range *it;
             (it = rangemap_first_in(latest, placeholder.start, placeholder.end));
             placeholder.start = it->end)
                if (it->value == placeholder.value &&
                    rangemap_first_in(&condenser->retained, it->start, it->end))
                        return true;
        return false;
}

static int add_placeholders(struct condenser *condenser)
{
        CLEANUP(rangemap_deinit) struct rangemap latest = { 0 };
        struct bytes rest = condenser->history->files.entries;
        struct sidecar_entry entry;
        int r = 0;

        while (r == 0 && sidecar_take_entry(&rest, &entry))
                if (is_placeholder(&entry))
                        r = rangemap_assign(&latest, range_of(condenser, &entry));
        for (rest = condenser->history->files.entries; sidecar_take_entry(&rest, &entry);)
                if (is_placeholder(&entry) &&
                    is_on_top(condenser, &latest, range_of(condenser, &entry)))
                        copy_entry(condenser, &entry);
        return r;
}

int condense(const struct history *history, struct condensation condensation,
             struct buffer *entries)
{
        CLEANUP(condenser_deinit)
        struct condenser condenser = { history, condensation, .out = entries };
        struct sidecar_condensed sums = { condensation.time, .loads = history->loads,
                                          .indexes = history->indexes };
        size_t head = sidecar_begin_entry(entries);

        buffer_append(entries, &sums, sizeof(sums));
        buffer_append(entries, condensation.forks, condensation.n_forks * sizeof(uint64_t));
        sidecar_end_entry(entries, head, SIDECAR_CONDENSED, 0);

        size_t start = entries->size;
        add_descriptions(&condenser);
        add_losses(&condenser);
        add_anchors(&condenser, SIDECAR_ANCHOR, &history->meta.clocks);
        add_anchors(&condenser, SIDECAR_PERF_ANCHOR, &history->meta.perf_clock);
        timers_condense(history->files.entries, entries);
        add_ends(&condenser);
        add_gaps_and_regions(&condenser);
        add_spans(&condenser);
        int r = add_former(&condenser) ?: add_versions(&condenser) ?: add_inherited_copies(&condenser) ?: add_placeholders(&condenser);

        sums.size = entries->size - start;
        buffer_set(entries, head + sizeof(struct sidecar_entry_header), &sums, sizeof(sums));
        return r ?: entries->failed ? -ENOMEM : 0;
}
