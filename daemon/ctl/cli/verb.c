/* SPDX-License-Identifier: MIT */
#include "ctl/cli/verb.h"

#include <assert.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "store/clock.h"

#define OPTIONS_MAX 48
#define FIRST_ROW 0x100 /* getopt_long() gives a letter, or this plus a long option's row */

/* A verb's options and the common ones, also in the forms that getopt_long() takes. */
struct parser {
        struct verb_option rows[OPTIONS_MAX];
        size_t n_rows;
        struct option names[OPTIONS_MAX + 1];
        char letters[256];
        bool json, help;
};

static const struct verb *running;

int verb_usage_error(const char *format, ...)
{
        char mistake[1024];
        va_list arguments;

        va_start(arguments, format);
        vsnprintf(mistake, sizeof(mistake), format, arguments);
        va_end(arguments);

        log_error("%s; see 'jitdumpctl %s%s--help'", mistake, running ? running->name : "",
                  running ? " " : "");
        return EXIT_USAGE;
}

int verb_bad_value(const struct verb_option *option, const char *text, const char *expected)
{
        return verb_usage_error("--%s takes %s, not '%s'", option->name, expected, text);
}

int verb_parse_count(const struct verb_option *option, const char *text)
{
        if (text_parse_count(text, option->to) < 0)
                return verb_usage_error("'%s' is not a whole number", text);
        return 0;
}

int verb_parse_clock(const struct verb_option *option, const char *text)
{
        enum clock_kind *clock = option->to;

        for (*clock = CLOCK_KIND_MONOTONIC; *clock <= CLOCK_KIND_COUNTER; ++*clock)
                if (strcmp(text, clock_kind_name(*clock)) == 0)
                        return 0;
        return verb_bad_value(option, text, "tsc or monotonic");
}

static void parser_add(struct parser *parser, struct verb_option option)
{
        int has_value = no_argument;
        size_t row = parser->n_rows++, length = strlen(parser->letters);

        if (option.value)
                has_value = option.value[0] == '[' ? optional_argument : required_argument;

        assert(row < OPTIONS_MAX);
        parser->rows[row] = option;
        parser->names[row] = (struct option){ option.name, has_value, NULL, FIRST_ROW + (int)row };
        if (option.letter)
                snprintf(parser->letters + length, sizeof(parser->letters) - length, "%c%.*s",
                         option.letter, has_value, "::");
}

static void parser_init(struct parser *parser, const struct verb *verb)
{
        const char *order = verb->passed_letters ? "-" : verb->options_first ? "+" : "";

        *parser = (struct parser){ 0 };
        snprintf(parser->letters, sizeof(parser->letters), "%s:%s", order,
                 verb->passed_letters ?: "");
        for (const struct verb_option *option = verb->options; option && option->name; option++)
                parser_add(parser, *option);
        if (verb->json)
                parser_add(parser, (struct verb_option){ "json", .help = "print JSON",
                                                         .flag = &parser->json });
        parser_add(parser, (struct verb_option){ "help", 'h', .flag = &parser->help });
}

static const struct verb_option *parser_find(const struct parser *parser, int code)
{
        for (size_t i = 0; i < parser->n_rows; i++)
                if (code == FIRST_ROW + (int)i || code == parser->rows[i].letter)
                        return &parser->rows[i];
        return NULL;
}

static int print_help(const struct verb *verb, const struct parser *parser)
{
        char forms[OPTIONS_MAX][64];
        int width = 0;

        for (size_t i = 0; i < parser->n_rows; i++) {
                const struct verb_option *option = &parser->rows[i];
                char letter[] = { '-', option->letter, ',', ' ', '\0' };
                int length =
                        snprintf(forms[i], sizeof(forms[i]), "%s--%s %s",
                                 option->letter ? letter : "", option->name, option->value ?: "");

                if (option->help && length > width)
                        width = length;
        }

        printf("Usage: jitdumpctl %s %s\n\n%s.\n\n%s\nOptions:\n", verb->name, verb->arguments,
               verb->summary, verb->description);
        for (size_t i = 0; i < parser->n_rows; i++)
                if (parser->rows[i].help)
                        printf("  %-*s  %s\n", width, forms[i], parser->rows[i].help);
        printf("\nExamples:\n%s", verb->examples);
        return EXIT_SUCCESS;
}

static int apply(const struct verb_option *option, const char *text)
{
        if (option->flag)
                *option->flag = true;
        if (option->text)
                *option->text = text;
        return option->parse ? option->parse(option, text) : 0;
}

static int refuse(int code, const char *word)
{
        if (code == ':')
                return verb_usage_error("%s needs a value", word);
        if (optopt != 0 && optopt < FIRST_ROW)
                return verb_usage_error("unknown option -%c", optopt);
        return verb_usage_error("unknown option %s", word);
}

/* Leaves the operands from argv[1] on, with NULL after them. Returns as `run` does. */
static int parse(struct parser *parser, bool passes_on, int argc, char **argv, int *ret_n_operands)
{
        int end = 1, kept = 1, next = 1;

        while (end < argc && !(passes_on && strcmp(argv[end], "--") == 0))
                end++;

        for (int code;
             (code = getopt_long(end, argv, parser->letters, parser->names, NULL)) >= 0;) {
                const struct verb_option *option = parser_find(parser, code);

                if (code == ':' || (!option && !passes_on))
                        return refuse(code, argv[optind - 1]);

                int r = option ? apply(option, optarg) : 0;
                if (r != 0 || parser->help)
                        return r;

                for (; passes_on && next < optind; next++)
                        if (!option || option->passed_on)
                                argv[kept++] = argv[next];
        }

        memmove(argv + kept, argv + optind, (size_t)(argc - optind + 1) * sizeof(*argv));
        *ret_n_operands = kept - 1 + argc - optind;
        return 0;
}

int verb_main(const struct verb *verb, int argc, char **argv)
{
        struct parser parser;
        char **operands = argv + 1;
        int n_operands = 0;

        running = verb;
        parser_init(&parser, verb);
        int r = parse(&parser, verb->passed_letters != NULL, argc, argv, &n_operands);
        if (r != 0)
                return r < 0 ? EXIT_FAILURE : r;
        if (parser.help)
                return print_help(verb, &parser);
        if (n_operands < verb->min_operands)
                return verb_usage_error("%s takes %s", verb->name, verb->arguments);
        if (n_operands > verb->max_operands)
                return verb_usage_error("unexpected argument '%s'", operands[verb->max_operands]);

        r = verb->run(operands, parser.json);
        return r < 0 ? EXIT_FAILURE : r;
}

int verb_finish(int status)
{
        if (fflush(stdout) == 0 && !ferror(stdout))
                return status;
        log_error("cannot write the output: %m");
        return EXIT_FAILURE;
}
