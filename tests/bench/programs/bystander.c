/* SPDX-License-Identifier: MIT */
/* What a process that has nothing to do with JIT code pays, in nanoseconds: the best of some loops.
 */
#include <err.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "timing.h"

#define LOOPS 7
#define PAGE 4096UL
#define PAGES 256

static char *pages;

static void call_system(void)
{
        getppid();
}

static void fault_pages(void)
{
        for (size_t i = 0; i < PAGES; i++)
                pages[i * PAGE] = 1;
        madvise(pages, PAGES * PAGE, MADV_DONTNEED);
}

static void map_and_unmap(void)
{
        munmap(mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), PAGE);
}

static void fork_and_exec(void)
{
        int status;

        if (fork() == 0)
                _exit(execl("/bin/true", "true", (char *)NULL));
        if (wait(&status) < 0 || status != 0)
                errx(1, "cannot run true");
}

static double best_time(void (*work)(void), int count)
{
        double best = 1e9;

        for (int loop = 0; loop < LOOPS; loop++) {
                double began = seconds_now();

                for (int i = 0; i < count; i++)
                        work();

                double time = (seconds_now() - began) / count;
                best = time < best ? time : best;
        }
        return best * 1e9;
}

int main(void)
{
        pages = mmap(NULL, PAGES * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
                     0);
        if (pages == MAP_FAILED)
                err(1, "mmap");

        printf("{\"getppid\": %.1f, ", best_time(call_system, 10000));
        printf("\"page fault\": %.1f, ", best_time(fault_pages, 8) / PAGES);
        printf("\"mmap + munmap\": %.1f, ", best_time(map_and_unmap, 1000));
        printf("\"fork + exec\": %.1f}\n", best_time(fork_and_exec, 8));
        return 0;
}
