/* SPDX-License-Identifier: MIT */
#include "ctl/cli/verb.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"

static int verb_help(const struct verb *verb)
{
        printf("Usage: jitdumpctl %s %s\n\n%s.\n\n%s", verb->name, verb->arguments, verb->summary,
               verb->details);
        return EXIT_SUCCESS;
}

int verb_usage_error(const struct verb *verb, const char *format, ...)
{
        char mistake[1024];
        va_list arguments;

        va_start(arguments, format);
        vsnprintf(mistake, sizeof(mistake), format, arguments);
        va_end(arguments);

        log_error("%s; see 'jitdumpctl %s%s--help'", mistake, verb ? verb->name : "",
                  verb ? " " : "");
        return EXIT_USAGE;
}

int verb_other_option(const struct verb *verb, int option, char **argv)
{
        const char *word = argv[optind - 1];

        if (option == 'h')
                return verb_help(verb);
        if (option == ':')
                return verb_usage_error(verb, "%s needs a value", word);
        if (optopt != 0 && strncmp(word, "--", 2) != 0)
                return verb_usage_error(verb, "unknown option -%c", optopt);
        return verb_usage_error(verb, "unknown option %s", word);
}

bool verb_parse_report(const struct verb *verb, int argc, char **argv, int n_operands,
                       bool *ret_json, int *ret_status)
{
        static const struct option options[] = {
                { "json", no_argument, NULL, 'j' },
                { "help", no_argument, NULL, 'h' },
                { 0 },
        };

        *ret_json = false;
        for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) >= 0;) {
                if (option != 'j') {
                        *ret_status = verb_other_option(verb, option, argv);
                        return false;
                }
                *ret_json = true;
        }

        if (argc - optind == n_operands)
                return true;
        if (argc - optind < n_operands)
                *ret_status = verb_usage_error(verb, "%s takes %s", verb->name, verb->arguments);
        else
                *ret_status = verb_usage_error(verb, "unexpected argument '%s'",
                                               argv[optind + n_operands]);
        return false;
}
