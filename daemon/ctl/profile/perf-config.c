/* SPDX-License-Identifier: MIT */
#include "ctl/profile/perf-config.h"

#include <ini.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"

struct settings {
        char *directory;
        bool off;
};

/* inih would take an indented line for a continuation. */
static char *next_line(char *buffer, int size, void *file)
{
        return fscanf(file, " ") == EOF ? NULL : fgets(buffer, size, file);
}

/* Drops quotes, and a comment outside them. */
static char *unquote(const char *value)
{
        char *text = allocated(strdup(value)), *to = text, *end = text;

        for (bool quoted = false; *value && (quoted || !strchr("#;", *value)); value++) {
                if (*value == '"') {
                        quoted = !quoted;
                        continue;
                }
                value += value[0] == '\\' && value[1];
                *to++ = *value;
                if (quoted || !strchr(" \t", *value))
                        end = to;
        }
        *end = '\0';
        return text;
}

static int on_setting(void *userdata, const char *section, const char *name, const char *value)
{
        CLEANUP(freep) char *text = unquote(value);
        struct settings *settings = userdata;

        if (strcasecmp(section, "record") == 0 && strcasecmp(name, "build-id") == 0)
                settings->off = strcmp(text, "no-cache") == 0 || strcmp(text, "skip") == 0;
        if (strcasecmp(section, "buildid") == 0 && strcasecmp(name, "dir") == 0) {
                free(settings->directory);
                settings->directory = STEAL(text);
        }
        return 1;
}

/* What is wrong with a file is for perf to say. */
static void read_file(const char *path, struct settings *settings)
{
        CLEANUP(fclosep) FILE *file = fopen(path, "re");

        if (file)
                (void)ini_parse_stream(next_line, file, on_setting, settings);
}

static bool is_set(const char *variable)
{
        const char *value = getenv(variable) ?: "";

        return *value && strcmp(value, "0") != 0 && strcasecmp(value, "false") != 0 &&
               strcasecmp(value, "no") != 0 && strcasecmp(value, "off") != 0;
}

char *perf_config_buildid_cache(const char *home)
{
        const char *only = getenv("PERF_CONFIG");
        struct settings settings = { 0 };

        if (only)
                read_file(only, &settings);
        if (!only && !is_set("PERF_CONFIG_NOSYSTEM"))
                read_file("/etc/perfconfig", &settings);
        if (!only && !is_set("PERF_CONFIG_NOGLOBAL") && home)
                read_file(TEXT_PRINT(PATH_MAX, "%s/.perfconfig", home), &settings);

        CLEANUP(freep) char *directory = settings.directory;
        if (settings.off)
                return NULL;
        if (directory && *directory)
                return STEAL(directory);
        return home && *home ? allocated(text_format("%s/.debug", home)) : NULL;
}
