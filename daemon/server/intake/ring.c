/* SPDX-License-Identifier: MIT */
#include "server/intake/ring.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/io.h"
#include "base/macro.h"

/*
 * Touching a hole in the mapping would allocate a page at our cost, and reading the file does not.
 * So records larger than this go through the file.
 */
#define MAPPED_COPY_MAX (16 * KIB)
#define PREFETCH_BYTES KIB

const char *ring_check(int fd, uint32_t size)
{
        struct stat status;

        if (size < WIRE_RING_MIN || size > WIRE_RING_MAX || (size & (size - 1)))
                return "a ring size that is no power of two from 64 KiB to 64 MiB";

        /* This comes first, as it waits for no file system, and only a memfd passes it. */
        int seals = fcntl(fd, F_GET_SEALS);
        if (seals < 0 || !(seals & F_SEAL_SHRINK) || !(seals & F_SEAL_GROW))
                return "a ring that is no memfd sealed against resizing";
        if (!io_is_plain_memfd(fd))
                return "a ring in huge pages";
        if (fstat(fd, &status) < 0 || status.st_size < wire_spill_offset(size) ||
            status.st_size > (off_t)wire_spill_offset(size) + WIRE_RECORD_MAX)
                return "a ring whose file has the wrong size";
        return NULL;
}

int ring_init(struct ring *ring, int fd, uint32_t size, uint64_t stream)
{
        void *shared =
                mmap(NULL, wire_spill_offset(size), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        if (shared == MAP_FAILED)
                return negative_errno();
        *ring = (struct ring){ .shared = shared, .fd = fd, .size = size, .stream = stream };
        return 0;
}

int ring_deinit(struct ring *ring)
{
        if (!ring->shared)
                return -1;

        /* The client's next call is to find out that we are gone. */
        atomic_store(&ring->shared->wake_time, 0);
        munmap(ring->shared, wire_spill_offset(ring->size));
        ring->shared = NULL;
        return ring->fd;
}

static const volatile struct wire_slot *slot_at(const struct ring *ring, uint64_t position)
{
        return (const void *)((const char *)ring->shared + wire_slot_offset(ring->size, position));
}

static bool is_sealed(const struct ring *ring, uint64_t position)
{
        /* Pairs with the release that publishes the record. */
        return atomic_load_explicit(&slot_at(ring, position)->seal, memory_order_acquire) ==
               wire_seal(ring->stream, position);
}

int ring_peek(const struct ring *ring, uint64_t position, struct wire_record *ret_header)
{
        const volatile struct wire_slot *slot = slot_at(ring, position);

        if (position % WIRE_SLOT_ALIGN != 0)
                return -EBADMSG;
        if (!is_sealed(ring, position))
                return -EAGAIN;
        if (slot->flags & WIRE_SLOT_SPILLED)
                return io_read_at(ring->fd, ret_header, sizeof(*ret_header),
                                  wire_spill_offset(ring->size));
        memcpy(ret_header, (const void *)(slot + 1), sizeof(*ret_header));
        return 0;
}

int ring_take(const struct ring *ring, uint64_t *position, uint64_t head, struct buffer *record)
{
        if (head - *position > ring->size || *position % WIRE_SLOT_ALIGN != 0)
                return -EBADMSG;
        if (!is_sealed(ring, *position))
                return -EAGAIN;

        const volatile struct wire_slot *slot = slot_at(ring, *position);
        uint32_t size = slot->record_size;
        bool spilled = slot->flags & WIRE_SLOT_SPILLED;
        uint64_t span = wire_slot_span(spilled ? 0 : size);

        if (size > WIRE_RECORD_MAX || span > wire_slot_span_max(ring->size) ||
            span > head - *position)
                return -EBADMSG;

        uint32_t offset = spilled ? wire_spill_offset(ring->size)
                                  : wire_slot_offset(ring->size, *position) + sizeof(*slot);
        *position += span;
        record->size = 0;

        void *copy = buffer_extend(record, size);
        if (!copy)
                return -ENOMEM;
        if (spilled || size > MAPPED_COPY_MAX)
                return io_read_at(ring->fd, copy, size, offset) < 0 ? -EBADMSG : 0;
        memcpy(copy, (const char *)ring->shared + offset, size);

        /* The next record is in the client's cache. It can come while this one is stored. */
        for (uint64_t ahead = 0; ahead < min_u64(head - *position, PREFETCH_BYTES);
             ahead += WIRE_SLOT_ALIGN)
                __builtin_prefetch((const void *)slot_at(ring, *position + ahead));
        return 0;
}

uint64_t ring_skip_torn(const struct ring *ring, uint64_t position, uint64_t head)
{
        uint64_t words[MAPPED_COPY_MAX / sizeof(uint64_t)];
        uint64_t to_wrap = ring->size - position % ring->size;
        size_t size = min_u64(min_u64(head - position, to_wrap), sizeof(words));

        if (io_read_at(ring->fd, words, size, wire_slot_offset(ring->size, position)) < 0)
                return head;
        for (size_t at = WIRE_SLOT_ALIGN; at + sizeof(*words) <= size; at += WIRE_SLOT_ALIGN)
                if (words[at / sizeof(*words)] == wire_seal(ring->stream, position + at))
                        return position + at;
        return position + size;
}

void ring_publish(const struct ring *ring, uint64_t position)
{
        /* A waiter sets its word and then looks at the tail; we do the reverse. */
        atomic_store(&ring->shared->tail, position);
        if (atomic_load(&ring->shared->waiting) && atomic_exchange(&ring->shared->waiting, 0))
                syscall(SYS_futex, &ring->shared->waiting, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}
