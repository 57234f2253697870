/* SPDX-License-Identifier: MIT */
#include "divert.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "daemon.h"
#include "perf-map.h"
#include "records.h"
#include "spool.h"
#include "text.h"

/* Runtimes open one dump at a time, under a lock of their own. NULL for one that we do not know. */
static const struct runtime *writer;

/* The number that it writes to, even after the program has closed that. */
static _Atomic int writers_fd = -1;

static bool is_own_dump(const char *path)
{
        const char *name = path ? basename(path) : "";
        char own[32];

        if (!begins_with(name, "jit-"))
                return false;
        snprintf(own, sizeof(own), "jit-%d.dump", getpid());
        return strcmp(name, own) == 0;
}

static void leave_parents_dump(void)
{
        UNNOTICED;

        if (writer && writer->continues_in_child) {
                records_continue_in_child();
                spool_continue_in_child();
        } else {
                records_reset(0);
                spool_in_child();
        }
        daemon_in_child();
}

static void watch_forks(void)
{
        pthread_atfork(daemon_before_fork, NULL, leave_parents_dump);
}

/* Fails with -ENOTCONN if the runtime is to have its own way. */
static int create_dump(const char *path)
{
        UNNOTICED;
        static pthread_once_t once = PTHREAD_ONCE_INIT;
        static const char *name;

        if (!writer)
                writer = runtimes_identify(&name);
        command_restore_variables();
        if (writer && writer->dump_is_the_users)
                return -ENOTCONN;

        int fd = spool_open(name);
        writers_fd = fd < 0 ? -1 : fd;
        if (fd != -ENOTCONN && writer && writer->on_diversion)
                writer->on_diversion(path);
        if (fd >= 0) {
                records_reset(writer && writer->header_flags ? writer->header_flags() : 0);
                pthread_once(&once, watch_forks);
        }
        return fd;
}

/* A regular file that takes no bytes. Given /dev/null, V8 would log to the standard output. */
static int create_sink(void)
{
        UNNOTICED;
        int fd = memfd_create("jitdump-sink", MFD_CLOEXEC | MFD_ALLOW_SEALING);

        if (fd < 0)
                return NOT_DIVERTED;
        fcntl(fd, F_ADD_SEALS, F_SEAL_GROW);
        return fd;
}

static int create_followed_sink(void)
{
        int fd = create_sink();

        if (fd >= 0)
                perf_map_follow(fd);
        return fd;
}

int divert(const char *path)
{
        if (runtimes_is_stray_log(path))
                return create_sink();
        if (perf_map_is_claimed() && perf_map_is_own(path))
                return create_followed_sink();
        return is_own_dump(path) ? divert_dump(path) : NOT_DIVERTED;
}

/* For a process that has locked itself in since we asked for its dump, which it will map. */
static int open_nowhere(void)
{
        UNNOTICED;
        int fd = open("/dev/zero", O_RDWR | O_CLOEXEC);

        return fd >= 0 ? fd : NOT_DIVERTED;
}

int divert_dump(const char *path)
{
        int r = create_dump(path);
        if (r >= 0)
                return r;

        /* No record will come, at which to do this. */
        command_restore_copies(NULL);
        if (r == -ENOTCONN)
                return daemon_dump_is_claimed() ? open_nowhere() : NOT_DIVERTED;
        errno = -r;
        return -1;
}

static bool never_flushes(void)
{
        return writer && writer->never_flushes;
}

FILE *divert_open_stream(int fd)
{
        return records_open(fd, !never_flushes());
}

bool divert_forbids_buffer(const FILE *stream)
{
        return records_descriptor(stream) >= 0 && never_flushes();
}

ssize_t divert_record(int fd, const struct iovec *parts, int n_parts)
{
        return fd >= 0 && fd == writers_fd && writer && writer->write_record
                       ? writer->write_record(parts, n_parts)
                       : 0;
}
