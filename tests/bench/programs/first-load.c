/* SPDX-License-Identifier: MIT */
/* first-load WRITER PROCESSES: times the opening and the first load, in one new process after
 * another. */
#include <err.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "timing.h"
#include "writers.h"

/* For the daemon to finish with the last one. */
#define PAUSE_US 5000

int main(int argc, char **argv)
{
        static const char code[512];

        if (argc != 3)
                errx(2, "usage: first-load WRITER PROCESSES");

        const struct writer *writer = writer_find(argv[1]);
        size_t count = strtoul(argv[2], NULL, 10);
        uint64_t *durations = allocate(count * sizeof(*durations));

        for (size_t i = 0; i < count; i++) {
                int status;

                if (fork() == 0) {
                        uint64_t start = ticks();

                        writer->open();
                        writer->load(FUNCTION_NAME, code, sizeof(code));
                        durations[i] = ticks() - start;
                        _exit(0);
                }
                if (wait(&status) < 0 || status != 0)
                        errx(1, "a child failed");
                usleep(PAUSE_US);
        }
        print_distribution(durations, count);
        return 0;
}
