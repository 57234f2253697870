/* SPDX-License-Identifier: MIT */
/* Has much code, and keeps forking children that each report a little more, until it is killed. */
#include <err.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "jitdump.h"

#define FUNCTIONS 2000
#define CHILDREN 8
#define WAIT_MS 10000

int main(void)
{
        static char code[FUNCTIONS + 1];
        struct jitdump_options options = { .size = sizeof(options), .wait_ms = WAIT_MS };
        struct jitdump *handle;

        if (jitdump_open(&options, &handle) < 0)
                errx(1, "jitdump_open");
        for (int i = 0; i < FUNCTIONS; i++)
                if (jitdump_load(handle, "parent", &code[i], 1) < 0)
                        errx(1, "jitdump_load");

        for (int n_forks = 0;; n_forks++) {
                if (n_forks == CHILDREN)
                        dprintf(STDOUT_FILENO, "busy\n");
                if (n_forks >= CHILDREN)
                        wait(NULL);

                pid_t pid = fork();
                if (pid < 0)
                        err(1, "fork");
                if (pid == 0)
                        _exit(jitdump_load(handle, "child", &code[FUNCTIONS], 1) < 0 ||
                              jitdump_flush(handle, WAIT_MS) < 0);
        }
}
