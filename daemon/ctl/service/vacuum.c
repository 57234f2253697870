/* SPDX-License-Identifier: MIT */
#include "ctl/cli/control.h"
#include "ctl/cli/verb.h"
#include "ctl/launch/private-daemon.h"
#include "ctl/service/disk.h"

/* It looks at every file, and may remove most. */
#define VACUUM_TIMEOUT_S 600

static int vacuum(char **operands, bool json)
{
        CLEANUP(json_object_putp) json_object *reply = NULL;
        CLEANUP(output_freep) struct output *output = output_new(OUTPUT_OBJECT, json);

        int r = control_request_within("vacuum", VACUUM_TIMEOUT_S, &reply);
        bool own_daemon = r == -ESRCH;
        if (own_daemon && (r = private_daemon_start()) == 0)
                r = control_request_within("vacuum", VACUUM_TIMEOUT_S, &reply);
        if (r < 0)
                return r;

        /* A daemon of our own began before it was asked. */
        json_object *disk = json_member(reply, "disk"), *removed = own_daemon ? disk : reply;

        output_count(output, "removed_captures", "Captures removed",
                     json_count(removed, "removed_captures"));
        output_bytes(output, "removed_bytes", "Freed", json_count(removed, "removed_bytes"));
        disk_output(disk, output);
        return output_print(output);
}

const struct verb verb_vacuum = {
        .name = "vacuum",
        .arguments = "[--json]",
        .summary = "Remove the captures that are past the limits on disk use and age",
        .description = "The daemon measures its captures anew, with what perf left in them, and\n"
                       "applies its own limits. If none is running, one is started for this.\n",
        .examples = "  jitdumpctl vacuum\n"
                    "  jitdumpctl vacuum --json | jq .removed_bytes\n",
        .json = true,
        .run = vacuum,
};
