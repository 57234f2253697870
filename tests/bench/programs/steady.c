/* SPDX-License-Identifier: MIT */
/*
 * steady MIB THREADS SECONDS: reports that much code, and then calls it, mostly a hot fiftieth.
 * A hundred times a second it patches a function and does not say so.
 */
#include <err.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "jitdump.h"
#include "timing.h"

#define FUNCTION_BYTES 1024
#define THREADS_MAX 256
#define PATCHES_PER_SECOND 100

static uint8_t *code;
static size_t n_functions;
static atomic_bool over;
static _Atomic uint64_t n_calls;

/* A run of add $imm32, %eax; and ret. */
static void compile(struct jitdump *handle, size_t index)
{
        uint8_t *start = code + index * FUNCTION_BYTES, *at = start;
        char name[32];

        for (uint32_t i = 0; at + 6 <= start + FUNCTION_BYTES; at += 5, i++) {
                at[0] = 0x05;
                memcpy(at + 1, &(uint32_t){ (uint32_t)index * i }, sizeof(uint32_t));
        }
        *at++ = 0xc3;
        snprintf(name, sizeof(name), "function%zu", index);
        if (jitdump_load(handle, name, start, (size_t)(at - start)) < 0)
                errx(1, "%s was not accepted", name);
}

static void *call_functions(void *seed)
{
        uint64_t state = (uintptr_t)seed, count;

        for (count = 0; !atomic_load_explicit(&over, memory_order_relaxed); count++) {
                state = state * 6364136223846793005U + 1442695040888963407U;
                size_t index = (state >> 33) % n_functions;

                ((void (*)(void))(code +
                                  (count % 16 ? index / 50 * 50 : index) * FUNCTION_BYTES))();
        }
        n_calls += count;
        return NULL;
}

int main(int argc, char **argv)
{
        struct jitdump_options options = { .size = sizeof(options), .wait_ms = 60000 };
        pthread_t threads[THREADS_MAX];
        struct jitdump *handle;

        size_t n_threads = argc == 4 ? strtoul(argv[2], NULL, 10) : 0;
        if (n_threads == 0 || n_threads > THREADS_MAX)
                errx(2, "usage: steady MIB THREADS SECONDS");
        n_functions = (strtoul(argv[1], NULL, 10) << 20) / FUNCTION_BYTES;
        code = mmap(NULL, n_functions * FUNCTION_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC,
                    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (code == MAP_FAILED || jitdump_open(&options, &handle) < 0)
                errx(1, "cannot set up");
        for (size_t i = 0; i < n_functions; i++)
                compile(handle, i);
        jitdump_flush(handle, -1);

        double began = seconds_now(), seconds = strtod(argv[3], NULL);
        for (size_t i = 0; i < n_threads; i++)
                if (pthread_create(&threads[i], NULL, call_functions, (void *)(i + 1)) != 0)
                        errx(1, "cannot start a thread");
        for (size_t i = 0; seconds_now() - began < seconds; i++) {
                code[i * 7919 % n_functions * FUNCTION_BYTES + 1]++;
                usleep(1000000 / PATCHES_PER_SECOND);
        }
        over = true;
        for (size_t i = 0; i < n_threads; i++)
                pthread_join(threads[i], NULL);
        printf("{\"call_ns\": %f}\n", (seconds_now() - began) * 1e9 / (double)n_calls);
        return 0;
}
