/* SPDX-License-Identifier: MIT */
#include <inttypes.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/text.h"
#include "ctl/cli/output.h"
#include "ctl/cli/verb.h"
#include "ctl/inspect/heat.h"
#include "ctl/query/captures.h"
#include "ctl/query/inlined.h"
#include "ctl/query/instant.h"
#include "ctl/query/method.h"
#include "ctl/query/selection.h"
#include "disasm/name.h"
#include "disasm/print.h"
#include "store/versions.h"

static struct {
        const char *time_text; /* NULL without --time */
        struct instant instant;
        bool all_versions;
        bool diffable;
        bool thumb;
        struct subject_choice choice;
} arg;

struct job {
        struct subject subject;
        const struct history *history; /* its own */
        struct heat heat;
        const struct version *version; /* that is being shown */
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
        heat_deinit(&job->heat);
        subject_deinit(&job->subject);
}

static int choose_at_time(struct job *job)
{
        struct selection *selection = &job->selection;
        uint64_t time;

        int r = instant_resolve_whole(&arg.instant, job->history, &time);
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

static struct measure measure_whole(struct heat *heat, const struct version *version)
{
        return heat_of(heat, version, 0, version->size);
}

struct sampled_version {
        const struct version *version;
        struct measure measure;
};

static int compare_sampled(const void *left, const void *right)
{
        const struct sampled_version *a = left, *b = right;

        return measure_compare(&a->measure, &b->measure)
                       ?: (a->version > b->version) - (a->version < b->version);
}

/* The hottest first. False, with no change, if none has samples. */
static bool keep_sampled(struct job *job)
{
        struct selection *selection = &job->selection;
        CLEANUP(freep) struct sampled_version *sampled = NULL;
        size_t count = 0;

        for (size_t i = 0; i < selection->n_versions; i++) {
                struct measure measure = measure_whole(&job->heat, selection->versions[i]);

                if (measure.total.samples > 0)
                        XAPPEND(sampled, count,
                                (struct sampled_version){ selection->versions[i], measure });
        }
        ARRAY_SORT(sampled, count, compare_sampled);
        for (size_t i = 0; i < count; i++)
                selection->versions[i] = sampled[i].version;
        selection->n_versions = count ?: selection->n_versions;
        return count > 0;
}

/* If none has bytes all stay, so that the first fails and says why. */
static void keep_those_with_bytes(struct job *job)
{
        struct selection *selection = &job->selection;
        struct function function;
        size_t kept = 0;

        for (size_t i = 0; i < selection->n_versions; i++)
                if (history_read_without_lines(job->history, selection->versions[i], &function) <
                            0 ||
                    !function.code_unknown)
                        selection->versions[kept++] = selection->versions[i];
        if (kept == 0 || kept == selection->n_versions)
                return;
        log_info("leaving out %zu of %zu versions: %s", selection->n_versions - kept,
                 selection->n_versions, subject_strerror(&job->subject, -ENODATA));
        selection->n_versions = kept;
}

/* A part of a name stands for all tiers of a method, since those share a recording's samples. */
static int check_selection(const struct job *job)
{
        return subject_has_samples(&job->subject) && selection_is_one_method(&job->selection)
                       ? 0
                       : selection_check(&job->selection);
}

static int choose_versions(struct job *job, const char *name)
{
        struct selection *selection = &job->selection;

        selection_init(selection, job->history, name, true);
        if (arg.time_text)
                return choose_at_time(job);
        if (arg.all_versions && selection->n_versions > 0)
                return check_selection(job);
        if (keep_sampled(job))
                return check_selection(job);

        int r = selection_check_known(selection, TIME_NEVER) ?: check_selection(job);
        if (r < 0)
                return r;
        if (subject_has_samples(&job->subject))
                log_info("no sample is in the code of '%s'; if it ran, it may have been inlined or "
                         "interpreted",
                         name);
        selection_keep_last(selection);
        return 0;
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

static void print_compilation(const struct method_facts *facts)
{
        CLEANUP(freep) char *tier = allocated(text_escape(facts->statistics.opt_level));

        if (facts->hotspot.compile_id > 0)
                printf("; %s, compile id %" PRIu32 "%s\n", tier, facts->hotspot.compile_id,
                       facts->hotspot.not_entrant ? ", not entrant" : "");
}

static struct share share_of_part(void *userdata, uint32_t offset, uint32_t size)
{
        struct job *job = userdata;
        struct measure measure = heat_of(&job->heat, job->version, offset, size);
        struct callee callee = measure.total.samples > measure.self.samples
                                       ? heat_find_callee(&job->heat, job->version, offset, size)
                                       : (struct callee){ 0 };

        return (struct share){ subject_share(&job->subject, measure.self),
                               subject_share(&job->subject, measure.total), callee.name,
                               callee.has_others };
}

static void print_samples(struct job *job)
{
        const struct subject *subject = &job->subject;
        struct measure measure = measure_whole(&job->heat, job->version);

        printf("; %.2f%% here, in %" PRIu64 " sample%s", 100 * subject_share(subject, measure.self),
               measure.self.samples, measure.self.samples == 1 ? "" : "s");
        if (measure.total.samples > measure.self.samples)
                printf(", and %.2f%% with its calls", 100 * subject_share(subject, measure.total));
        printf("\n; shares are of all %" PRIu64 " samples of %s in process %" PRIu32 "\n",
               subject->all.samples, subject_event(subject), subject->pid);
}

static void print_listing(struct job *job, const struct listing *listing,
                          const struct method_facts *facts)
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

        print_compilation(facts);
        printf("; %s, %" PRIu32 " bytes at 0x%0*" PRIx64 "\n; %s", traits->name, version->size,
               2 * traits->pointer_size, listing->address, version_origin_name(version) ?: "there");
        print_time(job->history, "at", version->begin);
        print_time(job->history, "until", version->end);
        putchar('\n');

        const struct window *window = history_find_window(job->history, version);
        if (window) {
                fputs("; it may have begun later, but had", stdout);
                print_time(job->history, "by", window->until);
                putchar('\n');
        }

        bool has_samples = subject_has_samples(&job->subject);
        if (has_samples)
                print_samples(job);

        CLEANUP(rows_deinit) struct rows rows = rows_make(listing, &job->symbols, job->time, false);
        rows_print(&rows, has_samples ? &(struct shares){ share_of_part, job } : NULL, stdout);
}

static void output_label(const char *key, size_t block, struct output *output)
{
        output_text(output, key, NULL, TEXT_PRINT(24, "L%zu", block));
}

static void output_samples(struct job *job, uint32_t offset, uint32_t size)
{
        struct measure measure = heat_of(&job->heat, job->version, offset, size);

        if (subject_has_samples(&job->subject))
                measure_output(&measure, &job->subject, job->output);
}

static void output_loop(struct job *job, const struct loop *loop)
{
        struct output *output = job->output;

        output_begin_row(output);
        output_label("block", loop->block, output);
        output_address(output, "address", NULL, loop->address);
        output_count(output, "offset", NULL, loop->offset);
        output_count(output, "size", NULL, loop->size);
        output_count(output, "start_mod_32", NULL, loop->address % CHUNK_SMALL);
        output_count(output, "start_mod_64", NULL, loop->address % CHUNK_LARGE);
        output_count(output, "chunks_32", NULL, loop_chunks(loop, CHUNK_SMALL));
        output_count(output, "chunks_64", NULL, loop_chunks(loop, CHUNK_LARGE));
        output_samples(job, loop->offset, loop->size);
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
        bool has_line = row->source && row->source->line > 0;
        output_text(output, "file", NULL, has_line ? row->source->file : NULL);
        OUTPUT_IF(has_line, output_count, output, "line", NULL, row->source->line);
}

/* Diffable rows omit all that tells of a place. */
static void output_rows(struct job *job, struct rows *rows)
{
        static const char *const kinds[] = {
                [FLOW_NEXT] = "plain", [FLOW_CALL] = "call", [FLOW_BRANCH] = "branch",
                [FLOW_JUMP] = "jump",  [FLOW_TRAP] = "trap", [FLOW_DATA] = "data",
        };
        const struct listing *listing = rows->formatter.listing;
        struct output *output = job->output;

        if (!rows->formatter.diffable) {
                output_begin_table(output, "loops");
                for (size_t i = 0; i < listing->n_loops; i++)
                        output_loop(job, &listing->loops[i]);
                output_end(output);
        }

        output_begin_table(output, "instructions");
        for (struct row row; rows_next(rows, &row);) {
                if (listing_mark(listing, row.instruction) == MARK_PADDING)
                        continue;
                output_begin_row(output);
                output_label("block", row.block, output);
                output_text(output, "kind", NULL, kinds[row.instruction->flow]);
                output_text(output, "text", NULL, row.formatted.text);
                output_text(output, "function", NULL, row.formatted.function);
                if (!rows->formatter.diffable) {
                        output_place(&row, output);
                        output_inlined(output, &rows->inlines, row.call);
                        output_samples(job, row.instruction->offset, row.instruction->size);
                        if (subject_has_samples(&job->subject))
                                output_text(output, "sampled_callee", NULL,
                                            heat_find_callee(&job->heat, job->version,
                                                             row.instruction->offset,
                                                             row.instruction->size)
                                                    .name);
                }
                output_end(output);
        }
        output_end(output);
}

static void output_compilation(const struct method_facts *facts, struct output *output)
{
        const struct hotspot_frame *hotspot = &facts->hotspot;
        const char *tier = facts->statistics.opt_level;
        bool known = hotspot->compile_id > 0;

        output_text(output, "opt_level", NULL, *tier ? tier : NULL);
        OUTPUT_IF(known, output_count, output, "compile_id", NULL, hotspot->compile_id);
        OUTPUT_IF(known, output_flag, output, "osr", NULL, hotspot->osr);
        OUTPUT_IF(known, output_flag, output, "not_entrant", NULL, hotspot->not_entrant);
}

static void output_listing(struct job *job, const struct listing *listing,
                           const struct method_facts *facts)
{
        CLEANUP(rows_deinit)
        struct rows rows = rows_make(listing, &job->symbols, job->time, arg.diffable);
        const struct version *version = listing->version;
        const struct window *window = history_find_window(job->history, version);
        struct output *output = job->output;

        output_begin_row(output);
        output_text(output, "name", NULL, (const char *)listing->function.name.data);
        output_text(output, "architecture", NULL, isa_traits(listing->isa)->name);
        if (!arg.diffable) {
                output_address(output, "address", NULL, listing->address);
                output_bytes(output, "size", NULL, version->size);
                output_text(output, "origin", NULL, version_origin_name(version));
                output_flag(output, "observed", NULL, version->observed);
                output_text(output, "begin", NULL, instant_text(job->history, version->begin).text);
                output_text(output, "begun_by", NULL,
                            window ? instant_text(job->history, window->until).text : NULL);
                output_text(output, "end", NULL,
                            version->end == TIME_NEVER
                                    ? NULL
                                    : instant_text(job->history, version->end).text);
                output_compilation(facts, output);
                output_samples(job, 0, version->size);
                if (subject_has_samples(&job->subject)) {
                        output_count(output, "pid", NULL, job->subject.pid);
                        output_text(output, "event", NULL, subject_event(&job->subject));
                        output_count(output, "process_samples", NULL, job->subject.all.samples);
                }
        }
        output_rows(job, &rows);
        output_end(output);
}

static int show(struct job *job, const struct version *version)
{
        CLEANUP(listing_deinit) struct listing listing = { 0 };
        struct method_facts facts;

        int r = (arg.diffable ? listing_init_diffable : listing_init)(&listing, job->history,
                                                                      version, arg.thumb);
        if (r < 0) {
                log_error("cannot disassemble %s at 0x%" PRIx64 ": %s",
                          (const char *)listing.function.name.data ?: "the function",
                          version->address, subject_strerror(&job->subject, r));
                return r;
        }
        r = method_read(&(struct method){ version, version }, job->history, &facts);
        if (r < 0)
                return r;
        job->version = version;
        if (job->output)
                output_listing(job, &listing, &facts);
        else
                print_listing(job, &listing, &facts);
        job->n_shown++;
        return job->output ? output_print_some(job->output) : 0;
}

static int disasm(char **operands, bool json)
{
        CLEANUP(job_deinit) struct job job = { .time = TIME_OF_VERSION };

        if (arg.time_text && arg.all_versions)
                return verb_usage_error("--time and --all-versions exclude each other");

        int r = subject_init(&job.subject, operands[0], arg.choice, HISTORY_WHOLE);
        if (r != 0)
                return r;
        job.history = job.subject.history;
        if (arg.thumb && job.history->meta.machine != EM_ARM)
                return log_errno(-EINVAL, "--thumb is for 32-bit Arm, which %s is not",
                                 job.history->path);

        method_warn_of_losses(job.history);
        heat_init(&job.heat, &job.subject);
        r = choose_versions(&job, operands[1]);
        if (r < 0)
                return r;
        keep_those_with_bytes(&job);
        if (json)
                job.output = output_new(OUTPUT_TABLE, true);
        exit_unless_allocated(symbols_init(&job.symbols, job.history) == 0);

        for (size_t i = 0; i < job.selection.n_versions && r == 0; i++)
                r = show(&job, job.selection.versions[i]);
        return r == 0 && job.output ? output_print(job.output) : r;
}

static const struct verb_option options[] = {
        { "time", 0, "T", "the versions that were there then (default: the last, or the sampled)",
          .text = &arg.time_text, .parse = instant_parse_option, .to = &arg.instant },
        { "all-versions", .help = "every version: recompiled, moved and patched",
          .flag = &arg.all_versions },
        { "diffable", .help = "no addresses, offsets or bytes", .flag = &arg.diffable },
        { "thumb", .help = "Arm code is Thumb, even at an even address", .flag = &arg.thumb },
        SUBJECT_OPTIONS(arg.choice),
        { 0 },
};

const struct verb verb_disasm = {
        .name = "disasm",
        .arguments = "[OPTION...] CAPTURE NAME",
        .summary = "Disassemble a function at its real addresses",
        .description = CAPTURE_HELP SUBJECT_HELP SELECTION_HELP INSTANT_HELP,
        .examples = "  jitdumpctl disasm perf.data HashMap.resize\n"
                    "  jitdumpctl disasm $(pidof java) '*String.hashCode*'\n"
                    "  jitdumpctl disasm 4242 0x7f3a5c0012a0 --time 1.5\n",
        .options = options,
        .json = true,
        .min_operands = 2,
        .max_operands = 2,
        .run = disasm,
};
