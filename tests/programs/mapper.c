/* SPDX-License-Identifier: MIT */
/* A JIT without a client. Each line of input is an order with numbers, and is answered with one. */
#include <errno.h>
#include <pthread.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static long call(const long *a)
{
        long result = syscall(a[0], a[1], a[2], a[3], a[4], a[5], a[6]);

        return result == -1 ? -errno : result;
}

/* As a 32-bit program makes it. The sixth argument, in ebp, is 0. */
static long call_i386(const long *a)
{
        int result;

        __asm__ volatile("mov %%rbp, %%r12; xor %%ebp, %%ebp; int $0x80; mov %%r12, %%rbp"
                         : "=a"(result)
                         : "a"(a[0]), "b"(a[1]), "c"(a[2]), "d"(a[3]), "S"(a[4]), "D"(a[5])
                         : "r8", "r9", "r10", "r11", "r12", "memory");
        return result;
}

static long fork_many(long count)
{
        for (long i = 0; i < count; i++) {
                pid_t pid = fork();

                if (pid == 0)
                        _exit(0);
                if (waitpid(pid, NULL, 0) != pid)
                        return -errno;
        }
        return 0;
}

/* The child, made with vfork, takes the orders until it exits. */
static long spawn_self(void)
{
        pid_t pid;
        int r = posix_spawn(&pid, "/proc/self/exe", NULL, NULL,
                            (char *[]){ (char[]){ "mapper" }, NULL }, environ);

        return r != 0 ? -r : waitpid(pid, NULL, 0);
}

static void *serve(void *unused);

static void change_thread(void)
{
        pthread_t thread;

        if (pthread_create(&thread, NULL, serve, NULL) != 0)
                abort();
        syscall(SYS_exit, 0);
}

static long obey(const char *order, const char *text, const long *a)
{
        static char copy[256];

        if (strcmp(order, "call") == 0)
                return call(a);
        if (strcmp(order, "call_i386") == 0)
                return call_i386(a);
        if (strcmp(order, "text") == 0)
                return snprintf(copy, sizeof(copy), "%s", text), (long)copy;
        if (strcmp(order, "fork_many") == 0)
                return fork_many(a[0]);
        if (strcmp(order, "spawn") == 0)
                return spawn_self();
        if (strcmp(order, "change_thread") == 0)
                change_thread();
        if (strcmp(order, "exec") == 0)
                execl("/proc/thread-self/exe", "mapper", (char *)NULL);
        abort();
}

/* Each new thread or image first answers with the pid. */
static void *serve(void *unused)
{
        char line[256];

        printf("%d\n", getpid());
        while (fflush(stdout) == 0 && fgets(line, sizeof(line), stdin)) {
                char *rest = line;
                const char *order = strsep(&rest, " \n");
                const char *text = strsep(&rest, "\n");
                long a[7] = { 0 };

                rest = (char *)text;
                for (int i = 0; i < 7; i++)
                        a[i] = strtol(rest, &rest, 0);
                printf("%ld\n", obey(order, text, a));
        }
        _exit(0);
}

int main(void)
{
        serve(NULL);
}
