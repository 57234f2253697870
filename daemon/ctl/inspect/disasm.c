/* SPDX-License-Identifier: MIT */
#include <inttypes.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/text.h"
#include "ctl/cli/output.h"
#include "ctl/cli/verb.h"
#include "ctl/query/captures.h"
#include "ctl/query/instant.h"
#include "ctl/query/method.h"
#include "ctl/query/selection.h"
#include "disasm/name.h"
#include "disasm/print.h"

static struct {
        const char *time_text; /* NULL without --time */
        struct instant instant;
        bool all_versions;
        bool diffable;
        bool thumb;
} arg;

struct job {
        struct history *history;
        struct selection selection;
        struct symbols symbols;
        uint64_t time;
        struct output *output; /* for JSON */
        size_t n_shown;
};

static void job_deinit(struct job *job)
{
        output_free(job->output);
        symbols_deinit(&job->symbols);
        selection_deinit(&job->selection);
        history_free(job->history);
}

static int choose_at_time(struct job *job)
{
        struct selection *selection = &job->selection;
        uint64_t time;

        int r = instant_resolve(&arg.instant, job->history, &time);
        if (r < 0)
                return r;

        job->time = time;
        for (size_t i = 0; i < selection->n_versions; i++)
                job->time = max_u64(job->time, instant_snap(&arg.instant, job->history,
                                                            selection->versions[i], time));
        r = selection_check_known(selection, job->time) ?: selection_check(selection);
        if (r < 0)
                return r;

        uint64_t first = selection->versions[0]->begin;
        selection_keep_live(selection, job->time);
        if (selection->n_versions == 0)
                return log_errno(
                        -ENOENT,
                        "'%s' was not there at %s; it first was at %s, and --all-versions says "
                        "when else",
                        selection->text, arg.time_text, instant_text(job->history, first).text);
        return 0;
}

static int choose_versions(struct job *job, const char *name)
{
        struct selection *selection = &job->selection;

        selection_init(selection, job->history, name);
        if (arg.time_text)
                return choose_at_time(job);
        if (arg.all_versions && selection->n_versions > 0)
                return selection_check(selection);

        int r = selection_check_known(selection, TIME_NEVER) ?: selection_check(selection);
        if (r == 0)
                selection_keep_last(selection);
        return r;
}

static void print_time(const struct history *history, const char *word, uint64_t time)
{
        uint64_t ns;

        if (time == TIME_NEVER)
                return;
        printf(" %s %s", word, instant_text(history, time).text);
        if (instant_elapsed(history, time, &ns))
                printf(" (%.6f s)", (double)ns / NS_PER_S);
}

static void print_line(struct bytes line, void *file)
{
        fwrite(line.data, 1, line.size, file);
}

static void print_listing(const struct job *job, const struct listing *listing)
{
        CLEANUP(buffer_deinit) struct buffer name = { 0 };
        const struct isa_traits *traits = isa_traits(listing->isa);
        const struct version *version = listing->version;

        name_append(&name, listing->function.name, SIZE_MAX, arg.diffable);
        buffer_append(&name, "", 1);
        exit_unless_allocated(!name.failed);
        printf("%s; %s\n", job->n_shown > 0 ? "\n" : "", (const char *)name.data);
        if (arg.diffable) {
                formatter_walk_diffable(listing, &job->symbols, job->time, print_line, stdout);
                return;
        }

        printf("; %s, %" PRIu32 " bytes at 0x%0*" PRIx64 "\n; %s", traits->name, version->size,
               2 * traits->pointer_size, listing->address, version_origin_name(version) ?: "there");
        print_time(job->history, "at", version->begin);
        print_time(job->history, "until", version->end);
        putchar('\n');

        CLEANUP(rows_deinit) struct rows rows = rows_make(listing, &job->symbols, job->time, false);
        rows_print(&rows, stdout);
}

static void output_label(const char *key, size_t block, struct output *output)
{
        output_text(output, key, NULL, TEXT_PRINT(24, "L%zu", block));
}

static void output_loop(const struct loop *loop, struct output *output)
{
        output_begin_row(output);
        output_label("block", loop->block, output);
        output_address(output, "address", NULL, loop->address);
        output_count(output, "offset", NULL, loop->offset);
        output_count(output, "size", NULL, loop->size);
        output_count(output, "start_mod_32", NULL, loop->address % CHUNK_SMALL);
        output_count(output, "start_mod_64", NULL, loop->address % CHUNK_LARGE);
        output_count(output, "chunks_32", NULL, loop_chunks(loop, CHUNK_SMALL));
        output_count(output, "chunks_64", NULL, loop_chunks(loop, CHUNK_LARGE));
        output_end(output);
}

static void output_place(const struct row *row, struct output *output)
{
        static const char *const placements[] = {
                [JUMP_CROSSES] = "crosses",
                [JUMP_ENDS_ON] = "ends",
        };
        const struct instruction *instruction = row->instruction;
        char hex[2 * UINT8_MAX + 1] = "";

        for (size_t i = 0; i < row->bytes.size; i++)
                snprintf(hex + 2 * i, 3, "%02x", row->bytes.data[i]);

        output_address(output, "address", NULL, row->address);
        output_count(output, "offset", NULL, instruction->offset);
        output_text(output, "bytes", NULL, hex);
        OUTPUT_IF(instruction->has_target && instruction->read_size == 0, output_address, output,
                  "target", NULL, instruction->target);
        output_text(output, "jump_boundary", NULL, placements[row->placement]);
        output_text(output, "file", NULL, row->source ? row->source->file : NULL);
        OUTPUT_IF(row->source, output_count, output, "line", NULL, row->source->line);
}

/* Diffable rows omit all that tells of a place. */
static void output_rows(struct rows *rows, struct output *output)
{
        static const char *const kinds[] = {
                [FLOW_NEXT] = "plain", [FLOW_CALL] = "call", [FLOW_BRANCH] = "branch",
                [FLOW_JUMP] = "jump",  [FLOW_TRAP] = "trap", [FLOW_DATA] = "data",
        };
        const struct listing *listing = rows->formatter.listing;

        if (!rows->formatter.diffable) {
                output_begin_table(output, "loops");
                for (size_t i = 0; i < listing->n_loops; i++)
                        output_loop(&listing->loops[i], output);
                output_end(output);
        }

        output_begin_table(output, "instructions");
        for (struct row row; rows_next(rows, &row);) {
                output_begin_row(output);
                output_label("block", row.block, output);
                output_text(output, "kind", NULL, kinds[row.instruction->flow]);
                output_text(output, "text", NULL, row.formatted.text);
                output_text(output, "function", NULL, row.formatted.function);
                if (!rows->formatter.diffable)
                        output_place(&row, output);
                output_end(output);
        }
        output_end(output);
}

static void output_listing(const struct job *job, const struct listing *listing)
{
        CLEANUP(rows_deinit)
        struct rows rows = rows_make(listing, &job->symbols, job->time, arg.diffable);
        const struct version *version = listing->version;
        struct output *output = job->output;

        output_begin_row(output);
        output_text(output, "name", NULL, (const char *)listing->function.name.data);
        output_text(output, "architecture", NULL, isa_traits(listing->isa)->name);
        if (!arg.diffable) {
                output_address(output, "address", NULL, listing->address);
                output_bytes(output, "size", NULL, version->size);
                output_text(output, "origin", NULL, version_origin_name(version));
                output_text(output, "begin", NULL, instant_text(job->history, version->begin).text);
                output_text(output, "end", NULL,
                            version->end == TIME_NEVER
                                    ? NULL
                                    : instant_text(job->history, version->end).text);
        }
        output_rows(&rows, output);
        output_end(output);
}

static int show(struct job *job, const struct version *version)
{
        CLEANUP(listing_deinit) struct listing listing = { 0 };

        int r = listing_init(&listing, job->history, version, arg.thumb);
        if (r < 0) {
                log_error("cannot disassemble %s at 0x%" PRIx64 ": %s",
                          (const char *)listing.function.name.data ?: "the function",
                          version->address, listing_strerror(r));
                return r;
        }
        if (job->output)
                output_listing(job, &listing);
        else
                print_listing(job, &listing);
        job->n_shown++;
        return job->output ? output_print_some(job->output) : 0;
}

static int disasm(char **operands, bool json)
{
        CLEANUP(job_deinit) struct job job = { .time = TIME_OF_VERSION };

        if (arg.time_text && arg.all_versions)
                return verb_usage_error("--time and --all-versions exclude each other");

        int r = capture_open(operands[0], &job.history);
        if (r != 0)
                return r;
        if (arg.thumb && job.history->meta.machine != EM_ARM)
                return log_errno(-EINVAL, "--thumb is for 32-bit Arm, which %s is not",
                                 job.history->path);

        method_warn_of_losses(job.history);
        r = choose_versions(&job, operands[1]);
        if (r < 0)
                return r;
        if (json)
                job.output = output_new(OUTPUT_TABLE, true);
        exit_unless_allocated(symbols_init(&job.symbols, job.history) == 0);

        for (size_t i = 0; i < job.selection.n_versions && r == 0; i++)
                r = show(&job, job.selection.versions[i]);
        return r == 0 && job.output ? output_print(job.output) : r;
}

static const struct verb_option options[] = {
        { "time", 0, "T", "the versions that were there then; by default the last",
          .text = &arg.time_text, .parse = instant_parse_option, .to = &arg.instant },
        { "all-versions", .help = "every version: recompiled, moved and patched",
          .flag = &arg.all_versions },
        { "diffable", .help = "no addresses, offsets or bytes", .flag = &arg.diffable },
        { "thumb", .help = "Arm code is Thumb, even at an even address", .flag = &arg.thumb },
        { 0 },
};

const struct verb verb_disasm = {
        .name = "disasm",
        .arguments = "[OPTION...] CAPTURE NAME",
        .summary = "Disassemble a function at its real addresses",
        .description = CAPTURE_HELP SELECTION_HELP INSTANT_HELP,
        .examples = "  jitdumpctl disasm $(pidof java) '*String.hashCode*'\n"
                    "  jitdumpctl disasm 4242 0x7f3a5c0012a0 --time 1.5\n",
        .options = options,
        .json = true,
        .min_operands = 2,
        .max_operands = 2,
        .run = disasm,
};
