/* SPDX-License-Identifier: MIT */
#include <elf.h>
#include <systemd/sd-id128.h>

#include "base/log.h"
#include "ctl/cli/verb.h"
#include "ctl/query/captures.h"
#include "ctl/query/info-timers.h"
#include "ctl/query/summary.h"

static const char *machine_name(uint32_t machine)
{
        switch (machine) {
        case EM_NONE:
                return NULL;
        case EM_X86_64:
                return "x86-64";
        case EM_386:
                return "x86";
        case EM_AARCH64:
                return "arm64";
        case EM_ARM:
                return "arm";
        default:
                return "other";
        }
}

static void output_span(const struct history *history, struct output *output)
{
        const struct clock_map *clocks = &history->clocks;
        enum clock_kind timeline = history->identity.timeline;
        uint64_t begin = history->identity.begin;
        uint64_t end = max_u64(history_latest(history), begin);

        if (history->imported == IMPORT_PERF_MAP ||
            !clock_map_relates(clocks, timeline, CLOCK_KIND_MONOTONIC)) {
                output_unknown(output, "seconds", "Duration");
                return;
        }
        begin = clock_map_convert(clocks, begin, timeline, CLOCK_KIND_MONOTONIC);
        end = clock_map_convert(clocks, end, timeline, CLOCK_KIND_MONOTONIC);
        output_seconds(output, "seconds", "Duration", end - begin);
}

/* What only a sidecar tells. */
static void output_origin(const struct history *history, struct output *output)
{
        const struct identity *identity = &history->identity;
        bool ended = history->end_reason != END_NONE;
        char boot_text[SD_ID128_STRING_MAX];
        sd_id128_t boot;

        output_text(output, "end_reason", ended ? "Ended by" : NULL,
                    ended ? end_reason_name(history->end_reason) : NULL);
        output_count(output, "uid", "Uid", identity->uid);
        output_count(output, "gid", "Gid", identity->gid);
        output_flag(output, "private", NULL, identity->private);

        memcpy(boot.bytes, identity->boot_id, sizeof(boot.bytes));
        output_text(output, "boot_id", "Boot", sd_id128_to_string(boot, boot_text));
        if (!identity_is_of_this_boot(identity))
                output_remark(output, " (not this one)");

        output_text(output, "parent", "Parent", history->parent[0] ? history->parent : NULL);
        output_flag(output, "parent_missing", NULL, history->parent_missing);
        if (history->parent_missing)
                output_remark(output, " (unreadable, so inherited code has no names)");

        output_text(output, "socket", "Socket", history->socket);
        output_count(output, "counter_hz", "Counter", identity->counter_hz);
        output_remark(output, " Hz");
        output_bytes(output, "sidecar_bytes", "Sidecar size", history->sidecar_size);
        output_count(output, "format_version", "Format", history->format_version);
}

static void output_import(const struct history *history, struct output *output)
{
        output_begin_object(output, "import");
        output_text(output, "source", "Source", history->source);
        output_text(output, "format", "Its format", import_kind_name(history->imported));
        output_date(output, "date", "Imported", history->import_date);
        output_end(output);
}

static int compare_address(const void *first, const void *second)
{
        const struct region *a = first, *b = second;

        return compare_u64(a->address, b->address);
}

static int output_regions(const struct timeline *timeline, uint64_t time, struct output *output)
{
        CLEANUP(freep) struct region *live = calloc(timeline->n_regions + 1, sizeof(*live));
        size_t n_live = 0;

        if (!live)
                return log_errno(-ENOMEM, "%m");
        for (size_t i = 0; i < timeline->n_regions; i++)
                if (region_is_live(&timeline->regions[i], time))
                        live[n_live++] = timeline->regions[i];
        qsort(live, n_live, sizeof(*live), compare_address);

        output_begin_table(output, "regions");
        for (size_t i = 0; i < n_live; i++) {
                output_begin_row(output);
                output_address(output, "address", "REGION", live[i].address);
                output_bytes(output, "size", "SIZE", live[i].size);
                output_text(output, "kind", "KIND", region_kind_name(live[i].kind));
                output_end(output);
        }
        output_end(output);
        return 0;
}

static int info(char **operands, bool json)
{
        CLEANUP(history_freep) struct history *history = NULL;
        CLEANUP(summary_deinit) struct summary summary = { 0 };
        CLEANUP(output_freep) struct output *output = output_new(OUTPUT_OBJECT, json);

        int r = capture_open(operands[0], &history);
        if (r == 0)
                r = summary_init(&summary, history);
        if (r != 0)
                return r;

        summary_output(&summary, SUMMARY_LINES, output);
        output_text(output, "machine", "Machine", machine_name(history->machine));
        output_bytes(output, "dump_bytes", "Dump size", history->dump_size);
        if (history->n_omissions > 0 && history->losses.unknown)
                output_remark(output, " (the file is torn or damaged: see 'jitdumpctl verify')");
        output_span(history, output);
        if (history->imported)
                output_import(history, output);
        else if (history->identity.id[0])
                output_origin(history, output);

        r = info_output_timers(history, output);
        if (r == 0)
                r = output_regions(&history->timeline, summary.coverage_time, output);
        return r < 0 ? r : output_print(output);
}

const struct verb verb_info = {
        .name = "info",
        .arguments = "[--json] CAPTURE",
        .summary = "Show everything about a capture, and its JIT memory",
        .description = CAPTURE_HELP,
        .examples = "  jitdumpctl info $(pidof java)\n"
                    "  jitdumpctl info --json /tmp/jit-4242.dump\n",
        .json = true,
        .min_operands = 1,
        .max_operands = 1,
        .run = info,
};
