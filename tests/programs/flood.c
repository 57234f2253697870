/* SPDX-License-Identifier: MIT */
/*
 * flood LEDGER THREADS LOADS [PAUSE_US [WAIT_MS]]: each thread sends LOADS functions named
 * "THREAD.NUMBER", whose size and bytes follow from the two numbers, until it is done or standard
 * input ends. LEDGER gets a byte for each call that has returned, even if the process is killed: 1
 * if it was accepted, else the errno value.
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "jitdump.h"

#define THREADS_MAX 64
#define SLOTS 64
#define SLOT_SIZE 256

static struct jitdump *handle;
static unsigned char *ledger, *arena;
static long n_loads, pause_us;
static atomic_bool stopping;

static void *send_loads(void *argument)
{
        long thread = (long)argument;

        for (long i = 0; i < n_loads && !stopping; i++) {
                unsigned char *code = arena + (thread * SLOTS + i % SLOTS) * SLOT_SIZE;
                size_t size = (size_t)(1 + (i * 7 + thread) % SLOT_SIZE);
                char name[48];

                snprintf(name, sizeof(name), "%ld.%ld", thread, i);
                memset(code, (int)((i + thread) % 251), size);

                int r = jitdump_load(handle, name, code, size);
                ledger[thread * n_loads + i] = r == 0 ? 1 : (unsigned char)-r;
                if (pause_us > 0)
                        usleep((useconds_t)pause_us);
        }
        return NULL;
}

static void *await_end_of_input(void *argument)
{
        while (read(STDIN_FILENO, &(char){ 0 }, 1) > 0)
                continue;
        stopping = 1;
        return NULL;
}

int main(int argc, char **argv)
{
        struct jitdump_options options = { .size = sizeof(options), .runtime = "flood" };
        pthread_t threads[THREADS_MAX], listener;
        long n_threads = argc > 3 ? strtol(argv[2], NULL, 10) : 0;

        if (n_threads < 1 || n_threads > THREADS_MAX)
                return 2;
        n_loads = strtol(argv[3], NULL, 10);
        pause_us = argc > 4 ? strtol(argv[4], NULL, 10) : 0;
        options.wait_ms = argc > 5 ? strtol(argv[5], NULL, 10) : 0;

        int fd = open(argv[1], O_RDWR | O_CREAT | O_TRUNC, 0644);
        if (ftruncate(fd, n_threads * n_loads) < 0 || jitdump_open(&options, &handle) < 0)
                return 1;
        ledger = mmap(NULL, (size_t)(n_threads * n_loads), PROT_READ | PROT_WRITE, MAP_SHARED, fd,
                      0);
        arena = mmap(NULL, (size_t)n_threads * SLOTS * SLOT_SIZE,
                     PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

        pthread_create(&listener, NULL, await_end_of_input, NULL);
        for (long i = 0; i < n_threads; i++)
                pthread_create(&threads[i], NULL, send_loads, (void *)i);
        for (long i = 0; i < n_threads; i++)
                pthread_join(threads[i], NULL);
        puts("sent");
        fflush(stdout);

        pthread_join(listener, NULL);
        _exit(jitdump_flush(handle, 60000) == 0 ? 0 : 3);
}
