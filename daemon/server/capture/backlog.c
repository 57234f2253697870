/* SPDX-License-Identifier: MIT */
#include "server/capture/backlog.h"

#include <errno.h>
#include <stdlib.h>

#include "base/buffer.h"

#define ITEMS_MAX 65536

void backlog_item_attach(struct backlog_item *item, struct parcel *parcel)
{
        struct fact *fact = &item->fact;
        bool has_bytes = fact->type == FACT_LOAD || fact->type == FACT_PATCH;

        item->parcel = has_bytes && parcel ? parcel_ref(parcel) : NULL;
        if (has_bytes && !item->parcel)
                fact_make_gap(fact);
}

void backlog_deinit(struct backlog *backlog)
{
        for (size_t i = 0; i < backlog->n_items; i++)
                parcel_unref(backlog->items[i].parcel);
        free(backlog->items);
        *backlog = (struct backlog){ 0 };
}

static bool precedes(const struct backlog_item *a, const struct backlog_item *b)
{
        return a->fact.time != b->fact.time ? a->fact.time < b->fact.time
                                            : a->fact.order < b->fact.order;
}

int backlog_add(struct backlog *backlog, struct backlog_item item)
{
        size_t at = backlog->n_items;

        item.fact.order = backlog->n_added++;
        int r = !item.parcel && at - backlog->n_parcels >= ITEMS_MAX
                        ? -ENOBUFS
                        : ARRAY_APPEND(backlog->items, backlog->n_items, item);
        if (r < 0) {
                parcel_unref(item.parcel);
                return r;
        }
        backlog->n_parcels += item.parcel != NULL;
        for (; at > 0 && precedes(&item, &backlog->items[(at - 1) / 2]); at = (at - 1) / 2)
                backlog->items[at] = backlog->items[(at - 1) / 2];
        backlog->items[at] = item;
        return 0;
}

uint64_t backlog_next_time(const struct backlog *backlog)
{
        return backlog->n_items > 0 ? backlog->items[0].fact.time : TIME_NEVER;
}

struct backlog_item backlog_take(struct backlog *backlog)
{
        struct backlog_item *items = backlog->items, first = items[0];
        size_t last = --backlog->n_items, at = 0;

        for (size_t child; (child = 2 * at + 1) < last; at = child) {
                child += child + 1 < last && precedes(&items[child + 1], &items[child]);
                if (!precedes(&items[child], &items[last]))
                        break;
                items[at] = items[child];
        }
        items[at] = items[last];
        backlog->n_parcels -= first.parcel != NULL;
        if (last == 0)
                backlog_deinit(backlog);
        return first;
}
