/* SPDX-License-Identifier: MIT */
/* A guest for QEMU's user mode. Its argument says what it does. */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static __attribute__((noinline)) unsigned hot(unsigned rounds)
{
        volatile unsigned sum = 0;

        for (unsigned i = 0; i < rounds; i++)
                sum = sum * 31 + i;
        return sum;
}

int main(int argc, char **argv, char **environment)
{
        const char *task = argc > 1 ? argv[1] : "";

        /* QEMU translates anew once other processes may see the guest's memory. */
        if (strcmp(task, "flush") == 0 &&
            mmap(NULL, 1, PROT_READ, MAP_SHARED | MAP_ANONYMOUS, -1, 0) != MAP_FAILED)
                task = "idle";
        if (strcmp(task, "idle") == 0)
                return write(STDOUT_FILENO, "\n", 1) < 0 || getchar() != EOF;
        if (strcmp(task, "killed") == 0)
                return raise(SIGKILL);
        if (strcmp(task, "calls") == 0) {
                for (unsigned i = 0; i < 4000000; i++)
                        getppid();
                return 0;
        }
        if (strcmp(task, "env") == 0) {
                for (char **entry = environment; *entry; entry++)
                        puts(*entry);
                return 0;
        }
        if (strcmp(task, "fork") == 0 && fork() > 0)
                return wait(NULL) < 0;
        printf("%u\n", hot(200000000));
        return 0;
}
