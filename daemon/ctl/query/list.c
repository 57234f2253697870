/* SPDX-License-Identifier: MIT */
#include "base/buffer.h"
#include "base/log.h"
#include "ctl/cli/verb.h"
#include "ctl/query/captures.h"
#include "ctl/query/summary.h"

struct listing {
        struct summary *summaries;
        size_t n_summaries;
        enum summary_form form;
};

static void listing_deinit(struct listing *listing)
{
        for (size_t i = 0; i < listing->n_summaries; i++)
                summary_deinit(&listing->summaries[i]);
        free(listing->summaries);
}

static int listing_add(struct history **history, void *userdata)
{
        struct listing *listing = userdata;

        if (array_grow(&listing->summaries, listing->n_summaries, sizeof(struct summary)) < 0)
                return log_errno(-ENOMEM, "%m");

        struct summary *summary = &listing->summaries[listing->n_summaries];
        int r = summary_init(summary, *history);
        if (r < 0)
                return r;

        listing->n_summaries++;
        if (summary_in_container(summary))
                listing->form |= SUMMARY_WITH_CGROUP;
        if (summary->remedy)
                listing->form |= SUMMARY_WITH_REMEDY;
        return 0;
}

static int compare_age(const void *first, const void *second)
{
        const struct summary *a = first, *b = second;

        return compare_u64(a->date ?: a->import_date, b->date ?: b->import_date)
                       ?: strcmp(a->identity.id, b->identity.id);
}

static int list(char **operands, bool json)
{
        CLEANUP(captures_deinit) struct captures captures = { 0 };
        CLEANUP(listing_deinit) struct listing listing = { .form = SUMMARY_ROW };
        CLEANUP(output_freep) struct output *output = output_new(OUTPUT_TABLE, json);

        int r = captures_init(&captures);
        if (r == 0)
                r = captures_walk(&captures, 0, listing_add, &listing);
        if (r < 0)
                return r;

        if (listing.n_summaries > 0)
                qsort(listing.summaries, listing.n_summaries, sizeof(struct summary), compare_age);
        else if (!json)
                log_info("no captures; 'jitdumpctl run -- COMMAND' makes one");

        for (size_t i = 0; i < listing.n_summaries; i++) {
                output_begin_row(output);
                summary_output(&listing.summaries[i], listing.form, output);
                output_end(output);
        }
        return output_print(output);
}

const struct verb verb_list = {
        .name = "list",
        .arguments = "[--json]",
        .summary = "List the captures, oldest first",
        .description = "Columns:\n"
                       "  PID        after a slash, the pid inside its container\n"
                       "  RUNTIME    as it calls itself or is recognised, else the command\n"
                       "  FUNCTIONS  in memory now, or at the end\n"
                       "  LOADS      all that the process ever reported\n"
                       "  LOST       records not stored; + if there may be more\n"
                       "  NAMED      bytes in those functions\n"
                       "  MAPPED     bytes of JIT memory; - if BPF did not watch\n"
                       "  TO CAPTURE the command for a stock runtime that reports nothing\n",
        .examples = "  jitdumpctl list\n"
                    "  jitdumpctl list --json | jq -r '.[] | select(.lost > 0) | .id'\n",
        .json = true,
        .run = list,
};
