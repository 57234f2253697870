/* SPDX-License-Identifier: MIT */
#include "model/model.h"

#include "base/macro.h"

void model_deinit(struct model *model)
{
        for (enum layer layer = 0; layer < LAYER_COUNT; layer++)
                rangemap_deinit(&model->layers[layer]);
}

static const struct range *first_in(const struct model *model, enum layer layer, uint64_t start,
                                    uint64_t end)
{
        return rangemap_first_in(&model->layers[layer], start, end);
}

static const struct range *holding(const struct model *model, enum layer layer, uint64_t address)
{
        return first_in(model, layer, address, address + 1);
}

static int begin(struct model *model, enum layer layer, struct range range, const struct fact *fact)
{
        if (range.start >= range.end)
                return 0;
        return model->observer->began(model->userdata, layer, &range, fact)
                       ?: rangemap_insert(&model->layers[layer], &range);
}

static void finish(struct model *model, enum layer layer, const struct range *range, uint64_t time)
{
        model->observer->ended(model->userdata, layer, range, time);
        rangemap_remove(&model->layers[layer], range->start);
}

/* Unlike a name, a gap or a region lives on in the parts that are left of it. */
static int cut(struct model *model, enum layer layer, uint64_t start, uint64_t end,
               const struct fact *fact)
{
        int r = 0;

        for (const struct range *found; r == 0 && (found = first_in(model, layer, start, end));) {
                struct range below = *found, above = *found;

                if (layer == LAYER_GAPS && found->time > fact->time) {
                        start = found->end;
                        continue;
                }
                below.end = start;
                above.start = end;
                finish(model, layer, found, fact->time);
                r = begin(model, layer, below, fact) ?: begin(model, layer, above, fact);
        }
        return r;
}

/* Ends the functions that began by `limit`, and widens `span` to them. True if any is later. */
static bool end_functions(struct model *model, struct range *span, uint64_t limit, uint64_t time)
{
        uint64_t start = span->start, end = span->end;
        bool later = false;

        for (const struct range *found; (found = first_in(model, LAYER_FUNCTIONS, start, end));) {
                start = found->end;
                later |= found->time > limit;
                if (found->time > limit)
                        continue;
                span->start = min_u64(span->start, found->start);
                span->end = max_u64(span->end, found->end);
                finish(model, LAYER_FUNCTIONS, found, time);
        }
        return later;
}

/* Gaps that overlap become one, so a function that is not known lies within a single gap. */
static int add_gap(struct model *model, struct range gap, const struct fact *fact)
{
        const struct range *found = first_in(model, LAYER_GAPS, gap.start, gap.end);

        if (gap.start >= gap.end || (found && found->start <= gap.start && gap.end <= found->end &&
                                     gap.time <= max_u64(found->time, fact->time)))
                return 0;

        end_functions(model, &gap, gap.time, fact->time);
        while ((found = first_in(model, LAYER_GAPS, gap.start, gap.end))) {
                gap = (struct range){ min_u64(gap.start, found->start),
                                      max_u64(gap.end, found->end),
                                      .time = max_u64(gap.time, found->time) };
                finish(model, LAYER_GAPS, found, fact->time);
        }

        int r = 0;
        while (r == 0 && (found = first_in(model, LAYER_FUNCTIONS, gap.start, gap.end))) {
                struct range below = { gap.start, found->start, .time = gap.time };

                gap.start = found->end;
                r = begin(model, LAYER_GAPS, below, fact);
        }
        return r ?: begin(model, LAYER_GAPS, gap, fact);
}

/* The latest end of a window that is still open over any of the range, or 0. */
static uint64_t open_until(const struct model *model, struct range range, uint64_t time)
{
        uint64_t until = 0;

        for (const struct range *gap; (gap = first_in(model, LAYER_GAPS, range.start, range.end));
             range.start = gap->end)
                until = max_u64(until, gap->time);
        return until > time ? until : 0;
}

static int add_function(struct model *model, struct range function, const struct fact *fact)
{
        const struct range *old = first_in(model, LAYER_FUNCTIONS, function.start, function.end);
        uint64_t until = open_until(model, function, fact->time);
        struct range span = function;
        bool replaced = false;

        /* Inserting overwrites a range of the same bounds, which is far cheaper than removing it.
         */
        if (old && old->start == function.start && old->end == function.end &&
            old->time <= fact->time)
                model->observer->ended(model->userdata, LAYER_FUNCTIONS, old, fact->time);
        else if (old)
                replaced = end_functions(model, &span, fact->time, fact->time);

        if (!replaced && until == 0 && function.start < function.end)
                return cut(model, LAYER_GAPS, function.start, function.end, fact)
                               ?: begin(model, LAYER_FUNCTIONS, function, fact);

        /* It was there, but there is no instant at which it is known to have been. */
        int r = model->observer->began(model->userdata, LAYER_FUNCTIONS, &function, fact);
        if (r < 0)
                return r;
        model->observer->ended(model->userdata, LAYER_FUNCTIONS, &function, fact->time);
        function.time = until;
        return until == 0 ? 0 : add_gap(model, function, fact);
}

const struct range *model_subject(const struct model *model, const struct fact *fact)
{
        const struct range *function = holding(model, LAYER_FUNCTIONS, fact->address);

        if (!function || function->time > fact->time)
                return NULL;
        if (fact->type == FACT_PATCH)
                return fact->size <= function->end - fact->address ? function : NULL;
        if (fact->type == FACT_MOVE &&
            fact->target > UINT64_MAX - (function->end - function->start))
                return NULL;
        return function->start == fact->address ? function : NULL;
}

uint64_t model_move_size(const struct model *model, const struct fact *move)
{
        const struct range *range =
                model_subject(model, move) ?: holding(model, LAYER_GAPS, move->address);

        return range ? min_u64(range->end - move->address, FUNCTION_SIZE_MAX) : 0;
}

bool model_has_code(const struct model *model, uint64_t start, uint64_t end)
{
        return first_in(model, LAYER_FUNCTIONS, start, end) ||
               first_in(model, LAYER_GAPS, start, end);
}

static int apply_move(struct model *model, const struct fact *fact)
{
        const struct range *subject = model_subject(model, fact);
        uint64_t size = model_move_size(model, fact);
        struct range moved = { fact->target, sum_u64(fact->target, size ?: 1), .time = fact->time };

        /* Whatever it was, it has replaced the code at the target. */
        if (!subject && size == 0)
                return (model_has_code(model, moved.start, moved.end) ? add_gap(model, moved, fact)
                                                                      : 0)
                               ?: -ENOENT;
        if (!subject)
                return add_gap(model, moved, fact);

        moved.value = subject->value;
        finish(model, LAYER_FUNCTIONS, subject, fact->time);
        return add_function(model, moved, fact);
}

int model_apply(struct model *model, const struct fact *fact)
{
        struct range range = { fact->address, sum_u64(fact->address, fact->size),
                               .time = fact->time };
        const struct range *subject;

        switch (fact->type) {
        case FACT_LOAD:
                return add_function(model, range, fact);
        case FACT_MOVE:
                return apply_move(model, fact);
        case FACT_PATCH:
                if ((subject = model_subject(model, fact)))
                        return add_function(model, *subject, fact);
                return holding(model, LAYER_GAPS, fact->address) ? 0 : -ENOENT;
        case FACT_UNLOAD:
                if ((subject = model_subject(model, fact)))
                        finish(model, LAYER_FUNCTIONS, subject, fact->time);
                return 0;
        case FACT_UNMAP:
                end_functions(model, &(struct range){ .start = range.start, .end = range.end },
                              fact->time, fact->time);
                return cut(model, LAYER_GAPS, range.start, range.end, fact);
        case FACT_GAP:
                range.time = max_u64(fact->until, fact->time);
                return add_gap(model, range, fact);
        case FACT_REGION:
                range.time = fact->detail;
                if (cut(model, LAYER_REGIONS, range.start, range.end, fact) < 0)
                        return -ENOMEM;
                return fact->detail == REGION_NONE ? 0 : begin(model, LAYER_REGIONS, range, fact);
        default:
                return -EINVAL;
        }
}
