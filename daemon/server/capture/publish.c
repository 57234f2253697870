/* SPDX-License-Identifier: MIT */
#include "server/capture/publish.h"

#include "server/capture/deferred.h"
#include "server/capture/pool.h"

/* Where it has no view, a fact only ends names: the others', and its own, which they may end. */
static void publish_refused(struct capture *capture, const struct fact *fact, uint64_t last)
{
        uint64_t start = fact->address, end = sum_u64(start, fact->size);

        for (const struct range *it;
             (it = rangemap_first_in(&capture->sharing.refused, start, end)); start = it->end) {
                uint64_t from = max_u64(start, it->start), size = min_u64(end, it->end) - from;
                struct fact own = fact_gap(from, size, last + 1, last + 1);

                pool_lose(capture, it->value, fact_gap(from - it->time, size, fact->time, last));
                if (fact->type == FACT_LOAD)
                        capture_defer(capture, &own, false);
        }
}

static bool has_fellows(const struct capture *capture)
{
        return capture->sharing.n_active > 0 || rangemap_next(&capture->sharing.refused, 0);
}

/* A load or a patch without a function is a gap. An unload has the size 1. */
static void publish(struct capture *capture, struct fact fact, const struct function *function)
{
        uint64_t last = fact.type == FACT_GAP ? max_u64(fact.time, fact.until) : fact.time;

        publish_refused(capture, &fact, last);
        for (struct view *view = NULL;
             (view = view_next(capture, view, fact.address, sum_u64(fact.address, fact.size)));) {
                struct backlog_item item = { fact, .author = capture->serial,
                                             .owner = audience_of(&capture->identity) };

                if (!pool_is_active(view->pool) || last < view->earliest ||
                    fact.time >= view->until || !view_translate(view, &item.fact))
                        continue;

                CLEANUP(parcel_unrefp)
                struct parcel *parcel = function ? capture_pack(capture, function) : NULL;
                if (function && !parcel)
                        capture_warn(capture,
                                     "code that pid %d shares is unknown to the other processes: "
                                     "uid %u has reached max-user-buffered",
                                     capture->process.pid, capture->identity.uid);
                backlog_item_attach(&item, fact.time < view->doubted ? parcel : NULL);
                pool_add(view->pool, item);
        }
}

static uint64_t largest_move(const struct code *code, const struct fact *move)
{
        if (model_subject(&code->model, move))
                return model_move_size(&code->model, move);
        return code->partial ? FUNCTION_SIZE_MAX : code->largest ?: 1;
}

void publish_loss(struct capture *capture, const struct fact *fact)
{
        if (!has_fellows(capture))
                return;
        publish(capture, fact_gap_for(fact), NULL);
        if (fact->type == FACT_MOVE)
                publish(capture,
                        fact_gap(fact->target, largest_move(&capture->code, fact), fact->time,
                                 fact->time),
                        NULL);
}

void publish_fact(struct capture *capture, const struct fact *fact, const struct function *function)
{
        struct fact unload = { fact->time, fact->address, .size = 1, .type = FACT_UNLOAD };
        CLEANUP(buffer_deinit) struct buffer storage = { 0 };
        struct function moved;

        if (!has_fellows(capture))
                return;
        if (fact->type != FACT_MOVE) {
                publish(capture, fact->type == FACT_UNLOAD ? unload : *fact,
                        fact->type == FACT_UNLOAD ? NULL : function);
                return;
        }

        /* The others may map only one of its two places. */
        const struct range *live =
                rangemap_at(&capture->code.model.layers[LAYER_FUNCTIONS], fact->target);
        if (!live || live->start != fact->target || live->time != fact->time ||
            code_read(&capture->code, live, &storage, &moved) < 0) {
                publish_loss(capture, fact);
                return;
        }
        publish(capture, unload, NULL);
        publish(capture,
                (struct fact){ fact->time, fact->target, .size = moved.code.size,
                               .type = FACT_LOAD },
                &moved);
}
