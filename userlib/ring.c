/* SPDX-License-Identifier: MIT */
#include "ring.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#define SPILL_CLAIMED UINT64_MAX
#define SMALLEST_PAGE 4096U
#define POPULATE_MAX (256U << 10)

/* From <linux/mman.h>, since Linux 5.14. Before that, pages come by faults. */
#define POPULATE_WRITE 23

/* Growing a file past RLIMIT_FSIZE would raise SIGXFSZ. */
static int fit_spill_size(uint32_t spill_offset, uint32_t *ret_size)
{
        struct rlimit limit;

        if (getrlimit(RLIMIT_FSIZE, &limit) < 0)
                return -errno;
        if (limit.rlim_cur < spill_offset)
                return -EFBIG;

        rlim_t room = limit.rlim_cur - spill_offset;
        *ret_size = room < WIRE_RECORD_MAX ? (uint32_t)room : WIRE_RECORD_MAX;
        return 0;
}

static int map_file(struct ring *ring)
{
        uint32_t mapped_size = wire_spill_offset(ring->size);
        int fd = ring->file.fd;

        if (ftruncate(fd, (off_t)mapped_size + ring->spill_size) < 0 ||
            fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
                return -errno;

        void *shared = mmap(NULL, mapped_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        if (shared == MAP_FAILED)
                return -errno;

        /* A child makes a ring of its own. */
        madvise(shared, mapped_size, MADV_DONTFORK);
        ring->shared = shared;
        ring->shared->flags = WIRE_RING_DROPS;
        return 0;
}

int ring_init(struct ring *ring, uint32_t size)
{
        *ring = (struct ring){
                .stream =
                        image_hash(clock_ns(CLOCK_MONOTONIC) ^ (uintptr_t)ring, (uint64_t)getpid()),
                .size = size,
                .limit = SMALLEST_PAGE,
                .populated = SMALLEST_PAGE,
                .nudged_tail = UINT64_MAX,
                .stalled_tail = UINT64_MAX,
        };

        int r = fit_spill_size(wire_spill_offset(size), &ring->spill_size);
        if (r == 0)
                r = descriptor_adopt(&ring->file,
                                     memfd_create("jitdump-ring", MFD_CLOEXEC | MFD_ALLOW_SEALING));
        if (r == 0)
                r = map_file(ring);
        if (r < 0)
                ring_deinit(ring);
        return r;
}

void ring_deinit(struct ring *ring)
{
        if (ring->shared)
                munmap(ring->shared, wire_spill_offset(ring->size));
        ring->shared = NULL;
        descriptor_close(&ring->file);
}

/*
 * A fault for each page would make one call in seven slow on the first lap. Doubling keeps the ring
 * of a process with little code small.
 */
uint64_t ring_populate(struct ring *ring, uint64_t span, uint64_t limit)
{
        uint32_t done = load_relaxed(&ring->populated);
        uint64_t needed = load_relaxed(&ring->shared->head) + span;
        uint64_t end = needed + (done < POPULATE_MAX ? done : POPULATE_MAX);

        end = end < ring->size ? end & -(uint64_t)SMALLEST_PAGE : ring->size;
        /* One thread takes the pages on. Others would only queue for their locks. */
        if (done < needed && done < ring->size &&
            atomic_compare_exchange_strong(&ring->populated, &done, (uint32_t)end)) {
                UNNOTICED;
                /* The kernel takes only the start of a page, and this machine's may be larger. */
                size_t lead = (uintptr_t)ring_slot(ring, done) % (size_t)sysconf(_SC_PAGESIZE);
                madvise((char *)ring_slot(ring, done) - lead, lead + end - done, POPULATE_WRITE);
                done = (uint32_t)end;
        }
        return done < ring->size && done < limit ? done : limit;
}

bool ring_claim_spill(struct ring *ring)
{
        uint64_t end = atomic_load(&ring->spill_end);

        return end <= ring_tail(ring) &&
               atomic_compare_exchange_strong(&ring->spill_end, &end, SPILL_CLAIMED);
}

void ring_release_spill(struct ring *ring, uint64_t slot_end)
{
        atomic_store(&ring->spill_end, slot_end);
}

void ring_trim_spill(struct ring *ring)
{
        if (load_relaxed(&ring->spill_end) == 0 || !ring_claim_spill(ring))
                return;

        fallocate(descriptor_get(&ring->file), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                  wire_spill_offset(ring->size), ring->spill_size);
        ring_release_spill(ring, 0);
}

int ring_copy_carefully(const struct ring *ring, uint64_t offset, const void *from, size_t size)
{
        UNNOTICED;
        static char zeros[SMALLEST_PAGE];
        int fd = descriptor_get(&ring->file);

        for (size_t done = 0; done < size;) {
                const char *source = (const char *)from + done;
                size_t chunk = SMALLEST_PAGE - (uintptr_t)source % SMALLEST_PAGE;

                /* Page by page, since a longer write may fail whole for a fault in its middle. */
                chunk = chunk < size - done ? chunk : size - done;
                ssize_t n = pwrite(fd, source, chunk, (off_t)(offset + done));
                if (n < 0 && errno == EFAULT)
                        n = pwrite(fd, zeros, chunk, (off_t)(offset + done));
                if (n < 0 && errno != EINTR)
                        return -errno;
                done += n > 0 ? (size_t)n : 0;
        }
        return 0;
}
