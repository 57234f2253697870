/* SPDX-License-Identifier: MIT */
#include "ctl/inspect/display.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/text.h"
#include "ctl/cli/output.h"
#include "ctl/inspect/heat.h"
#include "ctl/query/inlined.h"
#include "ctl/query/instant.h"
#include "ctl/query/method.h"
#include "disasm/name.h"
#include "disasm/print.h"
#include "store/versions.h"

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
        struct display *display = userdata;
        struct measure measure = heat_of(display->heat, display->version, offset, size);
        struct callee callee =
                measure.total.samples > measure.self.samples
                        ? heat_find_callee(display->heat, display->version, offset, size)
                        : (struct callee){ 0 };

        return (struct share){ subject_share(display->subject, measure.self),
                               subject_share(display->subject, measure.total), callee.name,
                               callee.has_others };
}

static void print_samples(struct display *display)
{
        const struct subject *subject = display->subject;
        struct measure measure =
                heat_of(display->heat, display->version, 0, display->version->size);

        printf("; %.2f%% here, in %" PRIu64 " sample%s", 100 * subject_share(subject, measure.self),
               measure.self.samples, measure.self.samples == 1 ? "" : "s");
        if (measure.total.samples > measure.self.samples)
                printf(", and %.2f%% with its calls", 100 * subject_share(subject, measure.total));
        printf("\n; shares are of all %" PRIu64 " samples of %s in process %" PRIu32 "\n",
               subject->all.samples, subject_event(subject), subject->pid);
}

static void print_listing(struct display *display, const struct listing *listing,
                          const struct method_facts *facts)
{
        CLEANUP(buffer_deinit) struct buffer name = { 0 };
        const struct isa_traits *traits = isa_traits(listing->isa);
        const struct version *version = listing->version;

        name_append(&name, listing->function.name, SIZE_MAX, display->diffable);
        buffer_append(&name, "", 1);
        exit_unless_allocated(!name.failed);
        printf("%s; %s\n", display->n_shown > 0 ? "\n" : "", (const char *)name.data);
        if (display->diffable) {
                formatter_walk_diffable(listing, &display->symbols, display->time, print_line,
                                        stdout);
                return;
        }

        print_compilation(facts);
        printf("; %s, %" PRIu32 " bytes at 0x%0*" PRIx64 "\n; %s", traits->name, version->size,
               2 * traits->pointer_size, listing->address, version_origin_name(version) ?: "there");
        print_time(display->subject->history, "at", version->begin);
        print_time(display->subject->history, "until", version->end);
        putchar('\n');

        const struct window *window = history_find_window(display->subject->history, version);
        if (window) {
                fputs("; it may have begun later, but had", stdout);
                print_time(display->subject->history, "by", window->until);
                putchar('\n');
        }

        bool has_samples = subject_has_samples(display->subject);
        if (has_samples)
                print_samples(display);

        CLEANUP(rows_deinit)
        struct rows rows = rows_make(listing, &display->symbols, display->time, false);
        rows_print(&rows, has_samples ? &(struct shares){ share_of_part, display } : NULL, stdout);
}

static void output_label(const char *key, size_t block, struct output *output)
{
        output_text(output, key, NULL, TEXT_PRINT(24, "L%zu", block));
}

static void output_samples(struct display *display, uint32_t offset, uint32_t size)
{
        struct measure measure = heat_of(display->heat, display->version, offset, size);

        if (subject_has_samples(display->subject))
                measure_output(&measure, display->subject, display->output);
}

static void output_loop(struct display *display, const struct loop *loop)
{
        struct output *output = display->output;

        output_begin_row(output);
        output_label("block", loop->block, output);
        output_address(output, "address", NULL, loop->address);
        output_count(output, "offset", NULL, loop->offset);
        output_count(output, "size", NULL, loop->size);
        output_count(output, "start_mod_32", NULL, loop->address % CHUNK_SMALL);
        output_count(output, "start_mod_64", NULL, loop->address % CHUNK_LARGE);
        output_count(output, "chunks_32", NULL, loop_chunks(loop, CHUNK_SMALL));
        output_count(output, "chunks_64", NULL, loop_chunks(loop, CHUNK_LARGE));
        output_samples(display, loop->offset, loop->size);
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
static void output_rows(struct display *display, struct rows *rows)
{
        static const char *const kinds[] = {
                [FLOW_NEXT] = "plain", [FLOW_CALL] = "call", [FLOW_BRANCH] = "branch",
                [FLOW_JUMP] = "jump",  [FLOW_TRAP] = "trap", [FLOW_DATA] = "data",
        };
        const struct listing *listing = rows->formatter.listing;
        struct output *output = display->output;

        if (!rows->formatter.diffable) {
                output_begin_table(output, "loops");
                for (size_t i = 0; i < listing->n_loops; i++)
                        output_loop(display, &listing->loops[i]);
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
                        output_samples(display, row.instruction->offset, row.instruction->size);
                        if (subject_has_samples(display->subject))
                                output_text(output, "sampled_callee", NULL,
                                            heat_find_callee(display->heat, display->version,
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

static void output_listing(struct display *display, const struct listing *listing,
                           const struct method_facts *facts)
{
        CLEANUP(rows_deinit)
        struct rows rows = rows_make(listing, &display->symbols, display->time, display->diffable);
        const struct version *version = listing->version;
        const struct window *window = history_find_window(display->subject->history, version);
        struct output *output = display->output;

        output_begin_row(output);
        output_text(output, "name", NULL, (const char *)listing->function.name.data);
        output_text(output, "architecture", NULL, isa_traits(listing->isa)->name);
        if (!display->diffable) {
                output_address(output, "address", NULL, listing->address);
                output_bytes(output, "size", NULL, version->size);
                output_text(output, "origin", NULL, version_origin_name(version));
                output_flag(output, "observed", NULL, version->observed);
                output_text(output, "begin", NULL,
                            instant_text(display->subject->history, version->begin).text);
                output_text(output, "begun_by", NULL,
                            window ? instant_text(display->subject->history, window->until).text
                                   : NULL);
                output_text(output, "end", NULL,
                            version->end == TIME_NEVER
                                    ? NULL
                                    : instant_text(display->subject->history, version->end).text);
                output_compilation(facts, output);
                output_samples(display, 0, version->size);
                if (subject_has_samples(display->subject)) {
                        output_count(output, "pid", NULL, display->subject->pid);
                        output_text(output, "event", NULL, subject_event(display->subject));
                        output_count(output, "process_samples", NULL,
                                     display->subject->all.samples);
                }
        }
        output_rows(display, &rows);
        output_end(output);
}

int display_show(struct display *display, const struct version *version)
{
        CLEANUP(listing_deinit) struct listing listing = { 0 };
        struct method_facts facts;

        int r = (display->diffable ? listing_init_diffable : listing_init)(
                &listing, display->subject->history, version, display->thumb);
        if (r < 0) {
                log_error("cannot disassemble %s at 0x%" PRIx64 ": %s",
                          (const char *)listing.function.name.data ?: "the function",
                          version->address, subject_strerror(display->subject, r));
                return r;
        }
        r = method_read(&(struct method){ version, version }, display->subject->history, &facts);
        if (r < 0)
                return r;
        display->version = version;
        if (display->output)
                output_listing(display, &listing, &facts);
        else
                print_listing(display, &listing, &facts);
        display->n_shown++;
        return display->output ? output_print_some(display->output) : 0;
}

void display_deinit(struct display *display)
{
        output_free(display->output);
        symbols_deinit(&display->symbols);
}
