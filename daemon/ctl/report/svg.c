/* SPDX-License-Identifier: MIT */
/* A flame graph as a picture. It has no script, since trackers and wikis refuse or strip those. */
#include <inttypes.h>
#include <math.h>
#include <wchar.h>

#include "base/alloc.h"
#include "base/text.h"
#include "ctl/report/palette.h"
#include "ctl/report/paths.h"

/* In pixels. */
#define WIDTH 1200
#define MARGIN 10
#define ROW 17
#define HEAD 50 /* above the legend */
#define FRAME_MIN 1
#define COLUMN 7.3 /* of a character */

#define LEGEND_COLUMNS 8
#define TOOLTIP_NAME_MAX 1000

/* A kind of frame, or a tier. */
struct style {
        uint32_t tier;
        uint32_t colour;
        uint64_t samples;
};

/* Paths that have the same names up to a depth. */
struct span {
        const struct path *first, *end;
        uint64_t samples, base_samples;
};

struct graph {
        const struct report *report;
        struct paths paths;
        struct style *styles;
        size_t n_styles;
        uint32_t *style_of; /* by label */

        double pixels;         /* for a sample */
        double scale;          /* from the base's samples */
        double largest_change; /* of any frame that is drawn */
        uint64_t vanished;     /* the base's samples in stacks that are no more */
        size_t height;         /* in rows */
        size_t bottom;
};

typedef void visitor(struct graph *graph, struct span span, size_t depth, uint64_t left);

static void graph_deinit(struct graph *graph)
{
        paths_deinit(&graph->paths);
        free(graph->styles);
        free(graph->style_of);
}

/* As much as fits `columns`. XML has no way to write U+FFFE and U+FFFF. */
static void put_text(FILE *out, const char *text, size_t columns)
{
        size_t left = strlen(text), length;
        mbstate_t state = { 0 };

        for (wchar_t it; left > 0 && (length = mbrtowc(&it, text, left, &state)) <= left;
             text += length, left -= length) {
                size_t width = wcwidth(it) == 2 ? 2 : 1;

                if (width + (length < left) > columns) {
                        fputs("…", out);
                        return;
                }
                columns -= width;
                if (it == '<' || it == '>' || it == '&')
                        fprintf(out, "&#%d;", it);
                else if (it == 0xfffe || it == 0xffff)
                        fprintf(out, "\\xef\\xbf\\x%x", (uint8_t)text[2]);
                else
                        fwrite(text, 1, length, out);
        }
}

/* A method that is too long loses its parameters, and then its packages and class. */
static void put_name(FILE *out, const char *name, size_t columns)
{
        size_t length = strcspn(name, "(");

        if (strlen(name) <= columns || length == 0 || !name[length] || name[length - 1] == ':') {
                put_text(out, name, columns);
                return;
        }

        CLEANUP(freep) char *head = allocated(strndup(name, length));
        const char *start = head;
        for (const char *mark; length - (size_t)(start - head) > columns &&
                               (mark = strpbrk(start, ". :")) && mark[1];)
                start = mark + 1;
        put_text(out, start, columns);
}

static uint32_t name_at(const struct graph *graph, const struct path *path, size_t depth)
{
        return paths_label(&graph->paths, path->labels.at[depth])->name;
}

/* Visits the frames at `depth` and above that are wide enough, and counts what is gone. */
static void walk(struct graph *graph, struct span parent, size_t depth, uint64_t left,
                 visitor *visit)
{
        for (const struct path *it = parent.first; it < parent.end;) {
                struct span span = { it, it, 0, 0 };

                if (it->labels.count == depth) {
                        it++;
                        continue;
                }
                for (; it < parent.end &&
                       name_at(graph, it, depth) == name_at(graph, span.first, depth);
                     it++) {
                        span.samples += it->samples;
                        span.base_samples += it->base_samples;
                }
                span.end = it;

                bool is_seen = (double)span.samples * graph->pixels >= FRAME_MIN;
                if (is_seen)
                        visit(graph, span, depth, left);
                if (span.samples == 0)
                        graph->vanished += span.base_samples;
                else if (is_seen || span.base_samples > 0)
                        walk(graph, span, depth + 1, left, visit);
                left += span.samples;
        }
}

static double change_of(const struct graph *graph, struct span span)
{
        return (double)span.samples - (double)span.base_samples * graph->scale;
}

static void measure(struct graph *graph, struct span span, size_t depth, uint64_t left)
{
        graph->height = max_u64(graph->height, depth + 1);
        graph->largest_change = fmax(graph->largest_change, fabs(change_of(graph, span)));
}

/* White for a change within two standard deviations of the sampling's noise. */
static uint32_t colour_of_change(const struct graph *graph, struct span span)
{
        double change = change_of(graph, span);
        double variance =
                (double)span.samples + (double)span.base_samples * graph->scale * graph->scale;

        if (change * change <= 4 * variance)
                return 0xeeeeee;

        uint32_t pale = (uint32_t)(215 - 110 * fabs(change) / graph->largest_change);
        return change > 0 ? 0xff0000 | pale << 8 | pale : pale << 16 | (pale + 30) << 8 | 0xff;
}

/* Returns the colour of the style that has the most samples. */
static uint32_t put_styles(const struct graph *graph, struct span span, size_t depth)
{
        CLEANUP(freep) uint64_t *samples = xcalloc(graph->n_styles, sizeof(*samples));
        size_t most = 0;

        for (const struct path *it = span.first; it < span.end; it++)
                samples[graph->style_of[it->labels.at[depth]]] += it->samples;
        for (size_t i = 0; i < graph->n_styles; i++) {
                if (samples[i] == 0)
                        continue;
                fputs("; ", graph->report->out);
                put_text(graph->report->out,
                         interned_string(&graph->paths.strings, graph->styles[i].tier), SIZE_MAX);
                if (samples[i] < span.samples)
                        fprintf(graph->report->out, " %" PRIu64, samples[i]);
                most = samples[i] > samples[most] ? i : most;
        }
        return graph->styles[most].colour;
}

static void draw(struct graph *graph, struct span span, size_t depth, uint64_t left)
{
        const char *name =
                interned_string(&graph->paths.strings, name_at(graph, span.first, depth));
        double x = MARGIN + (double)left * graph->pixels,
               width = (double)span.samples * graph->pixels;
        size_t y = graph->bottom - (depth + 1) * ROW,
               columns = (size_t)(fmax(width - 4, 0) / COLUMN);
        FILE *out = graph->report->out;

        fputs("<g><title>", out);
        put_text(out, name, TOOLTIP_NAME_MAX);
        fprintf(out, "\n%" PRIu64 " sample%s, %.2f%%", span.samples, span.samples == 1 ? "" : "s",
                100.0 * (double)span.samples / (double)graph->report->profile->n_samples);

        uint32_t colour = put_styles(graph, span, depth);
        if (graph->report->base) {
                fprintf(out, "; %+.0f against the base", change_of(graph, span));
                colour = colour_of_change(graph, span);
        }
        fprintf(out,
                "</title><rect x=\"%.1f\" y=\"%zu\" width=\"%.1f\" height=\"%d\" fill=\"#%06x\"/>",
                x, y, width > 3 ? width - 0.7 : width, ROW - 1, colour);
        if (columns >= 3) {
                fprintf(out, "<text x=\"%.1f\" y=\"%zu\">", x + 2, y + 12);
                put_name(out, name, columns);
                fputs("</text>", out);
        }
        fputs("</g>\n", out);
}

static int compare_styles(const void *left, const void *right, void *styles)
{
        const struct style *all = styles;

        return compare_u64(all[*(const uint32_t *)right].samples,
                           all[*(const uint32_t *)left].samples);
}

static void find_styles(struct graph *graph)
{
        const struct paths *paths = &graph->paths;
        CLEANUP(intern_deinit) struct intern known = { 0 };
        CLEANUP(freep) uint32_t *tiers = NULL;
        size_t n_tiers = 0;

        graph->style_of = xcalloc(paths->labels.count, sizeof(*graph->style_of));
        for (uint32_t i = 0; i < paths->labels.count; i++) {
                struct label style = { 0, paths_label(paths, i)->tier,
                                       paths_label(paths, i)->kind };

                graph->style_of[i] = INTERN(&known, style);
                if (graph->style_of[i] < graph->n_styles)
                        continue;
                if (style.kind == FRAME_COMPILED)
                        XAPPEND(tiers, n_tiers, graph->style_of[i]);
                XAPPEND(graph->styles, graph->n_styles,
                        (struct style){ style.tier, .colour = palette_kind(style.kind) });
        }
        for (const struct path *it = paths->all; it < paths->all + paths->count; it++)
                for (size_t i = 0; i < it->labels.count; i++)
                        graph->styles[graph->style_of[it->labels.at[i]]].samples += it->samples;

        if (tiers)
                qsort_r(tiers, n_tiers, sizeof(*tiers), compare_styles, graph->styles);
        for (size_t i = 0; i < n_tiers; i++)
                graph->styles[tiers[i]].colour = palette_tier(i);
}

static void put_key(FILE *out, size_t number, uint32_t colour, const char *text)
{
        size_t step = (WIDTH - 2 * MARGIN) / LEGEND_COLUMNS;
        size_t x = MARGIN + number % LEGEND_COLUMNS * step,
               y = HEAD + number / LEGEND_COLUMNS * ROW;

        fprintf(out,
                "<rect x=\"%zu\" y=\"%zu\" width=\"12\" height=\"12\" fill=\"#%06x\"/><text "
                "x=\"%zu\" y=\"%zu\">",
                x, y, colour, x + 16, y + 10);
        put_text(out, text, (size_t)((double)(step - 18) / COLUMN));
        fputs("</text>\n", out);
}

static void put_legend(const struct graph *graph)
{
        FILE *out = graph->report->out;
        size_t number = 0;

        if (graph->report->base) {
                put_key(out, 0, 0xff6969, "more than base");
                put_key(out, 1, 0x6987ff, "less than base");
                put_key(out, 2, 0xeeeeee, "within noise");
                return;
        }
        for (size_t i = 0; i < graph->n_styles; i++)
                if (graph->styles[i].samples > 0)
                        put_key(out, number++, graph->styles[i].colour,
                                interned_string(&graph->paths.strings, graph->styles[i].tier));
}

static const struct profile_thread *busiest_thread(const struct profile *profile)
{
        CLEANUP(freep) uint64_t *samples = xcalloc(profile->n_threads, sizeof(*samples));
        uint32_t most = 0;

        for (size_t i = 0; i < profile->n_samples; i++)
                if (++samples[profile->samples[i].thread] > samples[most])
                        most = profile->samples[i].thread;
        return &profile->threads[most];
}

static void put_heading(const struct graph *graph)
{
        const struct profile *profile = graph->report->profile, *base = graph->report->base;
        FILE *out = graph->report->out;

        fprintf(out, "<text x=\"%d\" y=\"22\" font-size=\"16\" font-weight=\"bold\">", MARGIN);
        put_text(out, profile_string(profile, busiest_thread(profile)->process_name), 20);
        fputs(" in ", out);
        put_text(out, basename(profile_string(profile, profile->path)), 90);
        fprintf(out, "</text>\n<text x=\"%d\" y=\"40\">%zu samples of ", MARGIN,
                profile->n_samples);
        put_text(out, profile_string(profile, profile->event), 30);
        if (base) {
                fputs(", against ", out);
                put_text(out, basename(profile_string(base, base->path)), 30);
                fprintf(out, ", which amounts to %.0f; %.1f%% of that is in stacks that are gone",
                        (double)base->n_samples * graph->scale,
                        100.0 * (double)graph->vanished / (double)base->n_samples);
        }
        fputs("</text>\n", out);
}

int svg_write(const struct report *report)
{
        CLEANUP(graph_deinit)
        struct graph graph = {
                report,
                .pixels = (WIDTH - 2 * MARGIN) / (double)report->profile->n_samples,
                .scale = report->base ? profile_scale(report->profile, report->base) : 0,
        };

        paths_init(&graph.paths, report, true);
        paths_sort(&graph.paths);
        find_styles(&graph);

        struct span all = { graph.paths.all, .end = graph.paths.all + graph.paths.count };
        walk(&graph, all, 0, 0, measure);
        graph.bottom = HEAD + (graph.n_styles / LEGEND_COLUMNS + 1 + graph.height) * ROW + MARGIN;
        fprintf(report->out,
                "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%zu\" viewBox=\"0 "
                "0 %d %zu\" "
                "font-family=\"monospace\" font-size=\"12\">\n"
                "<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n",
                WIDTH, graph.bottom + MARGIN, WIDTH, graph.bottom + MARGIN);
        put_heading(&graph);
        put_legend(&graph);
        walk(&graph, all, 0, 0, draw);
        fputs("</svg>\n", report->out);
        return 0;
}
