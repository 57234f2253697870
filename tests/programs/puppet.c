/* SPDX-License-Identifier: MIT */
/* A runtime that does as its standard input says, and answers each line with one line. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/sched.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#include "forbid.h"
#include "jitdump.h"
#include "system.h"

#define WORDS_MAX 13
#define ERRNO_CANARY EDOM

static struct jitdump *handles[4];
static struct jitdump **handle = handles;
static char *words[WORDS_MAX + 1];

static bool is(const char *command)
{
        return strcmp(words[0], command) == 0;
}

static int64_t number(int index)
{
        return words[index] ? strtoll(words[index], NULL, 0) : 0;
}

static void *pointer(int index)
{
        return (void *)(uintptr_t)number(index);
}

/* Words are percent-encoded, and decoded in place. */
static char *text(int index)
{
        char *to = words[index];

        for (const char *from = to; *from; from++) {
                if (*from == '%') {
                        *to++ = (char)strtol((char[]){ from[1], from[2], 0 }, NULL, 16);
                        from += 2;
                } else {
                        *to++ = *from;
                }
        }
        *to = '\0';
        return words[index];
}

static uint64_t monotonic(void)
{
        struct timespec now;

        clock_gettime(CLOCK_MONOTONIC, &now);
        return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* PREFIX ADDRESS SIZE COUNT: functions side by side. Returns how many were accepted. */
static int64_t load_many(void)
{
        int64_t accepted = 0;

        for (int64_t i = 0; i < number(4); i++) {
                char name[128];

                snprintf(name, sizeof(name), "%s%" PRId64, words[1], i);
                accepted += jitdump_load(*handle, name, (char *)pointer(2) + i * number(3),
                                         (size_t)number(3)) == 0;
        }
        return accepted;
}

/* NAME ADDRESS SIZE BYTES FLAGS CLOCK TIMESTAMP, with the tables that were set before. */
static struct jitdump_code code = { .size = sizeof(code) };
static struct jitdump_line lines[64];
static struct jitdump_inline inlines[256];

static int load_code(void)
{
        code.name = text(1);
        code.address = pointer(2);
        code.code_size = (size_t)number(3);
        code.bytes = pointer(4);
        code.flags = (uint32_t)number(5);
        code.clock = (uint32_t)number(6);
        code.timestamp = (uint64_t)number(7);
        code.lines = lines;
        code.inlines = inlines;

        int r = jitdump_load_code(*handle, &code);
        while (code.n_lines > 0)
                free((void *)lines[--code.n_lines].file);
        while (code.n_inlines > 0) {
                free((void *)inlines[--code.n_inlines].name);
                free((void *)inlines[code.n_inlines].call_file);
        }
        code.eh_frame_size = 0;
        return r;
}

static pthread_barrier_t start_together;

static void *load_one(void *index)
{
        int64_t i = (intptr_t)index;
        char name[128];

        snprintf(name, sizeof(name), "%s%" PRId64, words[1], i);
        pthread_barrier_wait(&start_together);
        return (void *)(intptr_t)jitdump_load(*handle, name, (char *)pointer(2) + i * number(3),
                                              (size_t)number(3));
}

/* As load_many, with a thread for each function. Returns a bit for each that was accepted. */
static int64_t load_together(void)
{
        pthread_t threads[32];
        int64_t accepted = 0;

        pthread_barrier_init(&start_together, NULL, (unsigned)number(4));
        for (intptr_t i = 0; i < number(4); i++)
                if (pthread_create(&threads[i], NULL, load_one, (void *)i) != 0)
                        abort();
        for (int64_t i = 0; i < number(4); i++) {
                void *error;

                pthread_join(threads[i], &error);
                accepted |= (int64_t)!error << i;
        }
        pthread_barrier_destroy(&start_together);
        return accepted;
}

/* NAME ADDRESS SIZE, and the fields of the statistics in their order. */
static int load_statistics(void)
{
        struct jitdump_statistics statistics = { sizeof(statistics), text(4),    number(5),
                                                 number(6),          number(7),  number(8),
                                                 number(9),          number(10), number(11),
                                                 number(12) };

        return jitdump_load_code(*handle, &(struct jitdump_code){ .size = sizeof(code),
                                                                  .name = text(1),
                                                                  .address = pointer(2),
                                                                  .code_size = (size_t)number(3),
                                                                  .statistics = &statistics });
}

static bool call_library(int64_t *result)
{
        if (is("open"))
                *result = jitdump_open(
                        &(struct jitdump_options){ .size = sizeof(struct jitdump_options),
                                                   .runtime = text(1),
                                                   .socket_path = words[4] ? text(4) : NULL,
                                                   .ring_bytes = (size_t)number(2),
                                                   .wait_ms = number(3) },
                        handle);
        else if (is("load"))
                *result = jitdump_load(*handle, text(1), pointer(2), (size_t)number(3));
        else if (is("load_code"))
                *result = load_code();
        else if (is("load_statistics"))
                *result = load_statistics();
        else if (is("load_many"))
                *result = load_many();
        else if (is("load_together"))
                *result = load_together();
        else if (is("move"))
                *result = jitdump_move(*handle, pointer(1), pointer(2));
        else if (is("patch"))
                *result = jitdump_patch(*handle, pointer(1), NULL, (size_t)number(2));
        else if (is("unload"))
                *result = jitdump_unload(*handle, pointer(1));
        else if (is("unload_at"))
                *result = jitdump_unload_at(*handle, pointer(1), number(2), (uint64_t)number(3));
        else if (is("poll"))
                *result = jitdump_poll(*handle);
        else if (is("flush"))
                *result = jitdump_flush(*handle, (int)number(1));
        else if (is("close"))
                jitdump_close(*handle), *handle = NULL;
        else
                return false;
        return true;
}

/* The child takes its orders from the socket at that path. It has the wanted pid, unless that is 0.
 */
static int64_t fork_puppet(const char *path, pid_t wanted)
{
        struct sockaddr_un address = { .sun_family = AF_UNIX };
        struct clone_args arguments = { .exit_signal = SIGCHLD,
                                        .set_tid = (uintptr_t)&wanted,
                                        .set_tid_size = 1 };
        long pid = wanted ? syscall(SYS_clone3, &arguments, sizeof(arguments)) : fork();

        if (pid != 0)
                return pid;

        int fd = socket(AF_UNIX, SOCK_STREAM, 0);
        snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
        if (connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
                _exit(1);
        dup2(fd, STDIN_FILENO);
        dup2(fd, STDOUT_FILENO);
        close(fd);
        return 0;
}

/* As a runtime that tidies up would: all descriptors come to mean one file of its own. */
static int64_t reuse_descriptors(const char *path)
{
        close_range(3, ~0U, 0);
        for (int i = 0; i < 16; i++)
                if (open(path, O_RDWR | O_CREAT, 0644) < 0)
                        return -1;
        return 0;
}

#ifdef __aarch64__
/* 1: subs x0, x0, #1; b.ne 1b; ret */
static const uint32_t loop[] = { 0xf1000400, 0x54ffffe1, 0xd65f03c0 };
#else
/* 1: dec %rdi; jnz 1b; ret */
static const uint8_t loop[] = { 0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3 };
#endif

static void run_loop(void *address, int64_t ms)
{
        __builtin___clear_cache(address, (char *)address + sizeof(loop));
        for (clock_t end = clock() + ms * (CLOCKS_PER_SEC / 1000); clock() < end;)
                ((void (*)(unsigned long))address)(1000000);
}

static void write_hex(char *to, const char *hex)
{
        for (; *hex; hex += 2)
                *to++ = (char)strtol((char[]){ hex[0], hex[1], 0 }, NULL, 16);
}

/* ADDRESS SIZE COUNT: takes all access from every other piece of that size. */
static int split(void)
{
        for (int64_t i = 0; i < number(3); i++)
                if (mprotect((char *)pointer(1) + 2 * i * number(2), (size_t)number(2), PROT_NONE) <
                    0)
                        return -1;
        return 0;
}

static int64_t call_system(void)
{
        if (is("map"))
                return (intptr_t)mmap(
                        pointer(2), (size_t)number(1), PROT_READ | PROT_WRITE | PROT_EXEC,
                        MAP_PRIVATE | MAP_ANONYMOUS | (number(2) ? MAP_FIXED : 0), -1, 0);
        if (is("unmap"))
                return munmap(pointer(1), (size_t)number(2));
        if (is("remap"))
                return (intptr_t)mremap(pointer(1), (size_t)number(2), (size_t)number(3),
                                        (int)number(4), pointer(5));
        if (is("protect"))
                return mprotect(pointer(1), (size_t)number(2), (int)number(3));
        if (is("split"))
                return split();
        if (is("fill"))
                return memset(pointer(1), (int)number(3), (size_t)number(2)), 0;
        if (is("write"))
                return write_hex(pointer(1), words[2]), 0;
        if (is("call"))
                return ((void (*)(int64_t))pointer(1))(number(2)), 0;
        if (is("syscall"))
                return syscall(number(1), number(2), number(3), number(4), number(5), number(6),
                               number(7));
        if (is("use"))
                return handle = &handles[number(1)], 0;
        if (is("line"))
                return lines[code.n_lines++] =
                               (struct jitdump_line){ .file = strdup(text(1)),
                                                      .offset = (uint32_t)number(2),
                                                      .line = (uint32_t)number(3),
                                                      .inlined = (uint32_t)number(4) },
                       0;
        if (is("inline"))
                return inlines[code.n_inlines++] =
                               (struct jitdump_inline){ strdup(text(1)),
                                                        *text(2) ? strdup(words[2]) : NULL,
                                                        (uint32_t)number(3), (uint32_t)number(4) },
                       0;
        if (is("eh_frame"))
                return code.eh_frame = pointer(1), code.eh_frame_size = (size_t)number(2), 0;
        if (is("fork"))
                return fork_puppet(text(1), (pid_t)number(2));
        if (is("make_loop"))
                return memcpy(pointer(1), loop, sizeof(loop)), (int64_t)sizeof(loop);
        if (is("run_loop"))
                return run_loop(pointer(1), number(2)), 0;
        if (is("exec"))
                return execl(text(1), "puppet", (char *)NULL);
        if (is("setuid"))
                return setgid((gid_t)number(1)) < 0 ? -1 : setuid((uid_t)number(1));
        if (is("forbid"))
                return forbid((uint32_t)number(1), (uint32_t)number(2));
        if (is("dumpable"))
                return prctl(PR_SET_DUMPABLE, number(1));
        if (is("reuse_descriptors"))
                return reuse_descriptors(text(1));
        if (is("now"))
                return 0;
        abort();
}

static void obey(void)
{
        if (is("status")) {
                struct jitdump_status status = { .size = sizeof(status) };

                jitdump_get_status(*handle, &status);
                printf("%u %d %" PRIu64 " [%s] %s\n", status.state, status.error, status.lost,
                       status.capture, status.message);
                return;
        }

        uint64_t ns_before = monotonic(), ticks_before = counter_read();
        int64_t result = 0;

        errno = ERRNO_CANARY;
        if (!call_library(&result))
                result = call_system();
        else if (errno != ERRNO_CANARY)
                abort();

        uint64_t ticks_after = counter_read();
        printf("%" PRId64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", result,
               ticks_before, ticks_after, ns_before, monotonic());
}

int main(void)
{
        char *line = NULL;
        size_t capacity = 0;

        signal(SIGCHLD, SIG_IGN);
        printf("%d\n", getpid());
        while (fflush(stdout) == 0 && getline(&line, &capacity, stdin) > 0) {
                char *rest = line;

                line[strlen(line) - 1] = '\0';
                for (int i = 0; i < WORDS_MAX; i++)
                        words[i] = strsep(&rest, " ");
                obey();
        }
        /* Without closing anything, as most runtimes end; nor can the leak checker run in a
         * sandbox. */
        _exit(0);
}
