/* SPDX-License-Identifier: MIT */
/* A ring of stream 0: the tail and the head, and then the bytes from the tail's slot on. */
#include <fcntl.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "base/macro.h"
#include "fuzz.h"
#include "server/intake/ring.h"

#define FILE_SIZE (wire_spill_offset(WIRE_RING_MIN) + 4 * KIB)

static int make_ring_file(uint64_t position, struct bytes slots)
{
        int fd = memfd_create("ring", MFD_CLOEXEC | MFD_ALLOW_SEALING);
        uint32_t offset = wire_slot_offset(WIRE_RING_MIN, position);

        assert(fd >= 0 && ftruncate(fd, FILE_SIZE) == 0);
        assert(pwrite(fd, slots.data, min_u64(slots.size, FILE_SIZE - offset), offset) >= 0);
        assert(fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) == 0);
        assert(!ring_check(fd, WIRE_RING_MIN));
        return fd;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
        CLEANUP(buffer_deinit) struct buffer record = { 0 };
        struct bytes input = { data, size };
        uint64_t position, head;
        struct ring ring;

        if (!bytes_read(&input, &position, sizeof(position)) ||
            !bytes_read(&input, &head, sizeof(head)))
                return 0;
        assert(ring_init(&ring, make_ring_file(position, input), WIRE_RING_MIN, 0) == 0);

        while (position != head) {
                uint64_t left = head - position;

                int r = ring_take(&ring, &position, head, &record);
                if (r == -EBADMSG)
                        break;
                if (r == -EAGAIN)
                        position = ring_skip_torn(&ring, position, head);
                /* Each step gets nearer to the head, and none passes it. */
                assert(head - position < left && left <= ring.size);
        }
        close(ring_deinit(&ring));
        return 0;
}
