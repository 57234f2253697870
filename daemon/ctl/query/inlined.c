/* SPDX-License-Identifier: MIT */
#include "ctl/query/inlined.h"

#include <inttypes.h>

void output_inlined(struct output *output, const struct inlines *inlines, uint32_t call)
{
        output_begin_list(output, "inlined");
        for (; call != 0; call = inlines->calls[call].caller) {
                const struct inline_call *it = &inlines->calls[call];
                const char *file = inlines->strings[it->file];
                bool known = it->line > 0 && *file;

                output_begin_object(output, "");
                output_text(output, "name", "Inlined", inlines->strings[it->name]);
                if (known)
                        output_remark(output, ", called at %s:%" PRIu32, file, it->line);
                output_text(output, "call_file", NULL, known ? file : NULL);
                OUTPUT_IF(known, output_count, output, "call_line", NULL, it->line);
                output_end(output);
        }
        output_end(output);
}
