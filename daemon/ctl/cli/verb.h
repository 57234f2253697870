/* SPDX-License-Identifier: MIT */
/*
 * A verb is one file, which defines a `struct verb`, and one row of the table in main.c. Its
 * options are parsed from its table, --help prints that table, and completion reads --help.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "base/macro.h"

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): in the order of a line of --help */
struct verb_option {
        const char *name;
        char letter;       /* or 0 */
        const char *value; /* such as FILE, a|b or [OPTIONAL]; NULL if it takes none */
        const char *help;  /* NULL to leave it out of --help */

        /* Whichever are set take effect. */
        bool *flag;
        const char **text;
        /* Stores the value through `to` and returns 0, or fails as a verb does. */
        int (*parse)(const struct verb_option *option, const char *text);
        void *to;

        bool passed_on; /* see `passed_letters` */
};

#define VERB_ANY_OPERANDS INT_MAX

struct verb {
        const char *name;
        const char *arguments;
        const char *summary;
        const char *description;
        const char *examples;

        const struct verb_option *options; /* ends with an empty row; may be NULL */
        bool json;                         /* it takes --json too */
        int min_operands, max_operands;
        bool options_first; /* the first operand ends them, since it begins a command */

        /*
         * For a verb that passes words on to a program: that program's short options, as getopt()
         * takes them. The operands are then all words, "--" too, but the verb's very own options.
         */
        const char *passed_letters;

        /* Logs its failures. Returns an exit status, or a negative errno value for status 1. */
        int (*run)(char **operands, bool json);
};

/* argv[0] is the verb's name. Reorders `argv`, and returns the exit status. */
int verb_main(const struct verb *verb, int argc, char **argv);

/* Returns that exit status, unless the standard output could not be written. */
int verb_finish(int status);

/* These log the mistake, point to the running verb's --help, and return EXIT_USAGE. */
int verb_usage_error(const char *format, ...) PRINTF(1, 2);
int verb_bad_value(const struct verb_option *option, const char *text, const char *expected);

/* For `parse`: a uint64_t, and an enum clock_kind that a jitdump can have. */
int verb_parse_count(const struct verb_option *option, const char *text);
int verb_parse_clock(const struct verb_option *option, const char *text);
