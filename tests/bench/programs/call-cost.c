/* SPDX-License-Identifier: MIT */
/* call-cost WRITER THREADS CODE_SIZE CALLS INTERVAL_NS: times each call, from the very first. */
#include <err.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "timing.h"
#include "writers.h"

#define THREADS_MAX 64
/* Each thread goes round this many addresses, so that its code is in the cache, as new code is. */
#define PLACES 16

static const struct writer *writer;
static size_t code_size, calls_each;
static uint64_t interval;

static void *report(void *durations)
{
        char *memory = allocate(PLACES * code_size);
        uint64_t due = ticks();

        for (size_t i = 0; i < calls_each; i++) {
                char *code = memset(memory + i % PLACES * code_size, (int)i, code_size);
                uint64_t start;

                while ((start = ticks()) < due)
                        continue;
                writer->load(FUNCTION_NAME, code, code_size);
                ((uint64_t *)durations)[i] = ticks() - start;
                due = start + interval;
        }
        return NULL;
}

int main(int argc, char **argv)
{
        pthread_t threads[THREADS_MAX];
        size_t n_threads = argc == 6 ? strtoul(argv[2], NULL, 10) : 0;

        if (n_threads == 0 || n_threads > THREADS_MAX)
                errx(2, "usage: call-cost WRITER THREADS CODE_SIZE CALLS INTERVAL_NS");
        writer = writer_find(argv[1]);
        code_size = strtoul(argv[3], NULL, 10);
        calls_each = strtoul(argv[4], NULL, 10) / n_threads;
        interval = (uint64_t)(strtod(argv[5], NULL) * ticks_per_ns());

        size_t size = n_threads * calls_each * sizeof(uint64_t);
        uint64_t *durations = memset(allocate(size), 0, size);

        writer->open();
        for (size_t i = 0; i < n_threads; i++)
                if (pthread_create(&threads[i], NULL, report, durations + i * calls_each) != 0)
                        errx(1, "cannot start a thread");
        for (size_t i = 0; i < n_threads; i++)
                pthread_join(threads[i], NULL);
        writer->flush();

        print_distribution(durations, n_threads * calls_each);
        return 0;
}
