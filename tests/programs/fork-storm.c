/* SPDX-License-Identifier: MIT */
/* Forks while other threads are inside the library. Each child then starts threads that load too.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "jitdump.h"

#define THREADS 3
#define FORKS 40

static struct jitdump *handle;
static char code[2][THREADS];
static atomic_bool stopping, failed;

static void *keep_busy(void *slot)
{
        while (!stopping) {
                struct jitdump_status status = { .size = sizeof(status) };

                failed |= jitdump_load(handle, "parent", slot, 1) < 0;
                jitdump_get_status(handle, &status);
                usleep(50);
        }
        return NULL;
}

static void *load_once(void *slot)
{
        failed |= jitdump_load(handle, "child", slot, 1) < 0;
        return NULL;
}

static void start(pthread_t *threads, void *(*run)(void *), char *slots)
{
        for (int i = 0; i < THREADS; i++)
                pthread_create(&threads[i], NULL, run, &slots[i]);
}

static void join(const pthread_t *threads)
{
        for (int i = 0; i < THREADS; i++)
                pthread_join(threads[i], NULL);
}

int main(void)
{
        struct jitdump_options options = { .size = sizeof(options), .wait_ms = 60000 };
        pthread_t threads[THREADS];

        if (jitdump_open(&options, &handle) < 0)
                return 1;
        for (int i = 0; i < THREADS; i++)
                jitdump_load(handle, "parent", &code[0][i], 1);
        start(threads, keep_busy, code[0]);

        for (int i = 0; i < FORKS; i++) {
                pid_t pid = fork();
                int status;

                if (pid == 0) {
                        start(threads, load_once, code[1]);
                        join(threads);
                        _exit(failed);
                }
                failed |= waitpid(pid, &status, 0) != pid || status != 0;
                printf("%d\n", pid);
                fflush(stdout);
        }
        stopping = true;
        join(threads);
        jitdump_close(handle);
        return failed;
}
