/* SPDX-License-Identifier: MIT */
#include "server/config/config.h"

#include <ini.h>
#include <limits.h>
#include <string.h>

#include "base/buffer.h"
#include "base/cleanup.h"
#include "base/log.h"
#include "base/text.h"

#define BLANKS " \t"

struct reading {
        struct config *config;
        const char *path;
        FILE *file;
        unsigned number;
        bool failed;
        bool awaits_setting; /* the line given to inih last is no comment, and has not come back */
};

static void complain(struct reading *reading, const char *cause)
{
        log_error("%s:%u: %s", reading->path, reading->number, cause);
        reading->failed = true;
}

static void cut_comment(char *line)
{
        char *at = strpbrk(line, "#;");

        while (at && at != line && !strchr(BLANKS, at[-1]))
                at = strpbrk(at + 1, "#;");
        if (at)
                *at = '\0';
}

/* inih takes an indented line for a continuation, and splits a long one. It gets neither. */
static char *next_line(char *buffer, int size, void *userdata)
{
        struct reading *reading = userdata;
        CLEANUP(freep) char *line = NULL;
        size_t capacity = 0;

        if (reading->awaits_setting)
                complain(reading, "expected `name = value`");
        reading->awaits_setting = false;

        ssize_t length = getline(&line, &capacity, reading->file);
        if (length < 0)
                return NULL;
        reading->number++;

        size_t end = strcspn(line, "\r\n");
        if (end + strspn(line + end, "\r\n") != (size_t)length) {
                complain(reading, "a NUL or a lone carriage return; save the file as UTF-8 text");
                return NULL;
        }
        line[end] = '\0';

        char *text = line + (strncmp(line, "\xef\xbb\xbf", 3) == 0 ? 3 : 0);
        text += strspn(text, BLANKS);
        cut_comment(text);
        if (snprintf(buffer, (size_t)size - 1, "%s", text) >= size - 1) {
                complain(reading, TEXT_PRINT(64, "a line of more than %d bytes", size - 2));
                buffer[0] = '\0';
        }
        reading->awaits_setting = buffer[0] != '\0';
        return buffer;
}

static char *unquote(const char *value)
{
        size_t length = strlen(value);

        if (length >= 2 && strchr("\"'", value[0]) && value[length - 1] == value[0])
                return strndup(value + 1, length - 2);
        return strdup(value);
}

static int on_setting(void *userdata, const char *section, const char *name, const char *value)
{
        struct reading *reading = userdata;
        struct config *config = reading->config;

        reading->awaits_setting = false;
        for (size_t i = 0; i < config->n_lines; i++) {
                if (strcmp(config->lines[i].name, name) == 0) {
                        complain(reading, TEXT_PRINT(256, "%s is already set on line %u", name,
                                                     config->lines[i].number));
                        return 1;
                }
        }

        CLEANUP(freep) char *own_name = strdup(name);
        CLEANUP(freep) char *own_value = unquote(value ?: "");
        if (!own_name || !own_value ||
            array_grow(&config->lines, config->n_lines, sizeof(*config->lines)) < 0) {
                complain(reading, "out of memory");
                return 1;
        }

        if (settings_set(&config->settings,
                         TEXT_PRINT(PATH_MAX, "%s:%u: ", reading->path, reading->number), name,
                         own_value) < 0)
                reading->failed = true;
        else
                config->lines[config->n_lines++] =
                        (struct config_line){ STEAL(own_name), STEAL(own_value), reading->number };
        return 1;
}

int config_init(struct config *config, const struct settings *flags)
{
        *config = (struct config){ .settings = *flags };
        if (!flags->config)
                return 0;

        CLEANUP(fclosep) FILE *file = fopen(flags->config, "re");
        struct reading reading = { .config = config, .path = flags->config, .file = file };

        settings_init(&config->settings);
        if (file)
                ini_parse_stream(next_line, &reading, on_setting, &reading);
        if (!file || ferror(file))
                return log_errno(negative_errno(), "cannot read %s: %m", flags->config);
        if (reading.failed)
                return -EINVAL;
        return settings_apply_flags(&config->settings, flags->argc, flags->argv) < 0 ? -EINVAL : 0;
}

void config_deinit(struct config *config)
{
        for (size_t i = 0; i < config->n_lines; i++) {
                free(config->lines[i].name);
                free(config->lines[i].value);
        }
        free(config->lines);
}
