/* SPDX-License-Identifier: MIT */
/*
 * bystander LOOPS
 * What a process that has nothing to do with JIT code pays, in nanoseconds: the best of its loops.
 * The kinds of work take turns, so that a busy spell of the machine spoils no kind's every loop.
 */
#include <err.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "timing.h"

#define PAGE 4096UL
#define PAGES 256

static char *pages;

/* Shows whether the clock counts instructions. */
static void run_million_instructions(void)
{
        unsigned turns = 500000;

        __asm__ volatile("1: dec %0; jnz 1b" : "+r"(turns));
}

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

static void keep_best(double *best, void (*work)(void), int count)
{
        double began = seconds_now();

        for (int i = 0; i < count; i++)
                work();

        double time = (seconds_now() - began) / count * 1e9;
        if (time < *best)
                *best = time;
}

int main(int argc, char **argv)
{
        double call = INFINITY, faults = INFINITY, mapping = INFINITY, process = INFINITY;
        double million = INFINITY;

        if (argc != 2)
                errx(2, "usage: bystander LOOPS");
        pages = mmap(NULL, PAGES * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
                     0);
        if (pages == MAP_FAILED)
                err(1, "mmap");

        for (long loops = strtol(argv[1], NULL, 10); loops > 0; loops--) {
                keep_best(&million, run_million_instructions, 1);
                keep_best(&call, call_system, 5000);
                keep_best(&faults, fault_pages, 2);
                keep_best(&mapping, map_and_unmap, 500);
                keep_best(&process, fork_and_exec, 4);
        }
        printf("{\"getppid\": %.2f, \"page fault\": %.1f, \"mmap + munmap\": %.1f, "
               "\"fork + exec\": %.1f, \"instruction\": %.4f}\n",
               call, faults / PAGES, mapping, process, million / 1e6);
        return 0;
}
