/* SPDX-License-Identifier: MIT */
/*
 * bin/jitdumpctl. Loading the libraries of all the verbs takes ten times as long as starting a
 * small program, and `run` needs none of them. So this has that verb alone, and for any other it
 * becomes libexec/jitdump/jitdumpctl, which main.c makes.
 */
#include <string.h>

#include "base/cleanup.h"
#include "base/log.h"
#include "base/paths.h"
#include "ctl/cli/verb.h"

extern const struct verb verb_run;

int main(int argc, char **argv)
{
        if (argc > 1 && strcmp(argv[1], verb_run.name) == 0)
                return verb_finish(verb_main(&verb_run, argc - 1, argv + 1));

        CLEANUP(freep) char *whole = paths_internal_program("jitdumpctl");
        if (whole && argc > 0) {
                /* By this it finds jitdumpd and the adapters, just as we would. */
                argv[0] = (char *)paths_self();
                execv(whole, argv);
        }
        log_error("cannot run %s: %m; install it along with this program",
                  whole ?: "libexec/jitdump/jitdumpctl");
        return EXIT_FAILURE;
}
