/* SPDX-License-Identifier: MIT */
#include "system.h"

#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* From <linux/futex.h>, which a musl toolchain need not have. */
#define FUTEX_WAIT 0

#define NAP_MAX (10 * NS_PER_MS)

uint64_t stamp_while(enum wire_clock clock)
{
        if (clock == WIRE_CLOCK_MONOTONIC)
                return 50 * NS_PER_MS;
#ifdef __aarch64__
        uint64_t hz;

        __asm__("mrs %0, cntfrq_el0" : "=r"(hz));
        return hz / 20;
#else
        return UINT64_C(1) << 27;
#endif
}

struct caller_state caller_state_save(void)
{
        struct caller_state state = { .error = errno };

        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state.cancel_state);
        return state;
}

void caller_state_restore(const struct caller_state *state)
{
        int ignored;

        pthread_setcancelstate(state->cancel_state, &ignored);
        errno = state->error;
}

uint64_t patience_left(struct patience *patience)
{
        uint64_t now = clock_ns(CLOCK_MONOTONIC);

        if (patience->deadline == 0 &&
            __builtin_add_overflow(now, patience->duration, &patience->deadline))
                patience->deadline = UINT64_MAX;
        return now < patience->deadline ? patience->deadline - now : 0;
}

void futex_nap(_Atomic uint32_t *word, uint64_t timeout)
{
        /* The kernel's own timespec: the C library's is wider on some 32-bit systems. */
        long duration[2] = { 0, (long)(timeout < NAP_MAX ? timeout : NAP_MAX) };

        syscall(SYS_futex, word, FUTEX_WAIT, 1, duration, NULL, 0);
}

int descriptor_adopt(struct descriptor *descriptor, int fd)
{
        struct stat status;

        if (fd >= 0 && fd <= STDERR_FILENO) {
                int low = fd;

                fd = fcntl(low, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
                close(low);
        }
        if (fd < 0)
                return -errno;
        if (fstat(fd, &status) < 0) {
                int r = -errno;

                close(fd);
                return r;
        }
        *descriptor = (struct descriptor){ fd, status.st_dev, status.st_ino, .open = true };
        return 0;
}

int descriptor_get(const struct descriptor *descriptor)
{
        struct stat status;

        if (!descriptor->open || fstat(descriptor->fd, &status) < 0 ||
            status.st_dev != descriptor->device || status.st_ino != descriptor->inode)
                return -1;
        return descriptor->fd;
}

void descriptor_close(struct descriptor *descriptor)
{
        int fd = descriptor_get(descriptor);

        descriptor->open = false;
        if (fd >= 0)
                close(fd);
}

static uint64_t rotate(uint64_t value, int bits)
{
        return value << bits | value >> (64 - bits);
}

static void sip_rounds(uint64_t v[4], int rounds)
{
        while (rounds-- > 0) {
                v[0] += v[1];
                v[2] += v[3];
                v[1] = rotate(v[1], 13) ^ v[0];
                v[3] = rotate(v[3], 16) ^ v[2];
                v[0] = rotate(v[0], 32) + v[3];
                v[2] += v[1];
                v[1] = rotate(v[1], 17) ^ v[2];
                v[3] = rotate(v[3], 21) ^ v[0];
                v[2] = rotate(v[2], 32);
        }
}

/* SipHash-2-4 of the two words. The key also seeds the stack canary, so it must not leak. */
uint64_t image_hash(uint64_t first, uint64_t second)
{
        const uint64_t message[] = { first, second, UINT64_C(16) << 56 };
        uint64_t key[2];

        memcpy(key, (const void *)getauxval(AT_RANDOM), sizeof(key));

        uint64_t v[4] = { key[0] ^ 0x736f6d6570736575, key[1] ^ 0x646f72616e646f6d,
                          key[0] ^ 0x6c7967656e657261, key[1] ^ 0x7465646279746573 };
        for (size_t i = 0; i < N_ELEMENTS(message); i++) {
                v[3] ^= message[i];
                sip_rounds(v, 2);
                v[0] ^= message[i];
        }
        v[2] ^= 0xff;
        sip_rounds(v, 4);
        return (v[0] ^ v[1] ^ v[2] ^ v[3]) | 1;
}
