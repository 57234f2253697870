/* SPDX-License-Identifier: MIT */
/*
 * Runs a command, and single-steps each stretch: what a thread runs from one SIGUSR2 to the next.
 *
 *   -n STEPS  lets the rest of a stretch run freely after so many steps
 *   -p STEPS  after so many steps, waits for the command's other threads to rest, and for the
 *             parent to poll
 *   -s        keeps the parent stopped during each stretch
 *
 * A line of the log is EVENT MONOTONIC TSC THREAD ADDRESS BYTES, and the events are:
 *
 *   start, exit  the command's
 *   step         the thread is about to run what begins with these bytes
 *   signal, end  a signal, or the end of the stretch, came before the last step could run
 *
 * After each stretch, a line "file START-END" tells of each executable mapping of a file.
 */
#include <err.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define USAGE "usage: stepper [-n STEPS] [-p STEPS | -s] LOG COMMAND..."
#define INSTRUCTION_MAX 15
#define READING_TICKS_MAX 2000
#define PATIENCE_S 60
#define SPIN_S 10

struct stretch {
        bool open;
        pid_t thread; /* 0 while it runs freely */
        int memory;
        uint64_t address;
        long steps;
        cpu_set_t processors;
};

static long steps_max = LONG_MAX, pace;
static bool stop_parent;
static pid_t parent;
static FILE *log_file;

#ifdef __x86_64__
static uint64_t read_tsc(void)
{
        __builtin_ia32_lfence();
        return __builtin_ia32_rdtsc();
}

/* A pushf saves the trap flag of stepping, and its popf makes that flag the program's own. */
static void clear_trap_flag(pid_t thread)
{
        struct user_regs_struct registers;

        if (ptrace(PTRACE_GETREGS, thread, NULL, &registers) == 0) {
                registers.eflags &= ~0x100ULL;
                ptrace(PTRACE_SETREGS, thread, NULL, &registers);
        }
}
#else
static uint64_t read_tsc(void)
{
        return 0;
}

static void clear_trap_flag(pid_t thread)
{
}
#endif

static void log_event(const char *event, pid_t thread, uint64_t address, const char *bytes)
{
        struct timespec now;
        uint64_t tsc;

        /* The pair relates the two clocks, so nothing may come between them. */
        do {
                tsc = read_tsc();
                clock_gettime(CLOCK_MONOTONIC, &now);
        } while (read_tsc() - tsc > READING_TICKS_MAX);

        fprintf(log_file, "%s %jd%09ld %" PRIu64 " %d %" PRIx64 " %s\n", event,
                (intmax_t)now.tv_sec, now.tv_nsec, tsc, thread, address, bytes);
}

static void log_files(pid_t thread)
{
        char path[64], *line = NULL;
        size_t size = 0;

        snprintf(path, sizeof(path), "/proc/%d/maps", thread);
        FILE *maps = fopen(path, "re");
        if (!maps)
                err(1, "%s", path);
        while (getline(&line, &size, maps) > 0) {
                bool is_file = strchr(line, '/') && !strstr(line, "/memfd:");
                int range = (int)strcspn(line, " ");

                if ((is_file || strstr(line, "[vdso]")) && line[range + 3] == 'x')
                        fprintf(log_file, "file %.*s\n", range, line);
        }
        free(line);
        fclose(maps);
}

struct activity {
        long sleeps;           /* of the thread that has slept most often, which is the poller */
        bool stopped, running; /* all threads, and any */
};

static struct activity activity_of(pid_t pid)
{
        static const char sleeps[] = "voluntary_ctxt_switches:", state[] = "State:\t";
        struct activity activity = { .stopped = true };
        char line[256];
        glob_t threads;

        snprintf(line, sizeof(line), "/proc/%d/task/*/status", pid);
        if (glob(line, GLOB_NOSORT, NULL, &threads) != 0)
                errx(1, "process %d has gone", pid);
        for (size_t i = 0; i < threads.gl_pathc; i++) {
                FILE *status = fopen(threads.gl_pathv[i], "re");

                if (!status)
                        continue;
                long count = 0;
                while (fgets(line, sizeof(line), status)) {
                        if (strncmp(line, sleeps, strlen(sleeps)) == 0)
                                count = strtol(line + strlen(sleeps), NULL, 10);
                        if (strncmp(line, state, strlen(state)) == 0) {
                                activity.stopped &= line[strlen(state)] == 'T';
                                activity.running |= line[strlen(state)] == 'R';
                        }
                }
                if (count > activity.sleeps)
                        activity.sleeps = count;
                fclose(status);
        }
        globfree(&threads);
        return activity;
}

static void parent_be_patient(time_t since, const char *what)
{
        if (time(NULL) - since > PATIENCE_S)
                errx(1, "the parent does not %s", what);
        usleep(200);
}

/* A poller sleeps after each poll. So a busy machine slows the steps as much as the polls. */
static void parent_await_poll(void)
{
        static long seen;
        long sleeps;

        for (time_t since = time(NULL); (sleeps = activity_of(parent).sleeps) == seen;)
                parent_be_patient(since, "poll");
        seen = sleeps;
}

/*
 * Else chance decides whether a compiler's thread patches code just after this one ran it, and no
 * poll can tell that order. The wait ends by itself, as they may be spinning for this thread.
 */
static void await_other_threads(pid_t thread)
{
        for (time_t since = time(NULL); activity_of(thread).running && time(NULL) - since < SPIN_S;)
                usleep(1000);
}

static void parent_stop(void)
{
        kill(parent, SIGSTOP);
        for (time_t since = time(NULL); !activity_of(parent).stopped;)
                parent_be_patient(since, "stop");
}

static void parent_continue(void)
{
        if (stop_parent && getppid() == parent)
                kill(parent, SIGCONT);
}

static void share_processors(pid_t thread, const cpu_set_t *processors)
{
        if (sched_setaffinity(0, sizeof(*processors), processors) < 0 ||
            sched_setaffinity(thread, sizeof(*processors), processors) < 0)
                err(1, "sched_setaffinity");
}

static void stretch_begin(struct stretch *stretch, pid_t thread)
{
        char path[64];
        cpu_set_t here;

        *stretch = (struct stretch){ .open = true, .thread = thread };
        snprintf(path, sizeof(path), "/proc/%d/mem", thread);
        stretch->memory = open(path, O_RDONLY | O_CLOEXEC);
        if (stretch->memory < 0)
                err(1, "%s", path);
        if (stop_parent)
                parent_stop();

        /* A step is several times faster if it wakes no other processor. */
        sched_getaffinity(0, sizeof(stretch->processors), &stretch->processors);
        CPU_ZERO(&here);
        CPU_SET((size_t)sched_getcpu(), &here);
        share_processors(thread, &here);
}

static void stretch_let_go(struct stretch *stretch)
{
        if (!stretch->thread)
                return;
        log_event("end", stretch->thread, 0, "-");
        log_files(stretch->thread);
        share_processors(stretch->thread, &stretch->processors);
        close(stretch->memory);
        stretch->thread = 0;
        parent_continue();
}

static void stretch_step(struct stretch *stretch)
{
        static const char digits[] = "0123456789abcdef";
        char text[2 * INSTRUCTION_MAX + 1] = "-";
        struct __ptrace_syscall_info info;
        uint8_t code[INSTRUCTION_MAX];

        if (ptrace(PTRACE_GET_SYSCALL_INFO, stretch->thread, sizeof(info), &info) < 0)
                err(1, "cannot get the instruction pointer");

        /* A string instruction traps at each repetition. */
        if (info.instruction_pointer != stretch->address) {
                stretch->address = info.instruction_pointer;
                if (pace && stretch->steps % pace == 0) {
                        await_other_threads(stretch->thread);
                        parent_await_poll();
                }
                stretch->steps++;
        }

        ssize_t size = pread(stretch->memory, code, sizeof(code), (off_t)stretch->address);
        if (size <= 0)
                err(1, "cannot read at %" PRIx64, stretch->address);
        for (ssize_t i = 0; i < size; i++) {
                text[2 * i] = digits[code[i] >> 4];
                text[2 * i + 1] = digits[code[i] & 15];
        }
        log_event("step", stretch->thread, stretch->address, text);
        if (stretch->steps > steps_max)
                stretch_let_go(stretch);
}

/* Returns the signal that the thread is to get. */
static int stretch_take_signal(struct stretch *stretch, pid_t thread, int signal)
{
        switch (signal) {
        case SIGSTOP: /* as each new thread has */
                return 0;
        case SIGUSR2:
                if (stretch->open) {
                        stretch_let_go(stretch);
                        stretch->open = false;
                } else {
                        stretch_begin(stretch, thread);
                        stretch_step(stretch);
                }
                return 0;
        case SIGTRAP:
                if (thread == stretch->thread)
                        stretch_step(stretch);
                else
                        clear_trap_flag(thread);
                return 0;
        default:
                if (thread == stretch->thread)
                        log_event("signal", thread, 0, "-");
                return signal;
        }
}

/* Returns its wait status. */
static int follow(pid_t pid)
{
        struct stretch stretch = { 0 };
        int status;

        for (bool first = true;; first = false) {
                pid_t thread = waitpid(-1, &status, __WALL);

                if (thread < 0)
                        err(1, "waitpid");
                if (!WIFSTOPPED(status) && thread == pid)
                        return status;
                if (!WIFSTOPPED(status))
                        continue;
                if (first && ptrace(PTRACE_SETOPTIONS, pid, NULL,
                                    PTRACE_O_TRACECLONE | PTRACE_O_EXITKILL) < 0)
                        err(1, "cannot follow threads");

                bool is_event = status >> 16;
                long signal =
                        is_event ? 0 : stretch_take_signal(&stretch, thread, WSTOPSIG(status));

                /* This fails for a thread that another's exit has just killed. */
                ptrace(thread == stretch.thread ? PTRACE_SINGLESTEP : PTRACE_CONT, thread, NULL,
                       signal);
        }
}

int main(int argc, char **argv)
{
        for (int option; (option = getopt(argc, argv, "+n:p:s")) != -1;)
                if (option == 'n')
                        steps_max = strtol(optarg, NULL, 10);
                else if (option == 'p')
                        pace = strtol(optarg, NULL, 10);
                else if (option == 's')
                        stop_parent = true;
                else
                        errx(2, USAGE);
        if (argc - optind < 2 || steps_max <= 0 || pace < 0 || (pace && stop_parent))
                errx(2, USAGE);

        const char *path = argv[optind];
        char **command = argv + optind + 1;

        log_file = fopen(path, "we");
        if (!log_file)
                err(1, "%s", path);
        parent = getppid();

        pid_t pid = fork();
        if (pid < 0)
                err(1, "fork");
        if (pid == 0) {
                if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0)
                        execvp(command[0], command);
                err(127, "%s", command[0]);
        }
        atexit(parent_continue);

        log_event("start", pid, 0, "-");
        int status = follow(pid);
        log_event("exit", pid, 0, "-");
        if (fclose(log_file) != 0)
                err(1, "%s", path);
        return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
