/* SPDX-License-Identifier: MIT */
/*
 * Calls that another process can hold up for good, as by a file system that does not answer or by
 * keeping its memory locked. They run on a thread that the caller can leave behind.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* An errand is stuck once it has done no work for so long. */
#define ERRAND_PATIENCE_S 5

struct errands {
        size_t size;                 /* of each one's data */
        void (*discard)(void *data); /* is called if one that was left behind ends after all */
        struct runner *runner;       /* NULL until there is a thread */
};

/* Returns false if it is stuck. `data` is then unchanged, but what it points to is the errand's. */
bool errands_run(struct errands *errands, void (*run)(void *data), void *data);

/* The CPU time of the present thread, in nanoseconds. */
uint64_t errands_work(const struct errands *errands);

/* Ends the thread. The next errand gets a new one. */
void errands_stop(struct errands *errands);
