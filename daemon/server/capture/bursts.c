/* SPDX-License-Identifier: MIT */
#include "server/capture/bursts.h"

#include "base/now.h"

/* The dump is promised within a second. */
#define WINDOW (800 * NS_PER_MS)
#define BYTES_MAX MIB

struct patch {
        uint32_t offset, size;
};

static struct burst *burst_of(const struct range *range)
{
        return (struct burst *)(uintptr_t)range->value;
}

void bursts_deinit(struct bursts *bursts)
{
        bursts_close(bursts, 0, UINT64_MAX);
        rangemap_deinit(&bursts->functions);
}

struct burst *bursts_find(const struct bursts *bursts, const struct range *function)
{
        const struct range *found = rangemap_at(&bursts->functions, function->start);

        return found && burst_of(found)->records == function->value ? burst_of(found) : NULL;
}

void bursts_close(struct bursts *bursts, uint64_t start, uint64_t end)
{
        for (const struct range *it; (it = rangemap_first_in(&bursts->functions, start, end));) {
                struct burst *burst = burst_of(it);

                rangemap_remove(&bursts->functions, it->start);
                buffer_deinit(&burst->patches);
                free(burst);
        }
}

struct burst *bursts_open(struct bursts *bursts, const struct range *function)
{
        struct burst *burst = calloc(1, sizeof(*burst));
        struct range range = { function->start, function->end, .value = (uintptr_t)burst };

        bursts_close(bursts, range.start, range.end);
        if (!burst || rangemap_insert(&bursts->functions, &range) < 0) {
                free(burst);
                return NULL;
        }
        burst->records = function->value;
        bursts->deadline = bursts->deadline ?: now_ns(CLOCK_MONOTONIC) + WINDOW;
        return burst;
}

void bursts_renew(struct bursts *bursts)
{
        bursts->deadline =
                rangemap_next(&bursts->functions, 0) ? now_ns(CLOCK_MONOTONIC) + WINDOW : 0;
        bursts->bytes = bursts->next = 0;
}

void bursts_gather(struct bursts *bursts, struct burst *burst, uint64_t time, uint64_t offset,
                   struct bytes patch)
{
        buffer_append(&burst->patches, &(struct patch){ (uint32_t)offset, (uint32_t)patch.size },
                      sizeof(struct patch));
        buffer_append(&burst->patches, patch.data, patch.size);
        burst->time = time;
        bursts->bytes += sizeof(struct patch) + patch.size;
        if (bursts->bytes > BYTES_MAX)
                bursts->deadline = 1;
}

void burst_apply(const struct burst *burst, struct buffer *storage, size_t code)
{
        struct bytes rest = buffer_bytes(&burst->patches), bytes;

        for (struct patch patch;
             bytes_read(&rest, &patch, sizeof(patch)) && bytes_take(&rest, patch.size, &bytes);)
                buffer_set(storage, code + patch.offset, bytes.data, bytes.size);
}
