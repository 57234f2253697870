/* SPDX-License-Identifier: MIT */
#include "server/capture/backlog.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"

#define ITEMS_MAX 65536

void backlog_deinit(struct backlog *backlog)
{
        free(backlog->items);
        *backlog = (struct backlog){ 0 };
}

int backlog_add(struct backlog *backlog, struct backlog_item item)
{
        /* Under a steady stream it may never run empty. */
        if (backlog->n_taken > backlog->n_items / 2) {
                backlog->n_items -= backlog->n_taken;
                memmove(backlog->items, backlog->items + backlog->n_taken,
                        backlog->n_items * sizeof(item));
                backlog->n_taken = 0;
        }

        size_t at = backlog->n_items;
        int r = at == ITEMS_MAX ? -ENOBUFS : ARRAY_APPEND(backlog->items, backlog->n_items, item);
        if (r < 0)
                return r;
        for (; at > backlog->n_taken && backlog->items[at - 1].fact.time > item.fact.time; at--)
                backlog->items[at] = backlog->items[at - 1];
        backlog->items[at] = item;
        return 0;
}

uint64_t backlog_next_time(const struct backlog *backlog)
{
        return backlog->n_items > 0 ? backlog->items[backlog->n_taken].fact.time : TIME_NEVER;
}

struct backlog_item backlog_take(struct backlog *backlog)
{
        struct backlog_item item = backlog->items[backlog->n_taken++];

        if (backlog->n_taken == backlog->n_items)
                backlog_deinit(backlog);
        return item;
}
