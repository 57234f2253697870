/* SPDX-License-Identifier: MIT */
/*
 * population CLIENTS SLOTS LOADS STRIDE REGIONS: each client loads so many functions into so many
 * slots, a stride apart, and maps so many regions. Prints a line when all is stored, and stays
 * until its input ends.
 */
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "writers.h"

#define SLOT_SIZE 32
#define PAGE 4096UL

static char *reserve(size_t size, int protection)
{
        char *memory = mmap(NULL, size + PAGE, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

        if (memory == MAP_FAILED)
                err(1, "mmap");
        return memory;
}

static void be_client(size_t n_slots, size_t n_loads, size_t stride, size_t n_regions)
{
        const struct writer *writer = writer_find("jitdump");

        writer->open();

        const char *slots = reserve(n_slots * SLOT_SIZE, PROT_READ | PROT_EXEC);
        for (size_t i = 0; i < n_loads; i++)
                writer->load(FUNCTION_NAME, slots + i * stride % n_slots * SLOT_SIZE, SLOT_SIZE);

        char *regions = reserve(2 * n_regions * PAGE, PROT_NONE);
        for (size_t i = 0; i < n_regions; i++)
                if (mprotect(regions + 2 * i * PAGE, PAGE, PROT_READ | PROT_EXEC) < 0)
                        err(1, "mprotect");
        writer->flush();
}

/* Each has a pipe of its own, so that its death ends the wait. */
static void start_client(char **argv)
{
        int ready[2];
        char byte = 0;

        if (pipe(ready) < 0)
                err(1, "pipe");
        if (fork() == 0) {
                prctl(PR_SET_PDEATHSIG, SIGKILL);
                be_client(strtoul(argv[2], NULL, 10), strtoul(argv[3], NULL, 10),
                          strtoul(argv[4], NULL, 10), strtoul(argv[5], NULL, 10));
                _exit(write(ready[1], &byte, 1) != 1 || read(STDIN_FILENO, &byte, 1) != 0);
        }
        close(ready[1]);
        if (read(ready[0], &byte, 1) != 1)
                errx(1, "a client failed");
        close(ready[0]);
}

int main(int argc, char **argv)
{
        int status;

        if (argc != 6)
                errx(2, "usage: population CLIENTS SLOTS LOADS STRIDE REGIONS");

        for (size_t left = strtoul(argv[1], NULL, 10); left > 0; left--)
                start_client(argv);
        puts("ready");
        fflush(stdout);
        while (wait(&status) > 0)
                if (status != 0)
                        errx(1, "a client failed");
        return 0;
}
