/* SPDX-License-Identifier: MIT */
#include <elf.h>
#include <systemd/sd-id128.h>

#include "base/alloc.h"
#include "ctl/cli/verb.h"
#include "ctl/query/captures.h"
#include "ctl/query/info-timers.h"
#include "ctl/query/instant.h"
#include "ctl/query/summary.h"

static const char *machine_name(uint32_t machine)
{
        static const char *const names[] = {
                [EM_X86_64] = "x86-64", [EM_386] = "x86", [EM_AARCH64] = "arm64", [EM_ARM] = "arm"
        };

        if (machine == EM_NONE)
                return NULL;
        return machine < N_ELEMENTS(names) && names[machine] ? names[machine] : "other";
}

static void output_span(const struct history *history, struct output *output)
{
        uint64_t end = max_u64(history_latest(history), history->identity.begin), ns;

        OUTPUT_IF(history->provenance.imported != IMPORT_PERF_MAP &&
                          instant_elapsed(history, end, &ns),
                  output_seconds, output, "seconds", "Duration", ns);
}

/* What only a sidecar tells. */
static void output_origin(const struct history *history, struct output *output)
{
        const struct identity *identity = &history->identity;
        bool ended = history->meta.end_reason != END_NONE;
        char boot_text[SD_ID128_STRING_MAX];
        sd_id128_t boot;

        output_text(output, "end_reason", ended ? "Ended by" : NULL,
                    ended ? end_reason_name(history->meta.end_reason) : NULL);
        output_count(output, "uid", "Uid", identity->uid);
        output_count(output, "gid", "Gid", identity->gid);
        output_flag(output, "private", NULL, identity->private);

        memcpy(boot.bytes, identity->boot_id, sizeof(boot.bytes));
        output_text(output, "boot_id", "Boot", sd_id128_to_string(boot, boot_text));
        if (!identity_is_of_this_boot(identity))
                output_remark(output, " (not this one)");

        output_text(output, "parent", "Parent",
                    history->meta.parent[0] ? history->meta.parent : NULL);
        output_flag(output, "parent_missing", NULL, history->parent_missing);
        if (history->parent_missing)
                output_remark(output, " (unreadable, so inherited code has no names)");

        output_text(output, "socket", "Socket", history->provenance.socket);
        output_count(output, "counter_hz", "Counter", identity->counter_hz);
        output_remark(output, " Hz");
        output_bytes(output, "sidecar_bytes", "Sidecar size", history->files.sidecar_size);
        output_count(output, "format_version", "Format", history->files.format_version);
}

static void output_import(const struct history *history, struct output *output)
{
        output_begin_object(output, "import");
        output_text(output, "source", "Source", history->provenance.source);
        output_text(output, "format", "Its format", import_kind_name(history->provenance.imported));
        output_date(output, "date", "Imported", history->provenance.import_date);
        output_end(output);
}

DEFINE_COMPARE(compare_address, struct region, address)

static void output_regions(const struct timeline *timeline, uint64_t time, struct output *output)
{
        CLEANUP(freep) struct region *live = xcalloc(timeline->n_regions, sizeof(*live));
        size_t n_live = 0;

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
}

static int info(char **operands, bool json)
{
        CLEANUP(history_freep) struct history *history = NULL;
        CLEANUP(output_freep) struct output *output = output_new(OUTPUT_OBJECT, json);

        int r = capture_open(operands[0], &history);
        if (r != 0)
                return r;

        uint64_t time = summary_output(history, false, output);
        output_text(output, "machine", "Machine", machine_name(history->meta.machine));
        output_bytes(output, "dump_bytes", "Dump size", history->meta.dump_size);
        if (history->scan.n_omissions > 0 && history->meta.losses.unknown)
                output_remark(output, " (the file is torn or damaged: see 'jitdumpctl verify')");
        output_span(history, output);
        if (history->provenance.imported)
                output_import(history, output);
        else if (history->identity.id[0])
                output_origin(history, output);

        info_output_timers(history, output);
        output_regions(&history->timeline, time, output);
        return output_print(output);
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
