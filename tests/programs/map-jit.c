/* SPDX-License-Identifier: MIT */
/*
 * A JIT that knows only perf maps. It prints its arena's address, and answers each command with its
 * pid and CLOCK_MONOTONIC:
 *
 *   open stdio|fd   opens its map for appending; a stream gets a large buffer
 *   open again      the same by freopen() of its stream
 *   open fdopen     the same by fdopen() of a descriptor that does not append
 *   open empty      as with fd, but truncates it
 *   write HEX       writes these bytes to it
 *   by CALL         from now on with dprintf, pwrite, write to a dup, or write
 *   flush, close
 *   put SLOT BYTE   fills a slot of 256 bytes with a function, and the rest with that byte
 *   run SLOT MS     spends so much CPU time there
 *   fork            the child takes the commands until "exit"
 *   quit            ends by _Exit(), without an answer
 *   hide            ceases to be dumpable
 *   leave           ends the main thread, and another takes the commands
 *   exec            runs itself again, with an empty arena at the same address
 */
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define SLOT ((size_t)256)
#define ARENA (64 * SLOT)

/* They count their argument down to 0. */
#ifdef __aarch64__
static const uint32_t spin[] = { 0xf1000400, 0x54ffffe1, 0xd65f03c0 };
#else
static const uint8_t spin[] = { 0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3 };
#endif

static char *arena;
static FILE *stream;
static int fd = -1;
static char call[16] = "write";

static long long now(clockid_t clock)
{
        struct timespec time;

        clock_gettime(clock, &time);
        return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void open_map(const char *how)
{
        int flag = strcmp(how, "empty") == 0 ? O_TRUNC : O_APPEND;
        char path[32];

        snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
        if (strcmp(how, "again") == 0)
                stream = freopen(path, "a", stream);
        else if (strcmp(how, "fdopen") == 0)
                stream = fdopen(open(path, O_WRONLY), "a");
        else
                stream = strcmp(how, "stdio") == 0 ? fopen(path, "a") : NULL;
        fd = stream ? fileno(stream) : open(path, O_WRONLY | O_CREAT | flag, 0644);
        if (fd < 0 || (stream && fileno_unlocked(stream) != fd) ||
            (stream && setvbuf(stream, NULL, _IOFBF, 1 << 16) != 0))
                err(1, "%s", path);
}

static ssize_t write_text(const char *text, size_t size)
{
        if (strcmp(call, "dprintf") == 0)
                return dprintf(fd, "%.*s", (int)size, text);
        if (strcmp(call, "pwrite") == 0)
                return pwrite(fd, text, size, lseek(fd, 0, SEEK_END));
        if (strcmp(call, "dup") == 0)
                return write(dup2(fd, 100), text, size);
        return stream ? (ssize_t)fwrite(text, 1, size, stream) : write(fd, text, size);
}

static void write_hex(char *text)
{
        size_t size = strlen(text) / 2;

        for (size_t i = 0; i < size; i++)
                text[i] = (char)strtol((char[]){ text[2 * i], text[2 * i + 1], '\0' }, NULL, 16);
        if (write_text(text, size) != (ssize_t)size)
                err(1, "write");
}

static void put(char *code, int filler)
{
        memset(code, filler, SLOT);
        memcpy(code, spin, sizeof(spin));
        __builtin___clear_cache(code, code + SLOT);
}

static void run(char *code, long milliseconds)
{
        long long end = now(CLOCK_PROCESS_CPUTIME_ID) + milliseconds * 1000000;

        while (now(CLOCK_PROCESS_CPUTIME_ID) < end)
                ((void (*)(long))code)(1000000);
}

static void exec_again(void)
{
        char address[32];

        snprintf(address, sizeof(address), "%p", (void *)arena);
        execl("/proc/self/exe", "map-jit", address, NULL);
        err(1, "exec");
}

static void obey(const char *verb, char *word, long number)
{
        if (strcmp(verb, "open") == 0)
                open_map(word);
        else if (strcmp(verb, "write") == 0)
                write_hex(word);
        else if (strcmp(verb, "by") == 0)
                snprintf(call, sizeof(call), "%s", word);
        else if (strcmp(verb, "flush") == 0)
                fflush(stream);
        else if (strcmp(verb, "close") == 0)
                (void)(stream ? fclose(stream) : close(fd));
        else if (strcmp(verb, "put") == 0)
                put(arena + SLOT * strtoul(word, NULL, 10), (int)number);
        else if (strcmp(verb, "run") == 0)
                run(arena + SLOT * strtoul(word, NULL, 10), number);
        else if (strcmp(verb, "fork") == 0 && fork() > 0)
                wait(NULL);
        else if (strcmp(verb, "hide") == 0)
                prctl(PR_SET_DUMPABLE, 0);
        else if (strcmp(verb, "exec") == 0)
                exec_again();
        else if (strcmp(verb, "exit") == 0)
                exit(0);
        else if (strcmp(verb, "quit") == 0)
                _Exit(0);
}

static void *serve(void *unused)
{
        char *line = NULL;

        for (size_t size = 0; getline(&line, &size, stdin) > 0;) {
                const char *verb = strtok(line, " \n") ?: "";
                char *word = strtok(NULL, " \n") ?: (char[]){ "" };

                obey(verb, word, strtol(strtok(NULL, " \n") ?: "", NULL, 10));
                printf("%d %lld\n", getpid(), now(CLOCK_MONOTONIC));
                if (strcmp(verb, "leave") == 0 &&
                    pthread_create(&(pthread_t){ 0 }, NULL, serve, NULL) == 0)
                        pthread_exit(NULL);
        }
        free(line);
        exit(0);
}

int main(int argc, char **argv)
{
        arena = mmap(argc > 1 ? (void *)strtoul(argv[1], NULL, 16) : NULL, ARENA,
                     PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (arena == MAP_FAILED)
                err(1, "mmap");
        setvbuf(stdout, NULL, _IOLBF, 0);
        printf("%p\n", (void *)arena);

        serve(NULL);
}
