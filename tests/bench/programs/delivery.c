/* SPDX-License-Identifier: MIT */
/*
 * delivery rate CALLS           unpaced, in MB/s
 * delivery plain CALLS          the same bytes, in large writes
 * delivery delay CALLS GAP_US   from each call until the file has it
 */
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "timing.h"
#include "writers.h"

#define CODE_SIZE 512
#define HEADER_SIZE 40
#define RECORD_SIZE (56 + sizeof(FUNCTION_NAME) + CODE_SIZE)
#define PLACES 1024
#define WRITE_SIZE (1U << 20)
#define LOOK_INTERVAL_US 200
/* Not zero, which a virtual disk may leave unwritten. */
#define FILLING 0x90

static char code[PLACES][CODE_SIZE];
static size_t calls;

/* Each differs from the last in its place, as a repeat would not be stored. */
static void load(const struct writer *writer, size_t i)
{
        writer->load(FUNCTION_NAME, memcpy(code[i % PLACES], &i, sizeof(i)), CODE_SIZE);
}

static void print_rate(double began)
{
        double megabytes = (double)(calls * RECORD_SIZE) / 1e6, cached = seconds_now();

        if (syncfs(open(".", O_RDONLY | O_CLOEXEC)) < 0)
                err(1, "syncfs");
        printf("{\"to the page cache\": %.1f, \"to the disk\": %.1f}\n",
               megabytes / (cached - began), megabytes / (seconds_now() - began));
}

static void measure_rate(const struct writer *writer)
{
        double began = seconds_now();

        for (size_t i = 0; i < calls; i++)
                load(writer, i);
        writer->flush();
        print_rate(began);
}

static void measure_plain(void)
{
        const char *data = memset(allocate(WRITE_SIZE), FILLING, WRITE_SIZE);
        int fd = open("jit-0.dump", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
        double began = seconds_now();

        for (size_t done = 0; done < calls * RECORD_SIZE; done += WRITE_SIZE)
                if (write(fd, data, WRITE_SIZE) != WRITE_SIZE)
                        err(1, "write");
        print_rate(began);
}

static int open_own_dump(void)
{
        FILE *maps = fopen("/proc/self/maps", "re");
        char line[4096];

        while (maps && fgets(line, sizeof(line), maps))
                if (strstr(line, ".dump\n"))
                        return open(strtok(strchr(line, '/'), "\n"), O_RDONLY | O_CLOEXEC);
        errx(1, "no dump is mapped");
}

/* Turns each call's time into its delay. */
static void *watch_file(void *times)
{
        int fd = open_own_dump();
        struct stat status;

        for (size_t seen = 0; seen < calls; usleep(LOOK_INTERVAL_US)) {
                if (fstat(fd, &status) < 0)
                        err(1, "fstat");
                for (uint64_t now = ticks();
                     seen < ((size_t)status.st_size - HEADER_SIZE) / RECORD_SIZE; seen++)
                        ((uint64_t *)times)[seen] = now - ((uint64_t *)times)[seen];
        }
        return NULL;
}

static void measure_delay(const struct writer *writer, double gap_us)
{
        uint64_t *times = allocate(calls * sizeof(*times));
        uint64_t gap = (uint64_t)(gap_us * 1000 * ticks_per_ns());
        pthread_t watcher;

        if (pthread_create(&watcher, NULL, watch_file, times) != 0)
                errx(1, "cannot start a thread");
        for (size_t i = 0; i < calls; i++) {
                uint64_t start = times[i] = ticks();

                load(writer, i);
                if (gap_us > LOOK_INTERVAL_US)
                        usleep((useconds_t)gap_us);
                while (ticks() - start < gap)
                        continue;
        }
        pthread_join(watcher, NULL);
        print_distribution(times, calls);
}

int main(int argc, char **argv)
{
        const struct writer *writer = writer_find("jitdump");

        if (argc < 3)
                errx(2, "usage: delivery rate|plain|delay CALLS [GAP_US]");
        calls = strtoul(argv[2], NULL, 10);
        memset(code, FILLING, sizeof(code));

        if (strcmp(argv[1], "plain") == 0) {
                measure_plain();
                return 0;
        }
        writer->open();
        if (argc > 3)
                measure_delay(writer, strtod(argv[3], NULL));
        else
                measure_rate(writer);
        return 0;
}
