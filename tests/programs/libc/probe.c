/* SPDX-License-Identifier: MIT */
/*
 * Built for any C library, it takes these steps from its arguments in turn:
 *
 *   ordinary      prints the results of calls that an adapter could spoil
 *   map NAME      makes a function, and names it in its perf map
 *   itt NAME      the same through the collector that the environment names
 *   load PATH     loads a library, and removes its file
 *   find NAME     prints whether the loader knows a library by that name
 *   wait          prints its pid, and waits for input
 *   exec ...      runs the rest
 */
#include <dlfcn.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define ITT_LOAD 13
#define CODE_SIZE 16

static void *echo(void *argument)
{
        return argument;
}

static void be_ordinary(void)
{
        pthread_t thread;
        void *result = NULL;

        printf("%s\n", dlerror() ?: "no error");

        /* POSIX's basename() would write to this constant. */
        int fd = open("/tmp/", O_WRONLY | O_CREAT, 0600);
        printf("%d %d\n", fd, errno);

        printf("%d\n", dlsym(RTLD_DEFAULT, "puts") == (void *)puts);
        printf("%s\n", dlsym(RTLD_NEXT, "no_such_function") ? "found" : dlerror());
        if (pthread_create(&thread, NULL, echo, &fd) == 0)
                pthread_join(thread, &result);
        printf("%d\n", result == &fd);
}

static void *make_code(void)
{
        void *code = mmap(NULL, CODE_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC,
                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

        if (code == MAP_FAILED)
                err(1, "mmap");
        return memset(code, 0xc3, CODE_SIZE);
}

static void name_in_map(const char *name)
{
        char path[32];

        snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
        FILE *map = fopen(path, "w");
        if (!map)
                err(1, "%s", path);
        fprintf(map, "%lx %x %s\n", (unsigned long)make_code(), CODE_SIZE, name);
        fclose(map);
        unlink(path);
}

static void *load(const char *path)
{
        void *library = dlopen(path, RTLD_NOW);

        if (!library)
                errx(1, "%s", dlerror());
        return library;
}

static void name_by_itt(const char *name)
{
        void *collector = load(getenv("INTEL_JIT_PROFILER64"));
        unsigned (*initialize)(void) = dlsym(collector, "Initialize");
        unsigned (*notify)(unsigned, void *) = dlsym(collector, "NotifyEvent");
        struct {
                unsigned id;
                const char *name;
                void *address;
                unsigned size, n_lines;
                void *rest[4];
        } method = { .id = 1, .name = name, .address = make_code(), .size = CODE_SIZE };

        if (initialize() != 1 || !notify(ITT_LOAD, &method))
                errx(1, "the collector has refused");
}

int main(int argc, char **argv)
{
        setvbuf(stdout, NULL, _IONBF, 0);
        for (char **word = argv + 1; *word; word++) {
                if (strcmp(*word, "ordinary") == 0) {
                        be_ordinary();
                } else if (strcmp(*word, "map") == 0) {
                        name_in_map(*++word);
                } else if (strcmp(*word, "itt") == 0) {
                        name_by_itt(*++word);
                } else if (strcmp(*word, "load") == 0) {
                        load(*++word);
                        unlink(*word);
                } else if (strcmp(*word, "find") == 0) {
                        puts(dlopen(*++word, RTLD_NOW | RTLD_NOLOAD) ? "known" : "unknown");
                } else if (strcmp(*word, "wait") == 0) {
                        printf("%d\n", getpid());
                        getchar();
                } else if (strcmp(*word, "exec") == 0) {
                        execvp(word[1], word + 1);
                        err(1, "%s", word[1]);
                } else {
                        errx(1, "no such step: %s", *word);
                }
        }
        return 0;
}
