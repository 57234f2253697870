/* SPDX-License-Identifier: MIT */
#include "divert.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "daemon.h"
#include "handshake.h"
#include "seccomp.h"

/* The tracker knows this name, and does not count the runtime's mapping of it as code. */
#define MEMFD_NAME "jitdump-followed"

/* Runtimes open one dump at a time, under a lock of their own. */
static struct {
        struct descriptor file;
        const struct runtime *runtime;
        int refusal; /* CPython would otherwise ask again for each function */

        char capture[WIRE_CAPTURE_ID_SIZE]; /* in a forked child, at first the parent's */
        uint64_t fork_time;                 /* 0 unless so */
} dump;

static bool is_own_dump(const char *path)
{
        const char *name = path ? basename(path) : "";
        char own[32];

        if (strncmp(name, "jit-", strlen("jit-")) != 0)
                return false;
        snprintf(own, sizeof(own), "jit-%d.dump", getpid());
        return strcmp(name, own) == 0;
}

/* What a child writes there would count as its parent's, and CPython's would tear its records. */
static void leave_parents_dump(void)
{
        UNNOTICED;
        int fd = descriptor_get(&dump.file);
        int nowhere = fd >= 0 ? open("/dev/null", O_WRONLY | O_CLOEXEC) : -1;

        if (nowhere >= 0) {
                dup3(nowhere, fd, O_CLOEXEC);
                close(nowhere);
        }
        dump.file.open = false;
        dump.refusal = 0;
        dump.fork_time = dump.fork_time ?: clock_ns(CLOCK_MONOTONIC);
}

static void watch_forks(void)
{
        pthread_atfork(NULL, NULL, leave_parents_dump);
}

static int hand_over(const char *runtime, int fd)
{
        uint64_t stream = image_hash(clock_ns(CLOCK_MONOTONIC), (uint64_t)getpid());
        struct wire_hello hello = hello_make(WIRE_HELLO_DUMP, stream, WIRE_CLOCK_MONOTONIC);

        hello.dump_clock = hello_choose_dump_clock();
        snprintf(hello.runtime, sizeof(hello.runtime), "%s", runtime);
        if (dump.fork_time != 0) {
                memcpy(hello.parent, dump.capture, sizeof(hello.parent));
                hello.fork_clock = WIRE_CLOCK_MONOTONIC;
                hello.fork_time = dump.fork_time;
        }
        return daemon_hand_over(&hello, fd, dump.capture);
}

/* Fails with -ENOTCONN if the runtime is to have its own way. */
static int create_dump(const char *path)
{
        UNNOTICED;
        static pthread_once_t once = PTHREAD_ONCE_INIT;
        const char *name;
        const struct runtime *runtime = runtimes_identify(&name);
        struct descriptor file;
        unsigned sealing = runtime && runtime->survives_errors ? MFD_ALLOW_SEALING : 0;

        command_restore_variables();
        int r = -EPERM;
        if (seccomp_lets_connect())
                r = descriptor_adopt(&file, memfd_create(MEMFD_NAME, MFD_CLOEXEC | sealing));
        if (r < 0)
                return daemon_is_there() ? r : -ENOTCONN;

        r = hand_over(name, file.fd);
        if (r != -ENOTCONN && path && runtime && runtime->tidy)
                runtime->tidy(path);
        if (r < 0) {
                descriptor_close(&file);
                return r;
        }

        dump.file = file;
        dump.runtime = runtime;
        dump.fork_time = 0;
        pthread_once(&once, watch_forks);
        return file.fd;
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

int divert(const char *path)
{
        if (runtimes_is_stray_log(path))
                return create_sink();
        if (!is_own_dump(path))
                return NOT_DIVERTED;

        int r = dump.refusal ?: create_dump(path);
        if (r >= 0)
                return r;

        /* No record will come, at which to do this. */
        command_restore_copies(NULL);
        if (r == -ENOTCONN)
                return NOT_DIVERTED;

        /* A dump of the runtime's own would know none of the limits that the daemon has met. */
        dump.refusal = r;
        errno = -r;
        return -1;
}

int divert_again(void)
{
        /* A forked child may be writing out its parent's last bytes. */
        int r = dump.file.open ? create_dump(NULL) : -EBADF;

        if (r < 0)
                dump.file.open = false;
        return r;
}

const struct runtime *divert_owner(int fd)
{
        if (!dump.file.open || fd != dump.file.fd)
                return NULL;

        UNNOTICED;
        return descriptor_get(&dump.file) == fd ? dump.runtime : NULL;
}
