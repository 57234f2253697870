/* SPDX-License-Identifier: MIT */
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "server/server.h"

#define EXIT_USAGE 2

static void prepare_process(void)
{
        struct rlimit files;

        /* Each client takes five descriptors. */
        if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
                files.rlim_cur = files.rlim_max;
                setrlimit(RLIMIT_NOFILE, &files);
        }
        signal(SIGPIPE, SIG_IGN);
        signal(SIGXFSZ, SIG_IGN);
        umask(022);
}

int main(int argc, char **argv)
{
        CLEANUP(server_freep) struct server *server = NULL;
        struct settings settings;

        int r = settings_parse(&settings, argc, argv);
        if (r <= 0)
                return r < 0 ? EXIT_USAGE : EXIT_SUCCESS;

        log_set_level(settings.quiet ? LOG_WARNING : LOG_INFO);
        prepare_process();
        if (server_new(&settings, &server) < 0 || server_run(server) < 0)
                return EXIT_FAILURE;
        return EXIT_SUCCESS;
}
