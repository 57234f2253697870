/* SPDX-License-Identifier: MIT */
/*
 * Runs a command, and single-steps its main thread from one SIGUSR2 to the next. For each step in
 * memory that no file backs, it logs the monotonic time, the address and the bytes found there.
 */
#include <err.h>
#include <inttypes.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define INSTRUCTION_MAX 15
#define FILES_MAX 1024

struct tracee {
        pid_t pid;
        FILE *log;
        struct {
                uint64_t start, end;
        } files[FILES_MAX];
        size_t n_files;
};

static FILE *tracee_open(const struct tracee *tracee, const char *name)
{
        char path[64];

        snprintf(path, sizeof(path), "/proc/%d/%s", tracee->pid, name);
        FILE *file = fopen(path, "re");
        if (!file)
                err(1, "%s", path);
        return file;
}

/* Once for each stretch. A file that is mapped during it would only be logged needlessly. */
static void tracee_find_files(struct tracee *tracee)
{
        FILE *maps = tracee_open(tracee, "maps");
        char *line = NULL;
        size_t size = 0;

        tracee->n_files = 0;
        while (getline(&line, &size, maps) > 0) {
                bool is_file = strchr(line, '/') && !strstr(line, "/memfd:");
                char *rest;

                if (!(is_file || strstr(line, "[vdso]")) || strchr(line, ' ')[3] != 'x')
                        continue;
                if (tracee->n_files == FILES_MAX)
                        errx(1, "too many files are mapped");
                tracee->files[tracee->n_files].start = strtoull(line, &rest, 16);
                tracee->files[tracee->n_files++].end = strtoull(rest + 1, NULL, 16);
        }
        free(line);
        fclose(maps);
}

static void tracee_log_step(const struct tracee *tracee)
{
        struct __ptrace_syscall_info info;
        uint8_t code[INSTRUCTION_MAX];
        struct timespec now;

        if (ptrace(PTRACE_GET_SYSCALL_INFO, tracee->pid, sizeof(info), &info) < 0)
                err(1, "cannot get the instruction pointer");

        uint64_t address = info.instruction_pointer;
        for (size_t i = 0; i < tracee->n_files; i++)
                if (address >= tracee->files[i].start && address < tracee->files[i].end)
                        return;

        FILE *memory = tracee_open(tracee, "mem");
        ssize_t size = pread(fileno(memory), code, sizeof(code), (off_t)address);
        if (size <= 0)
                err(1, "cannot read at %" PRIx64, address);
        fclose(memory);

        clock_gettime(CLOCK_MONOTONIC, &now);
        fprintf(tracee->log, "%jd%09ld %" PRIx64 " ", (intmax_t)now.tv_sec, now.tv_nsec, address);
        for (ssize_t i = 0; i < size; i++)
                fprintf(tracee->log, "%02x", code[i]);
        fputc('\n', tracee->log);
}

/* A step is several times faster if it wakes no other processor. */
static void tracee_share_processor(const struct tracee *tracee)
{
        cpu_set_t here;

        CPU_ZERO(&here);
        CPU_SET((size_t)sched_getcpu(), &here);
        if (sched_setaffinity(0, sizeof(here), &here) < 0 ||
            sched_setaffinity(tracee->pid, sizeof(here), &here) < 0)
                err(1, "sched_setaffinity");
}

/* Returns its wait status. */
static int tracee_follow(struct tracee *tracee)
{
        bool stepping = false;
        int status;

        for (;;) {
                if (waitpid(tracee->pid, &status, 0) < 0)
                        err(1, "waitpid");
                if (!WIFSTOPPED(status))
                        return status;

                long signal = WSTOPSIG(status);
                if (signal == SIGUSR2) {
                        stepping = !stepping;
                        tracee_find_files(tracee);
                        tracee_share_processor(tracee);
                } else if (signal == SIGTRAP && stepping)
                        tracee_log_step(tracee);

                if (ptrace(stepping ? PTRACE_SINGLESTEP : PTRACE_CONT, tracee->pid, NULL,
                           signal == SIGUSR2 || signal == SIGTRAP ? 0 : signal) < 0)
                        err(1, "cannot resume");
        }
}

int main(int argc, char **argv)
{
        static struct tracee tracee;

        if (argc < 3)
                errx(2, "usage: stepper LOG COMMAND...");
        tracee.log = fopen(argv[1], "we");
        if (!tracee.log)
                err(1, "%s", argv[1]);

        tracee.pid = fork();
        if (tracee.pid < 0)
                err(1, "fork");
        if (tracee.pid == 0) {
                if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0)
                        execvp(argv[2], argv + 2);
                err(127, "%s", argv[2]);
        }

        int status = tracee_follow(&tracee);
        if (fclose(tracee.log) != 0)
                err(1, "%s", argv[1]);
        return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
