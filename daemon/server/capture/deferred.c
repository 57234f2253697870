/* SPDX-License-Identifier: MIT */
#include "server/capture/deferred.h"

void capture_defer_item(struct capture *capture, struct backlog_item item)
{
        const struct fact *fact = &item.fact;
        struct fact gap = fact->type == FACT_MOVE ? fact_gap_everywhere(fact->time, fact->time)
                          : fact->type == FACT_GAP
                                  ? *fact
                                  : fact_gap(fact->address, fact->size, fact->time, fact->time);

        if (backlog_add(&capture->schedule.backlog, item) < 0 &&
            (!item.optional || item.author != 0))
                journal_keep_gap(&capture->journal, &gap);
        capture_schedule(capture, CAPTURE_DEFERRED_DELAY);
}

void capture_defer(struct capture *capture, const struct fact *fact, bool optional)
{
        capture_defer_item(capture, (struct backlog_item){ *fact, .optional = optional });
}

static bool has_function(const struct capture *capture, const struct backlog_item *load)
{
        const struct range *live =
                rangemap_at(&capture->code.model.layers[LAYER_FUNCTIONS], load->fact.address);
        CLEANUP(buffer_deinit) struct buffer storage = { 0 };
        struct function function;

        return live && live->start == load->fact.address &&
               live->end - live->start == load->fact.size &&
               code_read(&capture->code, live, &storage, &function) == 0 &&
               parcel_has(load->parcel, &function);
}

/* What the capture's readers may not see must still end the names that it has overwritten. */
static void store_pooled(struct capture *capture, const struct backlog_item *item)
{
        const struct parcel *parcel = parcel_for(item->parcel, audience_of(&capture->identity));
        const struct fact *fact = &item->fact;
        uint64_t end = fact->address + fact->size;
        struct code *code = &capture->code;
        bool withheld = item->parcel ? !parcel : item->optional;

        if (item->parcel && fact->type == FACT_LOAD && (withheld || item->restated) &&
            has_function(capture, item))
                return;
        if (withheld && !code->partial && !model_has_code(&code->model, fact->address, end) &&
            !rangemap_first_in(&code->stale, fact->address, end))
                return;

        capture_advance(capture, fact->time, capture->identity.timeline);
        if (withheld || fact->type == FACT_GAP) {
                code_lose(code, fact);
                return;
        }

        struct function function = parcel ? parcel->function : (struct function){ 0 };
        /* These are addresses of the process that it comes from. */
        if (function.address != fact->address)
                function.links = (struct bytes){ 0 };
        function.address = fact->address;

        int r = code_store(code, fact, &function);
        if (r < 0 && r != -ENOENT)
                journal_count_loss(&capture->journal, r == -EDQUOT ? LOSS_CAP : LOSS_DISK, 1);
}

void capture_store_deferred(struct capture *capture, bool blind)
{
        struct backlog_item item = backlog_take(&capture->schedule.backlog);
        const struct fact *fact = &item.fact;

        if (item.author != 0) {
                store_pooled(capture, &item);
                parcel_unref(item.parcel);
                return;
        }

        bool meets_code =
                fact->type == FACT_MOVE ||
                model_has_code(&capture->code.model, fact->address, fact->address + fact->size);
        if (item.optional && !blind && !meets_code && !capture->code.partial)
                return;
        /* An unmap of data must not delay a load that is reported late. */
        if (meets_code || fact->type == FACT_GAP)
                capture_advance(capture, fact->time, capture->identity.timeline);
        if (fact->type != FACT_UNMAP)
                code_lose(&capture->code, fact);
        else if (code_store(&capture->code, fact, NULL) < 0)
                journal_suspect_loss(&capture->journal);
}
