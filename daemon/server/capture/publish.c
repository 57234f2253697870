/* SPDX-License-Identifier: MIT */
#include "server/capture/publish.h"

#include "server/capture/pool.h"

/* A load or a patch without a function is a gap. An unload has the size 1. */
static void publish(struct capture *capture, struct fact fact, const struct function *function)
{
        uint64_t last = fact.type == FACT_GAP ? max_u64(fact.time, fact.until) : fact.time;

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
        bool has_range = fact->type != FACT_MOVE && fact->type != FACT_UNLOAD;

        if (capture->sharing.n_active == 0)
                return;
        publish(capture,
                fact_gap(fact->address, has_range ? fact->size : 1, fact->time,
                         fact->type == FACT_GAP ? fact->until : fact->time),
                NULL);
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

        if (capture->sharing.n_active == 0)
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
