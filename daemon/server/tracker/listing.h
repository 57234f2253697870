/* SPDX-License-Identifier: MIT */
/* All the mappings of one process image. A zeroed listing is empty. Nothing here logs. */
#pragma once

#include "server/tracker/kernel.h"
#include "server/tracker/observer.h"

struct map_listing {
        struct tracker_image image;
        struct mapping *mappings;
        size_t n_mappings;
};

/*
 * Waits for the process's mmap lock, so it belongs in a job. Gives -ESRCH if no thread has memory,
 * and -EAGAIN if the list may be incomplete or of two images.
 */
int map_listing_read(struct map_listing *listing, struct kernel_iterators iterators, pid_t pid);
void map_listing_deinit(struct map_listing *listing);

/* Negative if `a` came before `b`. */
int image_compare(const struct tracker_image *a, const struct tracker_image *b);
