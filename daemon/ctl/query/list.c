/* SPDX-License-Identifier: MIT */
#include <inttypes.h>

#include "base/log.h"
#include "base/text.h"
#include "ctl/cli/verb.h"
#include "ctl/query/captures.h"
#include "ctl/query/summary.h"

static void add_row(struct history **history, void *output)
{
        uint64_t date = capture_date(*history) ?: (*history)->provenance.import_date;

        output_begin_row(output);
        output_sort_key(output, TEXT_PRINT(32 + CAPTURE_ID_SIZE, "%020" PRIu64 " %s", date,
                                           (*history)->identity.id));
        summary_output(*history, true, output);
        output_end(output);
}

static int list(char **operands, bool json)
{
        CLEANUP(captures_deinit) struct captures captures = { 0 };
        CLEANUP(output_freep) struct output *output = output_new(OUTPUT_TABLE, json);

        int r = captures_init(&captures) ?: captures_walk(&captures, 0, add_row, output);
        if (r < 0)
                return r;

        if (output_sort(output) == 0 && !json)
                log_info("no captures; 'jitdumpctl run -- COMMAND' makes one");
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
                       "  UNKNOWN    bytes whose code is unknown, since records were lost\n"
                       "  MAPPED     bytes of JIT memory; - if BPF did not watch\n"
                       "  WHOLE SINCE the time before which history was dropped, at a limit\n"
                       "  TO CAPTURE the command for a stock runtime that reports nothing\n",
        .examples = "  jitdumpctl list\n"
                    "  jitdumpctl list --json | jq -r '.[] | select(.lost > 0) | .id'\n",
        .json = true,
        .run = list,
};
