/* SPDX-License-Identifier: MIT */
#include "spool.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "daemon.h"
#include "dump.h"
#include "gaps.h"

/* The tracker knows this name, and does not count the runtime's mapping of it as code. */
#define MEMFD_NAME "jitdump-followed"

#define BACKLOG_MAX (32U << 20)
#define BACKLOG_TO_WAKE (2U << 20)
#define MEASURE_EVERY (64U << 10)
#define BLOCK_SIZE 512U

static struct {
        struct descriptor file;
        const char *runtime;
        char header[DUMP_HEADER_SIZE];
        bool is_parents; /* and closed; the next record begins the child's own */

        uint64_t size;
        uint64_t size_limit; /* past which the kernel would send SIGXFSZ */
        uint64_t backlog;    /* its memory */
        uint64_t measured;   /* its size when we last asked for that */
        struct gaps gaps;    /* since the last record */
} spool;

int spool_open(const char *runtime)
{
        struct rlimit limit = { RLIM_INFINITY, RLIM_INFINITY };
        struct descriptor file;

        if (!daemon_may_serve())
                return -ENOTCONN;

        int r = descriptor_adopt(&file, memfd_create(MEMFD_NAME, MFD_CLOEXEC));
        if (r < 0)
                return r;
        if (!daemon_hand_over(&file, runtime)) {
                descriptor_close(&file);
                return -ENOTCONN;
        }

        getrlimit(RLIMIT_FSIZE, &limit);
        spool.file = file;
        spool.runtime = runtime;
        spool.is_parents = false;
        spool.size_limit = limit.rlim_cur;
        spool.size = spool.backlog = spool.measured = spool.gaps.count = 0;
        return file.fd;
}

void spool_close(void)
{
        daemon_tend(DAEMON_LAST_CHANCE);
        descriptor_close(&spool.file);
}

bool spool_is_open(void)
{
        return spool.file.open;
}

bool spool_owns(int fd)
{
        if (!spool.file.open || fd != spool.file.fd)
                return false;

        UNNOTICED;
        return descriptor_get(&spool.file) == fd;
}

/* A memfd writes less only if it has failed. write() and writev() would come back to us. */
static bool append(const struct iovec *parts, int n_parts, uint64_t room_to_leave)
{
        int fd = spool.file.fd;
        uint64_t size = 0;

        for (int i = 0; i < n_parts; i++)
                size += parts[i].iov_len;
        if (spool.size + size + room_to_leave > spool.size_limit)
                return false;

        long n = n_parts == 1 ? syscall(SYS_write, fd, parts->iov_base, parts->iov_len)
                              : syscall(SYS_writev, fd, parts, n_parts);
        if (n == (long)size) {
                spool.size += size;
                return true;
        }
        if (n > 0 && spool_owns(fd) && ftruncate(fd, lseek(fd, -n, SEEK_CUR)) < 0)
                spool.size += (uint64_t)n;
        return false;
}

static void write_gap(uint64_t address, uint64_t size, uint64_t time)
{
        struct range range = { address, address + size < address ? UINT64_MAX : address + size };

        if (size == 0 || !gaps_add(&spool.gaps, &range))
                return;

        struct dump_gap gap = { .type = WIRE_DUMP_GAP,
                                .size = sizeof(gap),
                                .time = time,
                                .gap = { range.start, range.end - range.start, 0 } };

        /* The last resort takes no memory: to a daemon, all code is unknown after a cut. */
        if (!append(&(struct iovec){ &gap, sizeof(gap) }, 1, 0) && spool.size_limit > 0 &&
            spool_owns(spool.file.fd) && ftruncate(spool.file.fd, 0) == 0)
                spool.size_limit = 0;
}

static uint64_t dump_now(void)
{
        bool on_counter = spool.header[DUMP_HEADER_FLAGS] & DUMP_FLAG_ARCH_TIMESTAMP;

        return stamp_now(on_counter ? WIRE_CLOCK_COUNTER : WIRE_CLOCK_MONOTONIC);
}

void spool_lose(const void *record, size_t size)
{
        UNNOTICED;
        union {
                uint32_t type;
                struct dump_load load;
                struct dump_move move;
        } it = { .type = DUMP_LOAD };

        if (!spool.file.open || spool.size == 0)
                return;

        memcpy(&it, record, size < sizeof(it) ? size : sizeof(it));
        if (it.type == DUMP_LOAD && size >= sizeof(it.load)) {
                write_gap(it.load.address, it.load.code_size, it.load.time);
        } else if (it.type == DUMP_MOVE && size >= sizeof(it.move)) {
                write_gap(it.move.old_address, it.move.code_size, it.move.time);
                write_gap(it.move.new_address, it.move.code_size, it.move.time);
        } else if (it.type == DUMP_LOAD || it.type == DUMP_MOVE) {
                write_gap(0, UINT64_MAX, dump_now());
        }
}

void spool_keep_open(void)
{
        UNNOTICED;

        if (!spool.file.open || descriptor_get(&spool.file) >= 0)
                return;

        bool was_read = spool.is_parents || daemon_is_following();
        spool.file.open = false;
        if (spool_open(spool.runtime) >= 0 &&
            append(&(struct iovec){ spool.header, sizeof(spool.header) }, 1, 0) && !was_read)
                write_gap(0, UINT64_MAX, dump_now());
}

static void measure_backlog(void)
{
        struct stat status;

        if ((spool.backlog < BACKLOG_MAX && spool.size - spool.measured < MEASURE_EVERY) ||
            fstat(spool.file.fd, &status) < 0)
                return;
        spool.backlog = (uint64_t)status.st_blocks * BLOCK_SIZE;
        spool.measured = spool.size;
}

bool spool_write(const struct iovec *parts, int n_parts)
{
        UNNOTICED;

        if (!spool.file.open)
                return false;
        if (spool.size == 0 && parts->iov_len >= sizeof(spool.header))
                memcpy(spool.header, parts->iov_base, sizeof(spool.header));

        measure_backlog();
        bool written = spool.backlog < BACKLOG_MAX &&
                       append(parts, n_parts, GAPS_CHANGES_MAX * sizeof(struct dump_gap));
        if (written)
                spool.gaps.count = 0;
        daemon_tend(spool.backlog < BACKLOG_TO_WAKE ? DAEMON_RECORD : DAEMON_BACKLOG);
        return written;
}

void spool_unmap(uint64_t address, uint64_t size, uint64_t time)
{
        UNNOTICED;
        struct dump_unmap record = {
                WIRE_DUMP_UNMAP, sizeof(record), time ?: dump_now(), { address, size }
        };

        if (spool.size > 0 && spool_owns(spool.file.fd) &&
            !spool_write(&(struct iovec){ &record, sizeof(record) }, 1))
                write_gap(address, size, record.time);
}

/* What a child writes there would count as its parent's. */
void spool_in_child(void)
{
        int fd = descriptor_get(&spool.file);
        int nowhere = fd >= 0 ? open("/dev/null", O_WRONLY | O_CLOEXEC) : -1;

        if (nowhere >= 0) {
                dup3(nowhere, fd, O_CLOEXEC);
                close(nowhere);
        }
        spool.file.open = false;
}

void spool_continue_in_child(void)
{
        int fd = descriptor_get(&spool.file);

        if (fd >= 0)
                close(fd);
        spool.is_parents = true;
}
