/* SPDX-License-Identifier: MIT */
/* A verb is one file, which defines a `struct verb`, and one row of the table in main.c. */
#pragma once

#include <getopt.h>
#include <stdbool.h>

#include "base/macro.h"

struct verb {
        const char *name;
        const char *arguments;
        const char *summary;
        const char *details; /* options and examples */

        /* argv[0] is the verb. Logs its failures, and returns the exit status. */
        int (*run)(int argc, char **argv);
};

extern const struct verb verb_status, verb_list, verb_info, verb_lookup, verb_disasm, verb_methods,
        verb_run, verb_record, verb_attach, verb_inject, verb_vacuum, verb_doctor, verb_metrics,
        verb_export, verb_archive, verb_import, verb_verify, verb_clock, verb_diff;

/* Returns an exit status. `verb` is NULL for a mistake made before any verb. */
int verb_usage_error(const struct verb *verb, const char *format, ...) PRINTF(2, 3);

/* Answers what getopt_long() returned for --help ('h') or for a mistake. Its string needs ':'. */
int verb_other_option(const struct verb *verb, int option, char **argv);

/*
 * The whole command line of a verb that takes --json and `n_operands` operands, which then start at
 * argv[optind]. Returns false, with an exit status, if the verb has no more to do.
 */
bool verb_parse_report(const struct verb *verb, int argc, char **argv, int n_operands,
                       bool *ret_json, int *ret_status);

#define VERB_HELP_JSON "  --json    print JSON\n"

static inline int verb_exit_status(int r)
{
        return r < 0 ? 1 : 0;
}
