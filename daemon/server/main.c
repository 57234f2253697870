/* SPDX-License-Identifier: MIT */
#include <malloc.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/macro.h"
#include "server/clock/probe.h"
#include "server/config/config.h"
#include "server/journald.h"
#include "server/server.h"

/* More than the buffers of a turn, which are better reused. */
#define FREE_MEMORY_KEPT ((int)MIB)

static void prepare_process(void)
{
        struct rlimit files;

        /* Each client takes five descriptors. */
        if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
                files.rlim_cur = files.rlim_max;
                setrlimit(RLIMIT_NOFILE, &files);
        }

        /* Left to itself, glibc keeps the memory of the largest roll, in each thread's arena. */
        mallopt(M_ARENA_MAX, 1);
        mallopt(M_MMAP_THRESHOLD, FREE_MEMORY_KEPT);
        mallopt(M_TRIM_THRESHOLD, FREE_MEMORY_KEPT);

        signal(SIGPIPE, SIG_IGN);
        signal(SIGXFSZ, SIG_IGN);
        umask(022);
}

int main(int argc, char **argv)
{
        CLEANUP(config_deinit) struct config config = { 0 };
        CLEANUP(server_freep) struct server *server = NULL;
        struct settings flags;

        journald_take_log();
        int r = settings_parse(&flags, argc, argv);
        if (r <= 0)
                return r < 0 ? EXIT_USAGE : EXIT_SUCCESS;

        if (config_init(&config, &flags) < 0)
                return EXIT_FAILURE;

        log_set_level(config.settings.quiet ? LOG_WARNING : LOG_INFO);
        prepare_process();
        if (flags.probe_clock)
                return probe_save(config.settings.control) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
        if (server_new(&config.settings, &server) < 0 || server_run(server) < 0)
                return EXIT_FAILURE;
        return EXIT_SUCCESS;
}
