/* SPDX-License-Identifier: MIT */
#include <inttypes.h>

#include "base/log.h"
#include "ctl/cli/output.h"
#include "ctl/cli/verb.h"
#include "ctl/inspect/subject.h"
#include "ctl/query/captures.h"
#include "ctl/query/inlined.h"
#include "ctl/query/instant.h"
#include "ctl/query/selection.h"
#include "store/versions.h"
#include "symbolize/symbols.h"

#define BYTES_SHOWN 16

static struct {
        uint64_t address;
        struct instant instant;
        struct subject_choice choice;
} arg;

static bool covers(uint64_t start, uint64_t size, uint64_t address)
{
        return address >= start && address - start < size;
}

static uint64_t snap_to_stamp(const struct history *history, uint64_t time)
{
        uint64_t snapped = time;

        for (size_t i = 0; i < history->timeline.n_versions; i++) {
                const struct version *version = &history->timeline.versions[i];

                if (covers(code_address(history, version->address), version->size, arg.address))
                        snapped = max_u64(snapped,
                                          instant_snap(&arg.instant, history, version, time));
        }
        return snapped;
}

static void explain_neighbours(const struct history *history, struct answer answer)
{
        const struct version *before = answer.before, *after = answer.after;
        struct function function;

        if (before && history_read_without_lines(history, before, &function) == 0)
                log_info("%s was there until %s, when %s", (const char *)function.name.data,
                         instant_text(history, before->end).text,
                         before->end == history->meta.end
                                 ? "the capture ended"
                                 : "it was unloaded, moved, overwritten or unmapped");
        if (after && history_read_without_lines(history, after, &function) == 0)
                log_info("%s is there from %s", (const char *)function.name.data,
                         instant_text(history, after->begin).text);
}

static void explain_absence(const struct history *history, uint64_t address, uint64_t time,
                            struct answer answer)
{
        const struct region *last = NULL;

        if (history->provenance.imported == IMPORT_PERF_MAP) {
                log_error("no function at 0x%" PRIx64, address);
        } else {
                log_error("no function at 0x%" PRIx64 " at %s", address,
                          instant_text(history, time).text);
                explain_neighbours(history, answer);
        }

        for (size_t i = 0; i < history->timeline.n_regions; i++) {
                const struct region *region = &history->timeline.regions[i];

                if (covers(region->address, region->size, address) && region->begin <= time &&
                    (!last || region->end > last->end))
                        last = region;
        }
        if (last && region_is_live(last, time))
                log_info("it is JIT memory, for which the runtime had given no name");
        else if (last && last->end != history->meta.end)
                log_info("it was JIT memory until %s", instant_text(history, last->end).text);

        if (losses_any(&history->meta.losses))
                log_info("records were lost, or may have been; see 'jitdumpctl info'");
        if (history->parent_missing)
                log_info("the code inherited from %s is unreadable", history->meta.parent);
}

static void output_source(const struct function *function, uint64_t offset, struct output *output)
{
        struct bytes rest = function->lines;
        struct line best = { 0 };

        for (struct line line; function_next_line(function, &rest, &line);)
                if (line.offset <= offset && line.offset >= best.offset)
                        best = line;

        output_text(output, "file", "File", best.line > 0 ? best.file : NULL);
        if (best.line > 0) {
                output_remark(output, ":%" PRIu32, best.line);
                output_count(output, "line", NULL, best.line);
        } else {
                output_unknown(output, "line", NULL);
        }
}

static void output_time(const struct history *history, const char *key, const char *label,
                        uint64_t time, struct output *output)
{
        uint64_t ns;

        if (history->provenance.imported == IMPORT_PERF_MAP)
                time = TIME_NEVER;
        output_text(output, key, label,
                    time == TIME_NEVER ? NULL : instant_text(history, time).text);
        if (time != TIME_NEVER && instant_elapsed(history, time, &ns))
                output_remark(output, " (%.6f s)", (double)ns / NS_PER_S);
}

static void output_code(const struct function *function, uint64_t offset, struct output *output)
{
        struct bytes code = function->code;
        char hex[2 * BYTES_SHOWN + 1] = "";

        for (size_t i = 0; i < BYTES_SHOWN && offset + i < code.size; i++)
                snprintf(hex + 2 * i, 3, "%02x", code.data[offset + i]);
        output_text(output, "bytes", "Bytes", function->code_unknown ? NULL : hex);
}

static int report(const struct history *history, const struct version *version, bool json)
{
        CLEANUP(output_freep) struct output *output = output_new(OUTPUT_OBJECT, json);
        uint64_t offset = arg.address - code_address(history, version->address);
        const struct window *window = history_find_window(history, version);
        CLEANUP(inlines_deinit) struct inlines inlines = { 0 };
        struct function function;

        int r = history_read(history, version, &function) ?: inlines_init(&inlines, &function);
        if (r < 0)
                return log_errno(r, "cannot read the function from %s: %m", history->path);

        if (function.code_unknown && history->provenance.imported != IMPORT_PERF_MAP)
                log_info("an injected recording keeps bytes and lines only of code that its "
                         "samples have");
        output_text(output, "name", "Function", (const char *)function.name.data);
        output_remark(output, "+0x%" PRIx64, offset);
        output_count(output, "offset", NULL, offset);
        output_address(output, "address", "Start", version->address);
        output_bytes(output, "size", "Size", version->size);
        output_source(&function, offset, output);
        output_inlined(output, &inlines, inlines_find(&inlines, offset));
        output_text(output, "origin", "Origin", version_origin_name(version));
        if (version->observed)
                output_remark(output, " (found in memory; the runtime did not report it)");
        if (version->bytecode)
                output_remark(output, " (bytecode, which an interpreter runs)");
        output_flag(output, "observed", NULL, version->observed);
        output_flag(output, "bytecode", NULL, version->bytecode);
        output_time(history, "begin", "From", version->begin, output);
        output_time(history, "begun_by", window ? "Or as late as" : NULL,
                    window ? window->until : TIME_NEVER, output);
        output_time(history, "end", "Until", version->end, output);
        output_code(&function, offset, output);
        output_flag(output, "unknown", NULL, false);
        return output_print(output);
}

static int report_gap(const struct history *history, const struct gap *gap, uint64_t time,
                      bool json)
{
        CLEANUP(output_freep) struct output *output = output_new(OUTPUT_OBJECT, true);

        log_error("the code at 0x%" PRIx64
                  " at %s is unknown, because records were lost; it gets a name when "
                  "its runtime reports it again",
                  arg.address, instant_text(history, time).text);
        if (!json)
                return -ENOENT;

        output_unknown(output, "name", NULL);
        output_time(history, "begin", NULL, gap->begin, output);
        output_time(history, "end", NULL, gap->end, output);
        output_flag(output, "unknown", NULL, true);
        return output_print(output) ?: -ENOENT;
}

static int lookup(char **operands, bool json)
{
        CLEANUP(subject_deinit) struct subject subject = { 0 };
        CLEANUP(symbols_deinit) struct symbols symbols = { 0 };
        uint64_t time;

        if (!selection_parse_address(operands[1], &arg.address))
                return verb_usage_error("'%s' is not a hexadecimal address", operands[1]);

        int r = subject_init(&subject, operands[0], arg.choice, instant_scope(&arg.instant));
        const struct history *history = subject.history;
        if (r == 0)
                r = instant_resolve_whole(&arg.instant, history, &time);
        if (r != 0)
                return r;

        time = snap_to_stamp(history, time);
        r = symbols_init_range(&symbols, history, arg.address, arg.address);
        if (r < 0)
                return log_errno(r, "%m");

        struct answer answer = symbols_find(&symbols, arg.address, time);
        if (answer.version)
                return report(history, answer.version, json);
        if (answer.gap)
                return report_gap(history, answer.gap, time, json);
        explain_absence(history, arg.address, time, answer);
        return -ENOENT;
}

static const struct verb_option options[] = {
        { "time", 0, "T", "when; by default now, or the capture's last instant",
          .parse = instant_parse_option, .to = &arg.instant },
        SUBJECT_OPTIONS(arg.choice),
        { 0 },
};

const struct verb verb_lookup = {
        .name = "lookup",
        .arguments = "[OPTION...] CAPTURE ADDRESS",
        .summary = "Show which function was at an address",
        .description = CAPTURE_HELP SUBJECT_HELP "ADDRESS is hexadecimal.\n" INSTANT_HELP,
        .examples = "  jitdumpctl lookup $(pidof java) 7f3a5c0012a0\n"
                    "  jitdumpctl lookup 4242 0x7f3a5c0012a0 --time 1.5\n",
        .options = options,
        .json = true,
        .min_operands = 2,
        .max_operands = 2,
        .run = lookup,
};
