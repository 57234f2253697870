/* SPDX-License-Identifier: MIT */
#include "ctl/doctor/findings.h"

#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "ctl/cli/output.h"

struct finding {
        const char *id;
        enum finding_level level;
        uint32_t pid;
        const char *runtime; /* or NULL */
        char *message;
        char *remedy; /* NULL if all is well */
};

void findings_deinit(struct findings *findings)
{
        for (size_t i = 0; i < findings->n_items; i++) {
                free(findings->items[i].message);
                free(findings->items[i].remedy);
        }
        free(findings->items);
        *findings = (struct findings){ 0 };
}

PRINTF(3, 0)
static void append(struct findings *findings, char **text, const char *format, va_list arguments)
{
        char *more, *joined = NULL;

        if (vasprintf(&more, format, arguments) >= 0) {
                joined = text_format("%s%s", *text ?: "", more);
                free(more);
        }
        free(*text);
        *text = joined;
        findings->failed |= !joined;
}

void findings_add(struct findings *findings, enum finding_level level, const char *id,
                  const char *format, ...)
{
        struct finding finding = { .id = id, .level = level, .pid = findings->pid };
        va_list arguments;

        findings->has_problem |= level == FINDING_PROBLEM;
        if (ARRAY_APPEND(findings->items, findings->n_items, finding) < 0) {
                findings->failed = true;
                return;
        }
        va_start(arguments, format);
        append(findings, &findings->items[findings->n_items - 1].message, format, arguments);
        va_end(arguments);
}

void findings_explain(struct findings *findings, const char *format, ...)
{
        va_list arguments;

        if (findings->failed)
                return;
        va_start(arguments, format);
        append(findings, &findings->items[findings->n_items - 1].message, format, arguments);
        va_end(arguments);
}

void findings_set_runtime(struct findings *findings, const char *name)
{
        if (!findings->failed)
                findings->items[findings->n_items - 1].runtime = name;
}

void findings_mend(struct findings *findings, const char *format, ...)
{
        va_list arguments;

        if (findings->failed)
                return;
        va_start(arguments, format);
        append(findings, &findings->items[findings->n_items - 1].remedy, format, arguments);
        va_end(arguments);
}

void findings_mend_word(struct findings *findings, const char *word)
{
        CLEANUP(buffer_deinit) struct buffer quoted = { 0 };

        text_append_shell_word(&quoted, word);
        findings->failed |= quoted.failed;
        findings_mend(findings, "%.*s", (int)quoted.size, quoted.data);
}

void findings_mend_setting(struct findings *findings, const char *key, const char *value)
{
        findings_mend(findings,
                      "sudo sed -i -e '$a %s = %s' -e '/^ *%s *=/d' /etc/jitdumpd.conf && "
                      "sudo systemctl restart jitdumpd",
                      key, value, key);
}

static void output_finding(const struct finding *finding, struct output *output)
{
        static const char *const levels[] = {
                [FINDING_OK] = "ok",
                [FINDING_WARNING] = "warning",
                [FINDING_PROBLEM] = "problem",
        };
        const char *level = levels[finding->level];

        output_begin_object(output, "");
        output_text(output, "id", NULL, finding->id);
        output_text(output, "level", NULL, level);
        if (finding->pid != 0)
                output_count(output, "pid", NULL, finding->pid);
        else
                output_unknown(output, "pid", NULL);
        output_text(output, "recognized", NULL, finding->runtime);
        output_text(output, "message", level, finding->message);
        output_remark(output, " [%s]", finding->id);
        output_text(output, "remedy", finding->remedy ? "run" : NULL, finding->remedy);
        output_end(output);
}

int findings_print(const struct findings *findings, bool json)
{
        CLEANUP(output_freep) struct output *output = output_new(OUTPUT_OBJECT, json);

        if (findings->failed)
                return log_errno(-ENOMEM, "cannot keep the findings: %m");

        output_begin_list(output, "findings");
        for (size_t i = 0; i < findings->n_items; i++)
                output_finding(&findings->items[i], output);
        output_end(output);
        return output_print(output);
}
