/* SPDX-License-Identifier: MIT */
#include "store/timers.h"

#include "base/cleanup.h"
#include "base/macro.h"
#include "store/sidecar.h"

struct table_header {
        uint32_t count;
        uint32_t entry_size;
};

struct snapshot {
        struct sidecar_timers stamp;
        struct bytes table;
        struct bytes body; /* of its entry */
};

const char *timer_role_name(uint32_t role)
{
        static const char *const names[] = { "other", "compile", "phase", "callback" };

        return names[role < N_ELEMENTS(names) ? role : TIMER_OTHER];
}

const char *timer_table_check(struct bytes *table)
{
        struct bytes rest = *table, entry;
        struct table_header header;

        if (!bytes_read(&rest, &header, sizeof(header)))
                return "a table of timers that is cut short";
        if (header.count > TIMERS_MAX)
                return "more than 512 timers";
        if (header.entry_size < sizeof(struct timer) || header.entry_size > TIMER_SIZE_MAX)
                return "timers of an impossible size";

        for (uint32_t i = 0; i < header.count; i++) {
                if (!bytes_take(&rest, header.entry_size, &entry))
                        return "a table of timers that is cut short";
                if (!entry.data[0] || !memchr(entry.data, '\0', offsetof(struct timer, role)))
                        return "a timer whose name is empty or has no end";
        }
        table->size -= rest.size;
        return NULL;
}

/* By source, with its latest first. */
static int compare_snapshots(const void *first, const void *second)
{
        const struct snapshot *a = first, *b = second;

        return compare_u64(a->stamp.source, b->stamp.source)
                       ?: compare_u64(b->stamp.time, a->stamp.time)
                       ?: compare_u64((uintptr_t)b->table.data, (uintptr_t)a->table.data);
}

static int add_table(struct timer_list *list, struct bytes table)
{
        struct table_header header = { 0 };
        struct bytes entry;
        int r = 0;

        bytes_read(&table, &header, sizeof(header));
        while (r == 0 && table.size > 0 && bytes_take(&table, header.entry_size, &entry)) {
                struct timer timer;

                bytes_read_padded(entry, &timer, sizeof(timer));
                r = ARRAY_APPEND(list->timers, list->count, timer);
        }
        return r;
}

/* Each source's latest. The array is the caller's to free, even after a failure. */
static int find_latest(struct bytes entries, struct snapshot **ret_snapshots, size_t *ret_count)
{
        struct snapshot *snapshots = NULL;
        size_t count = 0;
        int r = 0;

        for (struct sidecar_entry entry; r == 0 && sidecar_take_entry(&entries, &entry);) {
                struct snapshot snapshot = { .table = entry.body, .body = entry.body };

                if (entry.type == SIDECAR_TIMERS &&
                    bytes_read(&snapshot.table, &snapshot.stamp, sizeof(snapshot.stamp)) &&
                    !timer_table_check(&snapshot.table))
                        r = ARRAY_APPEND(snapshots, count, snapshot);
        }
        ARRAY_SORT(snapshots, count, compare_snapshots);

        *ret_snapshots = snapshots;
        *ret_count = 0;
        for (size_t i = 0; snapshots && i < count; i++)
                if (i == 0 || snapshots[i].stamp.source != snapshots[*ret_count - 1].stamp.source)
                        snapshots[(*ret_count)++] = snapshots[i];
        return r;
}

int timer_list_init(struct timer_list *list, struct bytes entries)
{
        CLEANUP(freep) struct snapshot *snapshots = NULL;
        size_t count;

        *list = (struct timer_list){ 0 };
        int r = find_latest(entries, &snapshots, &count);
        for (size_t i = 0; r == 0 && i < count; i++)
                r = add_table(list, snapshots[i].table);
        if (r < 0)
                timer_list_deinit(list);
        return r;
}

void timers_condense(struct bytes entries, struct buffer *condensed)
{
        CLEANUP(freep) struct snapshot *snapshots = NULL;
        size_t count;

        condensed->failed |= find_latest(entries, &snapshots, &count) < 0;
        for (size_t i = 0; i < count; i++)
                sidecar_append(condensed, SIDECAR_TIMERS, 0, snapshots[i].body.data,
                               snapshots[i].body.size);
}

void timer_list_deinit(struct timer_list *list)
{
        free(list->timers);
        *list = (struct timer_list){ 0 };
}
