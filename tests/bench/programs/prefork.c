/* SPDX-License-Identifier: MIT */
/*
 * prefork WRITER FUNCTIONS CHILDREN: a server with much code, whose children each add a function
 * and exit. Times fork() in the parent.
 */
#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "timing.h"
#include "writers.h"

#define FUNCTION_SIZE 128

/* For the daemon to finish with the last one. */
#define PAUSE_US 3000

int main(int argc, char **argv)
{
        if (argc != 4)
                errx(2, "usage: prefork WRITER FUNCTIONS CHILDREN");

        const struct writer *writer = writer_find(argv[1]);
        size_t n_functions = strtoul(argv[2], NULL, 10), count = strtoul(argv[3], NULL, 10);
        uint64_t *durations = allocate(count * sizeof(*durations));
        size_t size = (n_functions + 1) * FUNCTION_SIZE;
        char *code = mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC,
                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

        if (code == MAP_FAILED)
                err(1, "mmap");
        writer->open();
        memset(code, 0xc3, size);
        for (size_t i = 1; i <= n_functions; i++)
                writer->load(FUNCTION_NAME, code + i * FUNCTION_SIZE, FUNCTION_SIZE);
        writer->flush();

        for (size_t i = 0; i < count; i++) {
                uint64_t start = ticks();
                int status;

                if (fork() == 0) {
                        writer->load(FUNCTION_NAME, code, FUNCTION_SIZE);
                        _exit(0);
                }
                durations[i] = ticks() - start;
                if (wait(&status) < 0 || status != 0)
                        errx(1, "a child failed");
                usleep(PAUSE_US);
        }
        print_distribution(durations, count);
        return 0;
}
