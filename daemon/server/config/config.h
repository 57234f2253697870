/* SPDX-License-Identifier: MIT */
/* The configuration file: `name = value` lines with the names of the flags, which override it. */
#pragma once

#include "server/config/settings.h"

struct config_line {
        char *name;
        char *value;
        unsigned number;
};

/* Owns the text that its settings point to. */
struct config {
        struct settings settings;
        struct config_line *lines;
        size_t n_lines;
};

/* Logs each wrong line. `flags` is what settings_parse() made of the command line. */
int config_init(struct config *config, const struct settings *flags);
void config_deinit(struct config *config);
