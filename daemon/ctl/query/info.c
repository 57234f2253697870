/* SPDX-License-Identifier: MIT */
#include <elf.h>
#include <systemd/sd-id128.h>

#include "adapters/perf-map.h"
#include "base/alloc.h"
#include "ctl/cli/verb.h"
#include "ctl/query/captures.h"
#include "ctl/query/instant.h"
#include "ctl/query/method.h"
#include "ctl/query/summary.h"
#include "ctl/runtimes/runtimes.h"
#include "store/instants.h"
#include "store/timers.h"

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

static void output_watched(const struct history *history, struct output *output)
{
        uint64_t sum = 0, start, end;
        const struct range *it;

        RANGEMAP_FOREACH(it, &history->watched)
                if (instant_elapsed(history, it->start, &start) &&
                    instant_elapsed(history, it->end, &end))
                        sum += end - start;
        output_seconds(output, "watched_seconds", sum > 0 ? "Exact code for" : NULL, sum);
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
        output_watched(history, output);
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
        output_count(output, "format_version", "Format", history->files.header.version);
}

static void output_lacks(const struct history *history, struct output *output)
{
        const char *name = history->provenance.runtime ?: "";
        bool by_map = strstr(name, PERF_MAP_RUNTIME);

        for (const struct runtime *const *it = runtimes; *it; it++)
                by_map |= (*it)->by_perf_map && strcmp(name, (*it)->name) == 0;
        output_flag(output, "perf_map", NULL, by_map);
        if (by_map)
                output_text(output, NULL, "Lacks", PERF_MAP_LACKS);
}

static void output_import(const struct history *history, struct output *output)
{
        output_begin_object(output, "import");
        output_text(output, "source", "Source", history->provenance.source);
        output_text(output, "format", "Its format", import_kind_name(history->provenance.imported));
        output_date(output, "date", "Imported", history->provenance.import_date);
        output_end(output);
}

/* In nanoseconds. */
struct compilation {
        uint64_t total;
        uint64_t divided; /* the part of the total of which the runtime's share is known */
        uint64_t runtime;
};

static void compilation_add(struct compilation *compilation, uint64_t ns, bool divided,
                            uint64_t runtime_ns)
{
        compilation->total = sum_u64(compilation->total, ns);
        if (divided) {
                compilation->divided = sum_u64(compilation->divided, ns);
                compilation->runtime = sum_u64(compilation->runtime, min_u64(runtime_ns, ns));
        }
}

static struct compilation sum_timers(const struct timer_list *list)
{
        struct compilation sum = { 0 };

        for (size_t i = 0; i < list->count; i++)
                if (list->timers[i].role == TIMER_COMPILE)
                        compilation_add(&sum, list->timers[i].total_ns, true,
                                        list->timers[i].runtime_ns);
        return sum;
}

/* A failure is logged and leaves the sum unknown: the rest of the report is still of use. */
static struct compilation sum_methods(const struct history *history)
{
        CLEANUP(method_list_deinit) struct method_list list = { 0 };
        struct compilation sum = { 0 };

        /* Statistics are in the sidecar. */
        if (history->files.entries.size == 0 || method_list_init(&list, history) < 0)
                return sum;

        for (size_t i = 0; i < list.n_methods; i++) {
                struct method_facts facts;
                const struct statistics *statistics = &facts.statistics;

                if (method_read(&list.methods[i], history, &facts) < 0)
                        return (struct compilation){ 0 };
                if (statistics_has(statistics, STATISTIC_COMPILE_NS))
                        compilation_add(&sum, statistics->values[STATISTIC_COMPILE_NS],
                                        statistics_has(statistics, STATISTIC_RUNTIME_NS),
                                        statistics->values[STATISTIC_RUNTIME_NS]);
        }
        return sum;
}

static void output_compilation(const struct history *history, const struct timer_list *list,
                               struct output *output)
{
        struct compilation sum = sum_timers(list);
        bool timed = sum.total > 0;

        if (!timed)
                sum = sum_methods(history);
        if (sum.total == 0) {
                output_unknown(output, "compilation", NULL);
                return;
        }

        output_begin_object(output, "compilation");
        output_text(output, "source", NULL, timed ? "timers" : "methods");
        output_duration(output, "seconds", "Compile time", sum.total);
        if (sum.divided > 0) {
                output_duration(output, "runtime_seconds", "In the runtime", sum.runtime);
                output_share(output, "runtime_share", (double)sum.runtime / (double)sum.divided);
        } else {
                output_unknown(output, "runtime_seconds", NULL);
                output_unknown(output, "runtime_share", NULL);
        }
        output_end(output);
}

static void output_timer(const struct timer *timer, struct output *output)
{
        output_begin_row(output);
        output_text(output, "name", "TIMER", timer->name);
        output_text(output, "role", "ROLE", timer_role_name(timer->role));
        output_count(output, "count", "COUNT", timer->count);
        output_duration(output, "total_seconds", "TOTAL", timer->total_ns);
        OUTPUT_IF(timer->count > 0, output_duration, output, "mean_seconds", "MEAN",
                  timer->total_ns / timer->count);
        OUTPUT_IF(timer->count > 0, output_duration, output, "max_seconds", "MAX", timer->max_ns);
        OUTPUT_IF(timer->total_cycles > 0, output_count, output, "total_cycles", "CYCLES",
                  timer->total_cycles);
        output_end(output);
}

static void output_timers(const struct history *history, struct output *output)
{
        CLEANUP(timer_list_deinit) struct timer_list list = { 0 };

        exit_unless_allocated(timer_list_init(&list, history->files.entries) == 0);
        output_compilation(history, &list, output);
        output_begin_table(output, "timers");
        for (size_t i = 0; i < list.count; i++)
                output_timer(&list.timers[i], output);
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
        output_lacks(history, output);
        if (history->provenance.imported)
                output_import(history, output);
        else if (history->identity.id[0])
                output_origin(history, output);

        output_timers(history, output);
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
