/* SPDX-License-Identifier: MIT */
/* Compiled to bitcode, for lli: short functions that call each other, and the C library. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <time.h>

#define KEPT __attribute__((noinline))

static volatile unsigned sink;

static KEPT unsigned leaf(unsigned n)
{
        struct timespec now;

        if (n % 16 == 0)
                clock_gettime(CLOCK_MONOTONIC, &now);
        return sink = n * 31;
}

static KEPT unsigned inner(unsigned n)
{
        return leaf(n) + leaf(n + 1);
}

static KEPT unsigned middle(unsigned n)
{
        return inner(n) + 1;
}

static KEPT void outer(clock_t end)
{
        while (clock() < end)
                for (unsigned i = 0; i < 100000; i++)
                        sink = middle(i);
}

static void arm_timer(void)
{
        /* NOLINTNEXTLINE(bugprone-signal-handler,cert-sig30-c): on Linux, a bare system call */
        setitimer(ITIMER_VIRTUAL, &(struct itimerval){ .it_value.tv_usec = 8000 }, NULL);
}

/* It starts at a tick, as samples may too, so it outlasts their period in order to meet one. */
static void handler(int number)
{
        for (int i = 0; i < 8000000; i++)
                sink += (unsigned)number;
        arm_timer();
}

int main(int argc, char **argv)
{
        if (argc > 2 && strcmp(argv[2], "signals") == 0) {
                signal(SIGVTALRM, handler);
                arm_timer();
        }
        outer(clock() + strtol(argv[1], NULL, 10) * (CLOCKS_PER_SEC / 1000));
        signal(SIGVTALRM, SIG_IGN);
        return 0;
}
