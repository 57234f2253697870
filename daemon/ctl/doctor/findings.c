/* SPDX-License-Identifier: MIT */
#include "ctl/doctor/findings.h"

#include "base/alloc.h"
#include "base/text.h"

void findings_init(struct findings *findings, bool one_process, bool json)
{
        *findings =
                (struct findings){ output_new(OUTPUT_OBJECT, json), .one_process = one_process };
        output_begin_list(findings->output, "findings");
}

int findings_print(struct findings *findings)
{
        output_end(findings->output);
        return output_print(findings->output);
}

void findings_deinit(struct findings *findings)
{
        output_freep(&findings->output);
        free(findings->quoted);
}

PRINTF(4, 0)
static void put_text(struct findings *findings, const char *key, const char *label,
                     const char *format, va_list arguments)
{
        char *text;

        exit_unless_allocated(vasprintf(&text, format, arguments) >= 0);
        output_text(findings->output, key, label, text);
        free(text);
}

void findings_add(struct findings *findings, enum finding_level level, const char *id,
                  const char *format, ...)
{
        static const char *const levels[] = { "ok", "warning", "problem" };
        struct output *output = findings->output;
        int error = errno; /* for %m */
        va_list arguments;

        findings->has_problem |= level == FINDING_PROBLEM;
        output_begin_object(output, "");
        output_text(output, "id", NULL, id);
        output_text(output, "level", NULL, levels[level]);
        if (findings->pid != 0)
                output_count(output, "pid", NULL, findings->pid);
        else
                output_unknown(output, "pid", NULL);

        errno = error;
        va_start(arguments, format);
        put_text(findings, "message", levels[level], format, arguments);
        va_end(arguments);
        output_remark(output, " [%s]", id);

        if (level == FINDING_OK) {
                output_unknown(output, "recognized", NULL);
                output_unknown(output, "remedy", NULL);
                output_end(output);
        }
}

void findings_mend_runtime(struct findings *findings, const char *runtime, const char *format, ...)
{
        va_list arguments;

        output_text(findings->output, "recognized", NULL, runtime);
        va_start(arguments, format);
        put_text(findings, "remedy", "run", format, arguments);
        va_end(arguments);
        output_end(findings->output);
}

const char *findings_quote(struct findings *findings, const char *word)
{
        free(findings->quoted);
        findings->quoted = allocated(text_shell_word(word));
        return findings->quoted;
}
