/* SPDX-License-Identifier: MIT */
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/paths.h"
#include "ctl/cli/verb.h"

#define VERB(name)                                                                                 \
        ({                                                                                         \
                extern const struct verb verb_##name;                                              \
                &verb_##name;                                                                      \
        })

static int help(const struct verb *const *verbs, size_t n_verbs)
{
        puts("Usage: jitdumpctl VERB [ARGUMENT...]\n\n"
             "Capture the code that JIT compilers make, so that profilers can name it.\n\n"
             "Verbs:");
        for (size_t i = 0; i < n_verbs; i++)
                printf("  %-10s%s\n", verbs[i]->name, verbs[i]->summary);
        puts("\nOptions:\n"
             "  --help     show this; after a verb, show its options and examples\n"
             "  --version  show the version\n\n"
             "Environment:\n"
             "  JITDUMP_CONTROL    the daemon's control socket (" PATHS_DEFAULT_CONTROL ")\n"
             "  JITDUMP_STATE_DIR  where captures are (" PATHS_DEFAULT_STATE_DIR ")\n\n"
             "Examples:\n"
             "  jitdumpctl record -g -- java -jar app.jar && jitdumpctl report\n"
             "  jitdumpctl list");
        return EXIT_SUCCESS;
}

static int dispatch(int argc, char **argv)
{
        const struct verb *const verbs[] = {
                VERB(run),     VERB(record), VERB(report), VERB(attach), VERB(inject),
                VERB(archive), VERB(list),   VERB(info),   VERB(lookup), VERB(disasm),
                VERB(methods), VERB(diff),   VERB(export), VERB(import), VERB(verify),
                VERB(clock),   VERB(status), VERB(doctor), VERB(vacuum), VERB(remove),
                VERB(metrics),
        };

        if (argc == 0)
                return verb_usage_error("no verb given");
        if (strcmp(argv[0], "--help") == 0 || strcmp(argv[0], "-h") == 0)
                return help(verbs, N_ELEMENTS(verbs));
        if (strcmp(argv[0], "--version") == 0) {
                puts("jitdumpctl " PROJECT_VERSION);
                return EXIT_SUCCESS;
        }

        for (size_t i = 0; i < N_ELEMENTS(verbs); i++)
                if (strcmp(argv[0], verbs[i]->name) == 0)
                        return verb_main(verbs[i], argc, argv);
        if (argv[0][0] == '-')
                return verb_usage_error("expected a verb before %s", argv[0]);
        return verb_usage_error("unknown verb '%s'", argv[0]);
}

int main(int argc, char **argv)
{
        /* All that is printed is UTF-8, and tables need its widths. */
        setlocale(LC_CTYPE, "C.UTF-8");

        /* See front.c. */
        paths_stand_in_for(argv[0]);
        return verb_finish(dispatch(argc - 1, argv + 1));
}
