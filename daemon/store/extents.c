/* SPDX-License-Identifier: MIT */
#include "store/extents.h"

#include "base/bisect.h"
#include "base/macro.h"
#include "store/dumpfile.h"

DEFINE_COMPARE(compare_starts, struct extent, start)

static int add(struct extents *extents, uint64_t start, uint64_t end)
{
        struct extent *last = extents->count > 0 ? &extents->all[extents->count - 1] : NULL;

        if (!last || last->end != start)
                return ARRAY_APPEND(extents->all, extents->count, (struct extent){ start, end, 0 });
        last->end = end;
        return 0;
}

/* A checkpoint has none within it. */
static int gather(struct extents *extents, struct bytes entries, uint64_t tail, bool nested)
{
        int r = 0;

        for (struct sidecar_entry entry; r == 0 && sidecar_take_entry(&entries, &entry);) {
                struct sidecar_load load = SIDECAR_BODY(&entry, struct sidecar_load);

                if (sidecar_has_records(&entry) && load.dump_offset < tail)
                        r = add(extents, load.dump_offset,
                                sum_u64(load.dump_offset, load.dump_size));
                if (entry.type == SIDECAR_CHECKPOINT && !nested &&
                    bytes_skip(&entry.body, sizeof(struct sidecar_checkpoint)))
                        r = gather(extents, entry.body, tail, true);
        }
        return r;
}

int extents_init(struct extents *extents, struct bytes entries, uint64_t tail)
{
        size_t count = 1;

        *extents = (struct extents){ 0 };
        int r = add(extents, 0, sizeof(struct dump_header))
                        ?: gather(extents, entries, tail, false)
                        ?: add(extents, tail, UINT64_MAX);
        if (r < 0)
                return r;

        ARRAY_SORT(extents->all, extents->count, compare_starts);
        for (size_t i = 1; i < extents->count; i++) {
                struct extent *last = &extents->all[count - 1], next = extents->all[i];

                next.position = last->position + last->end - last->start;
                if (next.start <= last->end)
                        last->end = max_u64(last->end, next.end);
                else
                        extents->all[count++] = next;
        }
        extents->count = count;
        return 0;
}

void extents_deinit(struct extents *extents)
{
        free(extents->all);
        *extents = (struct extents){ 0 };
}

/* The last that begins by the offset. */
static const struct extent *find(const struct extents *extents, uint64_t offset)
{
        size_t n = BISECT(i, extents->count, extents->all[i].start <= offset);

        return &extents->all[excess_u64(n, 1)];
}

bool extents_map(const struct extents *extents, uint64_t offset, uint64_t size,
                 uint64_t *ret_position)
{
        const struct extent *extent = find(extents, offset);

        *ret_position = extent->position + offset - extent->start;
        return sum_u64(offset, size) <= extent->end;
}

uint64_t extents_size(const struct extents *extents, uint64_t dump_size)
{
        const struct extent *extent = find(extents, dump_size);

        return extent->position + min_u64(dump_size, extent->end) - extent->start;
}
