/* SPDX-License-Identifier: MIT */
#include "server/capture/pool.h"

#include "base/now.h"
#include "server/capture/catalog.h"
#include "server/capture/deferred.h"
#include "server/loop/timer.h"

#define ROUND_INTERVAL (20 * NS_PER_MS)
#define POLL_INTERVAL NS_PER_MS
#define TURN_TIME (5 * NS_PER_MS)

/* What a slower member has reported is passed on late, and readers put it in its place. */
#define PATIENCE NS_PER_S

/* A user may have one view for so many bytes of max-user-buffered. Each fork copies them all. */
#define VIEW_BYTES 256

struct pool {
        struct captures *captures;
        uint64_t key;
        enum clock_kind timeline;
        LIST_HEAD(, view) views;

        sd_event_source *timer; /* NULL while it is dormant */
        bool mixed;             /* it has had several audiences, so no capture may have it all */
        bool learns;            /* some view needs the catalog to be whole */
        struct catalog catalog;
        struct backlog pending;
        struct fact overflow; /* a gap for what found no room there, unless its size is 0 */

        /* CLOCK_MONOTONIC. */
        uint64_t round;   /* when the one under way began, or 0 */
        uint64_t settled; /* all that was reported by then is passed on */
        uint64_t wanted;  /* by someone who waits for that */
        uint64_t horizon; /* the round's beginning, on the timeline */
        uint64_t passed;  /* the time of the latest fact that was passed on, likewise */
        bool passing;     /* its wait is over */
};

bool pool_is_active(const struct pool *pool)
{
        return pool->timer;
}

static void schedule(struct pool *pool, uint64_t delay)
{
        if (pool->timer)
                timer_hasten(pool->timer, delay);
}

static void note_change(struct view *view)
{
        view->capture->sharing.unrecorded = true;
        capture_schedule(view->capture, CAPTURE_DEFERRED_DELAY);
}

/* All from before a view's beginning gets that one date, so what was outdated by then stays away.
 */
static void pass_on(struct pool *pool, struct backlog_item item)
{
        uint64_t outdated = catalog_apply(&pool->catalog, &item.fact, item.parcel);
        struct view *view;

        LIST_FOREACH(view, &pool->views, pool_link)
                if (view->capture->serial != item.author &&
                    (item.fact.type == FACT_GAP || outdated > view->since))
                        view_deliver(view, item);
        pool->passed = max_u64(pool->passed, item.fact.time);
        parcel_unref(item.parcel);
}

static void fill(struct view *view)
{
        const struct rangemap *entries = &view->pool->catalog.entries;
        uint64_t start = view->offset, end = start + view_size(view);

        for (const struct range *it; (it = rangemap_first_in(entries, start, end));
             start = it->end) {
                uint64_t size = it->end - it->start;

                /* The catalog no longer has what was there when the view began. */
                if (view->since < it->time && it->time <= view->missed)
                        view_restate(view, fact_gap(it->start, size, view->since, view->since),
                                     NULL);
                view_restate(view,
                             (struct fact){ it->time, it->start, .size = size, .type = FACT_LOAD },
                             catalog_parcel(it));
        }
        view->filled = true;
        note_change(view);
}

static struct parcel *pack_live(const struct capture *capture, const struct range *live)
{
        CLEANUP(buffer_deinit) struct buffer storage = { 0 };
        struct function function;

        return code_read(&capture->code, live, &storage, &function) == 0
                       ? capture_pack(capture, &function)
                       : NULL;
}

/* Adds the next function that the view's capture has there to the catalog. */
static void learn_next(struct view *view)
{
        const struct capture *capture = view->capture;
        const struct range *live = rangemap_first_in(&capture->code.model.layers[LAYER_FUNCTIONS],
                                                     view->untold, view->end);
        struct view *other;

        view->untold = live ? live->end : view->end;
        if (!live || live->start < view->start || live->end > view->end)
                return;

        /* Inherited code is dated at the fork, though it may be older than anything else. */
        bool inherited = capture_has_parent(capture) && live->time == capture->identity.begin;
        struct fact load = { inherited ? 1 : live->time, live->start - view->start + view->offset,
                             .size = live->end - live->start, .type = FACT_LOAD };
        CLEANUP(parcel_unrefp) struct parcel *parcel = pack_live(capture, live);
        if (!parcel || !catalog_learn(&view->pool->catalog, &load, parcel) || view->known)
                return;

        LIST_FOREACH(other, &view->pool->views, pool_link)
                if (other->capture != capture && other->filled && load.time >= other->complete)
                        view_restate(other, load, parcel);
}

/* Those that had begun by `time`. Returns false if the time is up. */
static bool fill_views(struct pool *pool, uint64_t time, uint64_t deadline)
{
        struct view *view;

        LIST_FOREACH(view, &pool->views, pool_link) {
                if (view->filled || view->since > time)
                        continue;
                if (now_ns(CLOCK_MONOTONIC) > deadline)
                        return false;
                fill(view);
        }
        return true;
}

/* Returns false if the time is up. */
static bool work(struct pool *pool, uint64_t deadline)
{
        struct view *view;

        LIST_FOREACH(view, &pool->views, pool_link)
                pool->learns |= !view->filled || !view->known;
        LIST_FOREACH(view, &pool->views, pool_link) {
                while (pool->learns && view->until == TIME_NEVER && view->untold < view->end) {
                        if (now_ns(CLOCK_MONOTONIC) > deadline)
                                return false;
                        learn_next(view);
                }
                view->known = true;
        }

        if (pool->overflow.size > 0)
                pass_on(pool, (struct backlog_item){ pool->overflow, .author = NO_AUTHOR,
                                                     .owner = AUDIENCE_NONE });
        pool->overflow.size = 0;

        /* A view is filled before later facts replace what it began with. */
        for (uint64_t time; (time = backlog_next_time(&pool->pending)) <= pool->horizon;) {
                if (now_ns(CLOCK_MONOTONIC) > deadline || !fill_views(pool, time, deadline))
                        return false;
                pass_on(pool, backlog_take(&pool->pending));
        }
        return fill_views(pool, TIME_NEVER, deadline);
}

/* For members that are filled. */
static bool has_news(const struct pool *pool)
{
        const struct view *view;

        LIST_FOREACH(view, &pool->views, pool_link)
                if (!view->known)
                        return true;
        return pool->pending.n_items > 0 || pool->overflow.size > 0;
}

static bool has_unfilled(const struct pool *pool)
{
        const struct view *view;

        LIST_FOREACH(view, &pool->views, pool_link)
                if (!view->filled)
                        return true;
        return false;
}

static bool are_members_ready(struct pool *pool)
{
        bool news = has_news(pool), fills = has_unfilled(pool), ready = true;
        struct view *view;

        LIST_FOREACH(view, &pool->views, pool_link) {
                struct capture *capture = view->capture;
                struct sharing *sharing = &capture->sharing;

                /* Without the tracker, nothing says when a mapping is replaced. */
                if (!pool->captures->tracker &&
                    (news || !view->filled || (fills && view->untold < view->end)))
                        sharing->wanted = max_u64(sharing->wanted, pool->horizon);
                if ((capture->schedule.caught_up >= pool->round || !capture_has_unread(capture)) &&
                    (sharing->verified >= sharing->wanted || capture_has_ended(capture)))
                        continue;
                if (!sharing->survey)
                        capture_schedule(capture, 0);
                ready = false;
        }
        return ready;
}

static void make_dormant(struct pool *pool)
{
        struct view *view;

        LIST_FOREACH(view, &pool->views, pool_link) {
                view->capture->sharing.n_active--;
                view->untold = view->start;
                note_change(view);
        }
        pool->timer = sd_event_source_disable_unref(pool->timer);
        pool->learns = false;
        catalog_deinit(&pool->catalog);
        backlog_deinit(&pool->pending);
}

static void view_free(struct view *view)
{
        struct sharing *sharing = &view->capture->sharing;

        if (view->until == TIME_NEVER)
                rangemap_remove(&sharing->views, view->start);
        else
                LIST_REMOVE(view, closed_link);
        sharing->n_active -= pool_is_active(view->pool);
        LIST_REMOVE(view, pool_link);
        charge_deinit(&view->charge);
        free(view);
}

static void free_if_empty(struct pool *pool)
{
        if (!LIST_EMPTY(&pool->views))
                return;
        make_dormant(pool);
        rangemap_remove(&pool->captures->pools, pool->key);
        free(pool);
}

static bool has_one_member(const struct pool *pool)
{
        const struct view *view;

        LIST_FOREACH(view, &pool->views, pool_link)
                if (view->capture != LIST_FIRST(&pool->views)->capture || view->until != TIME_NEVER)
                        return false;
        return true;
}

static void end_round(struct pool *pool)
{
        pool->settled = pool->round;
        pool->round = 0;
        pool->passing = false;
        for (struct view *view = LIST_FIRST(&pool->views), *next; view; view = next) {
                next = LIST_NEXT(view, pool_link);
                if (capture_has_ended(view->capture))
                        capture_schedule(view->capture, 0);
                if (view->until <= pool->horizon)
                        view_free(view);
                else if (view->until != TIME_NEVER)
                        schedule(pool, ROUND_INTERVAL);
        }

        if (has_news(pool) || has_unfilled(pool) || pool->wanted > pool->settled)
                schedule(pool, pool->wanted > pool->settled ? 0 : ROUND_INTERVAL);
        else if (!pool->mixed && has_one_member(pool))
                make_dormant(pool);
        free_if_empty(pool);
}

static int on_timer(sd_event_source *source, uint64_t time, void *userdata)
{
        struct pool *pool = userdata;
        uint64_t now = now_ns(CLOCK_MONOTONIC);

        if (pool->round == 0) {
                pool->round = now;
                pool->horizon = timekeeper_now(pool->captures->journals.timekeeper, pool->timeline);
                /* For the forks and unmaps within the horizon. */
                if (pool->captures->tracker)
                        tracker_drain(pool->captures->tracker);
        }
        pool->passing = pool->passing || are_members_ready(pool) || now - pool->round > PATIENCE;
        if (pool->passing && work(pool, now_ns(CLOCK_MONOTONIC) + TURN_TIME))
                end_round(pool);
        else
                schedule(pool, pool->passing ? 0 : POLL_INTERVAL);
        return 0;
}

static int activate(struct pool *pool)
{
        struct view *view;

        int r = sd_event_add_time(pool->captures->loop->event, &pool->timer, CLOCK_MONOTONIC,
                                  UINT64_MAX, POLL_INTERVAL / NS_PER_US / 2, on_timer, pool);
        if (r < 0)
                return r;
        LIST_FOREACH(view, &pool->views, pool_link) {
                view->capture->sharing.n_active++;
                note_change(view);
        }
        return 0;
}

static uint64_t key_of(const struct capture *capture, uint64_t object)
{
        /* Times from either side of a suspend cannot be compared. */
        uint64_t clock = capture->era << 8 | capture->identity.timeline;

        return (object + clock * HASH_FACTOR) % UINT64_MAX;
}

static struct pool *find(const struct capture *capture, uint64_t object)
{
        const struct range *found = rangemap_at(&capture->captures->pools, key_of(capture, object));

        return found ? (struct pool *)(uintptr_t)found->value : NULL;
}

static struct pool *find_or_add(const struct capture *capture, uint64_t object)
{
        struct captures *captures = capture->captures;
        struct pool *found = find(capture, object);
        uint64_t key = key_of(capture, object);

        if (found)
                return found;

        CLEANUP(freep) struct pool *pool = malloc(sizeof(*pool));
        if (!pool || rangemap_insert(&captures->pools,
                                     &(struct range){ key, key + 1, .value = (uintptr_t)pool }) < 0)
                return NULL;
        *pool = (struct pool){ captures, key, .timeline = capture->identity.timeline };
        return STEAL(pool);
}

struct view *pool_join(const struct view *model)
{
        struct capture *capture = model->capture;
        struct loop *loop = capture->captures->loop;
        CLEANUP(charge_deinit) struct charge charge = { 0 };

        if (charge_init(&charge, &loop->users, capture->identity.uid, RESOURCE_VIEWS, VIEW_BYTES,
                        loop->limits->fragments_per_user) < 0) {
                capture_warn(capture,
                             "pid %d shares no code in some of its memory: uid %u has too many "
                             "shared mappings for max-user-buffered",
                             capture->process.pid, capture->identity.uid);
                return NULL;
        }

        CLEANUP(freep) struct view *view = malloc(sizeof(*view));
        struct pool *pool = view ? find_or_add(capture, model->object) : NULL;

        if (!pool)
                return NULL;

        const struct view *first = LIST_FIRST(&pool->views);
        if ((first && first->capture != capture && !pool_is_active(pool) && activate(pool) < 0) ||
            rangemap_insert(&capture->sharing.views,
                            &(struct range){ model->start, model->end, .value = (uintptr_t)view }) <
                    0) {
                free_if_empty(pool);
                return NULL;
        }

        *view = *model;
        view->pool = pool;
        view->charge = charge_steal(&charge);
        view->doubted = view->until = TIME_NEVER;
        view->missed = pool->passed;
        LIST_INSERT_HEAD(&pool->views, view, pool_link);
        if (!pool_is_active(pool)) {
                /* The views of a capture that is taken up come before its fellows'. */
                view->filled |= view->complete == 0;
                view->known |= view->complete == 0;
                return STEAL(view);
        }

        pool->mixed |= first && !audience_equal(audience_of(&first->capture->identity),
                                                audience_of(&capture->identity));
        capture->sharing.n_active++;
        note_change(view);
        /* A short-lived process may soon have nothing left to tell. */
        if (!view->filled || !view->known)
                schedule(pool, view->known ? ROUND_INTERVAL : 0);
        return STEAL(view);
}

static void doubt_pending(const struct view *view)
{
        struct backlog *pending = &view->pool->pending;

        for (size_t i = 0; view->doubted < view->until && i < pending->n_items; i++) {
                struct backlog_item *item = &pending->items[i];

                if (item->author == view->capture->serial && item->fact.time >= view->doubted &&
                    item->fact.address - view->offset < view_size(view))
                        fact_make_gap(&item->fact);
        }
}

void pool_close(struct view *view, uint64_t time, uint64_t until)
{
        struct sharing *sharing = &view->capture->sharing;
        struct pool *pool = view->pool;

        if (!pool_is_active(pool)) {
                view_free(view);
                free_if_empty(pool);
                return;
        }
        rangemap_remove(&sharing->views, view->start);
        LIST_INSERT_HEAD(&sharing->closed, view, closed_link);
        view->doubted = time;
        view->until = until;
        doubt_pending(view);
        note_change(view);
        schedule(pool, ROUND_INTERVAL);
}

void pool_refill(struct view *view)
{
        view->filled = false;
        view->since = capture_now(view->capture);
        schedule(view->pool, ROUND_INTERVAL);
}

void pools_leave(struct capture *capture)
{
        for (struct view *view; (view = view_next(capture, NULL, 0, UINT64_MAX));) {
                struct pool *pool = view->pool;

                view_free(view);
                schedule(pool, ROUND_INTERVAL);
                free_if_empty(pool);
        }
        rangemap_deinit(&capture->sharing.views);
}

void pool_add(struct pool *pool, struct backlog_item item)
{
        struct fact gap = fact_gap_for(&item.fact);
        const struct fact *old = pool->overflow.size > 0 ? &pool->overflow : &gap;
        uint64_t start = min_u64(old->address, gap.address);

        schedule(pool, ROUND_INTERVAL);
        if (backlog_add(&pool->pending, item) < 0)
                pool->overflow = fact_gap(
                        start, max_u64(old->address + old->size, gap.address + gap.size) - start,
                        min_u64(old->time, gap.time), max_u64(old->until, gap.until));
}

void pool_lose(const struct capture *capture, uint64_t object, struct fact gap)
{
        struct backlog_item item = { gap, .author = capture->serial,
                                     .owner = audience_of(&capture->identity) };
        struct pool *pool = find(capture, object);

        if (pool && (pool_is_active(pool) || activate(pool) == 0))
                pool_add(pool, item);
}

bool pools_catch_up(struct capture *capture, uint64_t time)
{
        bool reached = true;

        for (struct view *view = NULL;
             capture->sharing.n_active > 0 && (view = view_next(capture, view, 0, UINT64_MAX));) {
                struct pool *pool = view->pool;

                if (!pool_is_active(pool) || (pool->settled >= time && view->filled))
                        continue;
                pool->wanted = max_u64(pool->wanted, time);
                if (pool->round == 0)
                        schedule(pool, 0);
                reached = false;
        }
        return reached;
}
