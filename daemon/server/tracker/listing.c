/* SPDX-License-Identifier: MIT */
#include "server/tracker/listing.h"

#include "base/buffer.h"
#include "base/cleanup.h"
#include "base/macro.h"

/* More than the iterator's own eight, so that it stops only where list_mappings() notices. */
#define READ_PAGES 9

static const enum region_kind region_kinds[] = {
        [TRACKER_MEMORY_OTHER] = REGION_NONE,
        [TRACKER_MEMORY_ANONYMOUS] = REGION_ANONYMOUS,
        [TRACKER_MEMORY_SHARED] = REGION_SHARED,
        [TRACKER_MEMORY_MEMFD] = REGION_MEMFD,
};

int image_compare(const struct tracker_image *a, const struct tracker_image *b)
{
        return compare_u64(a->start_time, b->start_time) ?: compare_u64(a->exec_id, b->exec_id);
}

static int add_mapping(struct map_listing *listing, const struct tracker_mapping *record)
{
        struct mapping mapping = {
                .start = record->start,
                .end = record->end,
                .backing = record->backing,
                .object = record->object,
                .kind = region_kinds[record->jit_memory],
        };

        if (record->after_skip)
                return -EAGAIN;

        /* The iterator yields the lock to writers, and may then see addresses a second time. */
        if (listing->n_mappings > 0)
                mapping.start =
                        max_u64(mapping.start, listing->mappings[listing->n_mappings - 1].end);
        if (mapping.start >= mapping.end)
                return 0;

        mapping.offset = record->offset + (mapping.start - record->start);
        return ARRAY_APPEND(listing->mappings, listing->n_mappings, mapping);
}

static int read_mappings(struct map_listing *listing, struct kernel_iterators iterators, pid_t tid)
{
        size_t size = READ_PAGES * (size_t)getpagesize();
        CLEANUP(freep) struct tracker_mapping *records = malloc(size);
        CLEANUP(closep) int fd = kernel_open_mappings(iterators, tid);
        size_t n_before;

        if (!records)
                return -ENOMEM;
        if (fd < 0)
                return fd;

        /* Past the end of a long list, the iterator may repeat its last part instead of ending. */
        do {
                ssize_t n = read(fd, records, size);
                if (n < 0)
                        return negative_errno();

                n_before = listing->n_mappings;
                for (size_t i = 0; i < (size_t)n / sizeof(*records); i++) {
                        int r = add_mapping(listing, &records[i]);
                        if (r < 0)
                                return r;
                }
        } while (listing->n_mappings > n_before);
        return 0;
}

int map_listing_read(struct map_listing *listing, struct kernel_iterators iterators, pid_t pid)
{
        struct tracker_thread before, after;

        /* The main thread may have left the others behind. */
        int r = kernel_find_thread(iterators, pid, &before);
        if (r < 0)
                return r;

        r = read_mappings(listing, iterators, (pid_t)before.tid);
        if (r < 0)
                return r;

        /* An exit cuts the list short without an error, and an exec switches it midway. */
        r = kernel_read_thread(iterators, (pid_t)before.tid, &after);
        if (r < 0)
                return r == -ESRCH ? -EAGAIN : r;
        if (before.in_exec || after.in_exec || image_compare(&before.image, &after.image) != 0 ||
            listing->n_mappings == 0)
                return -EAGAIN;

        listing->image = after.image;
        return 0;
}

void map_listing_deinit(struct map_listing *listing)
{
        free(listing->mappings);
        *listing = (struct map_listing){};
}
