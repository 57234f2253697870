/* SPDX-License-Identifier: MIT */
/* The floor: a bare shared ring of the library's size, from which another process copies. */
#include <err.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "timing.h"
#include "writers.h"

#define RING_SIZE (2U << 20)
#define SLOT_MAX (64U << 10)
#define POPULATE_STEP (256U << 10)

struct slot {
        _Atomic uint64_t end; /* its position, once it is whole */
        uint64_t time;
        const void *address;
        uint32_t name_size, code_size;
};

static struct {
        _Alignas(128) _Atomic uint64_t head;
        _Alignas(128) _Atomic uint64_t tail;
        _Alignas(128) char slots[RING_SIZE + SLOT_MAX];
} * ring;

static struct slot *slot_at(uint64_t position)
{
        return (struct slot *)(ring->slots + position % RING_SIZE);
}

static void consume(void)
{
        char *copy = allocate(SLOT_MAX);

        prctl(PR_SET_PDEATHSIG, SIGKILL);
        for (uint64_t tail = 0, end;; usleep(2000)) {
                while ((end = atomic_load(&slot_at(tail)->end)) > tail && end - tail <= SLOT_MAX) {
                        memcpy(copy, slot_at(tail), end - tail);
                        tail = end;
                }
                atomic_store(&ring->tail, tail);
        }
}

static void open_ring(void)
{
        ring = allocate(sizeof(*ring));
        memset(ring, 0, sizeof(*ring));

        pid_t pid = fork();
        if (pid < 0)
                err(1, "fork");
        if (pid == 0)
                consume();
}

static void load_ring(const char *name, const void *code, size_t size)
{
        size_t name_size = strlen(name),
               span = (sizeof(struct slot) + name_size + size + 63) & ~63UL;
        uint64_t position = atomic_fetch_add(&ring->head, span);
        struct slot *slot = slot_at(position);

        while (position + span - atomic_load(&ring->tail) > RING_SIZE)
                usleep(100);
        slot->time = __rdtsc();
        slot->address = code;
        slot->name_size = (uint32_t)name_size;
        slot->code_size = (uint32_t)size;
        memcpy(mempcpy(slot + 1, name, name_size), code, size);
        atomic_store_explicit(&slot->end, position + span, memory_order_release);
}

static void flush_ring(void)
{
        while (atomic_load(&ring->tail) != atomic_load(&ring->head))
                usleep(100);
}

/* The same for one thread, but it gets its pages during the first lap, as the library's does. */
static void open_cold_ring(void)
{
        open_ring();
        if (madvise(ring, RING_SIZE, MADV_REMOVE) < 0)
                err(1, "MADV_REMOVE");
}

static void load_cold_ring(const char *name, const void *code, size_t size)
{
        static size_t populated;

        if (populated < RING_SIZE && atomic_load(&ring->head) + SLOT_MAX > populated) {
                if (madvise((char *)ring + populated, POPULATE_STEP, MADV_POPULATE_WRITE) < 0)
                        err(1, "MADV_POPULATE_WRITE");
                populated += POPULATE_STEP;
        }
        load_ring(name, code, size);
}

const struct writer writer_ring = { "ring", open_ring, load_ring, flush_ring };
const struct writer writer_cold_ring = { "ring-cold", open_cold_ring, load_cold_ring, flush_ring };
