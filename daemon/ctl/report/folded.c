/* SPDX-License-Identifier: MIT */
/* One line for each stack: its frames from the outermost, joined by semicolons, and its samples. */
#include <inttypes.h>

#include "base/alloc.h"
#include "ctl/report/paths.h"

/*
 * The format has no quoting, so what its readers would take for syntax is escaped as a control
 * character is. flamegraph.pl takes a number after a name's last space for a second count.
 */
static void append_frame(struct buffer *frames, const char *name)
{
        const char *space = strrchr(name, ' ');

        if (space && space[1 + strspn(space + 1, "0123456789.")] != '\0')
                space = NULL;
        for (const char *at = name; *at; at++)
                if (*at == ';' || at == space)
                        buffer_append(frames, *at == ';' ? "\\x3b" : "\\x20", 4);
                else
                        buffer_append(frames, at, 1);
        buffer_append(frames, ";", 1);
}

int folded_write(const struct report *report)
{
        CLEANUP(buffer_deinit) struct buffer frames = { 0 }, line = { 0 };
        CLEANUP(paths_deinit) struct paths paths;

        paths_init(&paths, report, false);

        CLEANUP(freep) size_t *starts = xcalloc(paths.labels.count + 1, sizeof(*starts));
        for (uint32_t i = 0; i < paths.labels.count; i++) {
                append_frame(&frames,
                             interned_string(&paths.strings, paths_label(&paths, i)->name));
                starts[i + 1] = frames.size;
        }
        exit_unless_allocated(!frames.failed);

        for (const struct path *it = paths.all; it < paths.all + paths.count; it++) {
                line.size = 0;
                for (const uint32_t *label = it->labels.at;
                     label < it->labels.at + it->labels.count; label++)
                        buffer_append(&line, frames.data + starts[*label],
                                      starts[*label + 1] - starts[*label]);
                exit_unless_allocated(!line.failed);
                fwrite(line.data, 1, line.size - 1, report->out);
                if (report->base)
                        fprintf(report->out, " %" PRIu64, it->base_samples);
                fprintf(report->out, " %" PRIu64 "\n", it->samples);
        }
        return 0;
}
