/* SPDX-License-Identifier: MIT */
#include "server/space/ledger.h"

#include <search.h>
#include <string.h>

#include "base/buffer.h"
#include "base/cleanup.h"

static int compare_ids(const void *a, const void *b)
{
        return strcmp(a, b); /* An item begins with its id. */
}

static int compare_uids(const void *a, const void *b)
{
        return compare_u64(*(const uid_t *)a, *(const uid_t *)b); /* An account, with its uid. */
}

static void item_free(void *pointer)
{
        struct item *item = pointer;

        free(item->path);
        free(item);
}

void ledger_init(struct ledger *ledger)
{
        *ledger = (struct ledger){ 0 };
        TAILQ_INIT(&ledger->items);
        TAILQ_INIT(&ledger->total.queue);
}

void ledger_deinit(struct ledger *ledger)
{
        tdestroy(ledger->items_by_id, item_free);
        tdestroy(ledger->accounts_by_uid, free);
}

struct account *ledger_account(const struct ledger *ledger, uid_t uid)
{
        struct account **found = tfind(&uid, &ledger->accounts_by_uid, compare_uids);

        return found ? *found : NULL;
}

static struct account *account_ref(struct ledger *ledger, uid_t uid)
{
        struct account *account = ledger_account(ledger, uid);

        if (!account) {
                account = malloc(sizeof(*account));
                if (!account)
                        return NULL;
                *account = (struct account){ .uid = uid };
                TAILQ_INIT(&account->queue);
                if (!tsearch(account, &ledger->accounts_by_uid, compare_uids)) {
                        free(account);
                        return NULL;
                }
        }
        account->n_items++;
        return account;
}

static void account_unref(struct ledger *ledger, struct account *account)
{
        if (account && --account->n_items == 0) {
                tdelete(account, &ledger->accounts_by_uid, compare_uids);
                free(account);
        }
}

struct item *ledger_find(const struct ledger *ledger, const char *id)
{
        struct item **found = tfind(id, &ledger->items_by_id, compare_ids);

        return found ? *found : NULL;
}

struct item *ledger_get(struct ledger *ledger, const char *id)
{
        struct item *item = ledger_find(ledger, id);

        if (item)
                return item;

        item = calloc(1, sizeof(*item));
        if (!item)
                return NULL;
        snprintf(item->id, sizeof(item->id), "%s", id);
        if (!tsearch(item, &ledger->items_by_id, compare_ids)) {
                free(item);
                return NULL;
        }
        TAILQ_INSERT_TAIL(&ledger->items, item, link);
        return item;
}

static bool is_held(const struct item *item)
{
        return item->status.state == ITEM_OPEN || item->status.state == ITEM_FOREIGN ||
               item->n_held_children > 0;
}

static bool is_queued(const struct item *item)
{
        return item->status.state == ITEM_FINISHED && item->n_children == 0;
}

/* Searches from both ends at once: an item has just ended, or is a parent that was passed over. */
#define INSERT_BY_END(queue, new, link)                                                            \
        do {                                                                                       \
                struct item *low_ = TAILQ_FIRST(queue), *high_ = TAILQ_LAST(queue, item_list);     \
                while (low_ && high_ && low_->status.end <= (new)->status.end &&                   \
                       high_->status.end > (new)->status.end) {                                    \
                        low_ = TAILQ_NEXT(low_, link);                                             \
                        high_ = TAILQ_PREV(high_, item_list, link);                                \
                }                                                                                  \
                if (!low_ || !high_)                                                               \
                        TAILQ_INSERT_TAIL(queue, new, link);                                       \
                else if (high_->status.end <= (new)->status.end)                                   \
                        TAILQ_INSERT_AFTER(queue, high_, new, link);                               \
                else                                                                               \
                        TAILQ_INSERT_BEFORE(low_, new, link);                                      \
        } while (0)

/* Every change to an item lies between withdraw() and deposit(). */
static void withdraw(struct ledger *ledger, struct item *item)
{
        uint64_t reclaimable = is_held(item) ? 0 : item->status.bytes;

        if (!item->account)
                return;
        ledger->total.used -= item->status.bytes;
        ledger->total.reclaimable -= reclaimable;
        item->account->used -= item->status.bytes;
        item->account->reclaimable -= reclaimable;
        item->account->droppable -= item->status.droppable;
        ledger->total.droppable -= item->status.droppable;
        if (is_queued(item)) {
                TAILQ_REMOVE(&ledger->total.queue, item, total_link);
                TAILQ_REMOVE(&item->account->queue, item, user_link);
        }
}

static void deposit(struct ledger *ledger, struct item *item)
{
        uint64_t reclaimable = is_held(item) ? 0 : item->status.bytes;

        if (!item->account)
                return;
        ledger->total.used += item->status.bytes;
        ledger->total.reclaimable += reclaimable;
        item->account->used += item->status.bytes;
        item->account->reclaimable += reclaimable;
        item->account->droppable += item->status.droppable;
        ledger->total.droppable += item->status.droppable;
        if (is_queued(item)) {
                INSERT_BY_END(&ledger->total.queue, item, total_link);
                INSERT_BY_END(&item->account->queue, item, user_link);
        }
}

/* Tells the ancestors that a child has become held, or is so no more. */
static void pass_hold(struct ledger *ledger, struct item *parent, bool held)
{
        for (; parent; parent = parent->parent) {
                bool was_held = is_held(parent);

                withdraw(ledger, parent);
                parent->n_held_children += held ? 1 : UINT64_MAX;
                deposit(ledger, parent);
                if (is_held(parent) == was_held)
                        return;
        }
}

int ledger_update(struct ledger *ledger, struct item *item, struct item_status status)
{
        bool counts = status.state != ITEM_ABSENT && status.state != ITEM_EVICTED;
        struct account *account = counts ? account_ref(ledger, status.uid) : NULL;
        bool was_held = is_held(item);

        if (counts && !account)
                return -ENOMEM;

        withdraw(ledger, item);
        account_unref(ledger, item->account);
        item->account = account;
        item->status = status;
        deposit(ledger, item);
        if (is_held(item) != was_held)
                pass_hold(ledger, item->parent, !was_held);
        return 0;
}

static void count_child(struct ledger *ledger, const struct item *child, bool joins)
{
        struct item *parent = child->parent;

        if (!parent)
                return;
        if (is_held(child))
                pass_hold(ledger, parent, joins);
        withdraw(ledger, parent);
        parent->n_children += joins ? 1 : UINT64_MAX;
        deposit(ledger, parent);
}

int ledger_set_parent(struct ledger *ledger, struct item *item, const char *parent_id)
{
        struct item *parent = parent_id[0] ? ledger_get(ledger, parent_id) : NULL;

        if (parent_id[0] && !parent)
                return -ENOMEM;
        if (parent == item->parent)
                return 0;
        /* Only damaged files make a circle, which could never be removed. */
        for (const struct item *ancestor = parent; ancestor; ancestor = ancestor->parent)
                if (ancestor == item)
                        return -ELOOP;

        count_child(ledger, item, false);
        item->parent = parent;
        count_child(ledger, item, true);
        return 0;
}

int ledger_list_forks(const struct ledger *ledger, const struct item *item, uint64_t **ret_times,
                      size_t *ret_count)
{
        const struct item *child = TAILQ_LAST(&ledger->items, item_list);
        int r = 0;

        *ret_times = NULL;
        for (*ret_count = 0; r == 0 && child && *ret_count < item->n_held_children;
             child = TAILQ_PREV(child, item_list, link))
                if (child->parent == item && is_held(child))
                        r = ARRAY_APPEND(*ret_times, *ret_count, child->fork_time);
        ARRAY_SORT(*ret_times, *ret_count, compare_u64_at);
        return r;
}

void ledger_drop(struct ledger *ledger, struct item *item)
{
        ledger_set_parent(ledger, item, "");
        ledger_update(ledger, item, (struct item_status){ .state = ITEM_ABSENT });
        if (item->n_children > 0)
                return;
        TAILQ_REMOVE(&ledger->items, item, link);
        tdelete(item, &ledger->items_by_id, compare_ids);
        item_free(item);
}
