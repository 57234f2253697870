/* SPDX-License-Identifier: MIT */
#include "ctl/profile/perf.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/sysinfo.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "base/log.h"
#include "base/now.h"
#include "base/perfevent.h"
#include "base/text.h"
#include "perfdata/preamble.h"
#include "store/counter.h"

#define INTEL_PT_DEVICE "/sys/bus/event_source/devices/intel_pt"
#define OWN_WORDS_MAX 24
#define PAGES_TEXT_SIZE 24
#define STARTS_MAX 64
#define THREAD_FAILURES_MAX 5
#define GROWING_STARTS_MAX 8
#define ARGUMENT_MAX (128 * KIB) /* the kernel's MAX_ARG_STRLEN */
#define PERF_BUFFER_DEFAULT (512 * KIB)
#define PERF_WRONG_OPTION 129
#define PERF_GAVE_UP 255

void perf_note_events(struct perf_options *options, const char *text)
{
        const char *term = strstr(text, "intel_pt/");

        options->intel_pt |= strstr(text, "intel_pt") != NULL;
        options->own_call_graph |= strstr(text, "call-graph=") != NULL;
        options->call_graphs |= options->own_call_graph;
        /* A frequency would make a tracepoint count only some of its events. */
        options->own_rate |= fnmatch("@(cpu-clock|task-clock|cycles|cpu-cycles)?([:/]*([!,]))",
                                     text, FNM_EXTMATCH) != 0;

        /* The terms lie between two slashes. perf starts from tsc=1. */
        for (term = term ? strchr(term, '/') : ""; *term;) {
                term += 1 + strspn(term + 1, " ");
                if (text_has_prefix(term, "tsc="))
                        options->timeless = strtoul(term + strlen("tsc="), NULL, 0) == 0;
                term += strcspn(term, ",/");
                if (*term == '/')
                        break;
        }
}

/* The other kinds of address filter, start, stop and tracestop, exclude no code by themselves. */
void perf_note_filter(struct perf_options *options, const char *text)
{
        for (const char *word = text; (word = strstr(word, "filter ")); word++)
                options->filtered |= word == text || word[-1] == ' ' || word[-1] == ',';
}

/* This writes as much as perf's 4,000 samples a second do with its own, smaller copies. */
#define COPY_FREQUENCY "499"
#define COPY_BUFFER_MAX (8 * MIB)
#define COPY_BUFFERS_MAX (512 * MIB)

int perf_paranoia(void)
{
        char text[16];

        if (io_read_text(AT_FDCWD, "/proc/sys/kernel/perf_event_paranoid", text, sizeof(text)) < 0)
                return 0;
        return (int)strtol(text, NULL, 10);
}

static int explain_refusal(int error)
{
        int paranoid = perf_paranoia();

        if (paranoid > PERF_PARANOID_UNPRIVILEGED && error == -EACCES)
                return log_errno(error,
                                 "perf is refused, as kernel.perf_event_paranoid is %d; run as "
                                 "root, or allow it with 'sysctl kernel.perf_event_paranoid=%d'",
                                 paranoid, PERF_PARANOID_UNPRIVILEGED);
        return log_errno(error, "perf is refused: perf_event_open: %m; a container needs "
                                "CAP_PERFMON. 'jitdumpctl run' captures without perf");
}

int perf_check(bool intel_pt, bool *ret_converts_tsc)
{
        struct counter_facts counter;

        if (intel_pt && access(INTEL_PT_DEVICE, F_OK) < 0)
                return log_errno(-ENODEV, "this machine has no Intel PT (no " INTEL_PT_DEVICE
                                          "); leave out -e intel_pt to take samples instead");

        counter_probe(&counter);
        if (counter.perf_converts < 0)
                return explain_refusal(counter.perf_converts);
        if (intel_pt && !counter.perf_converts)
                return log_errno(-EOPNOTSUPP,
                                 "Intel PT needs TSC stamps, which perf cannot convert on this "
                                 "machine; leave out -e intel_pt to take samples instead");
        *ret_converts_tsc = counter.perf_converts;
        return 0;
}

/*
 * perf starts its workload once the events are enabled, and stops when that ends. With cat as the
 * workload, an echo shows that the recording is on, and closing the socket ends it. Returns whether
 * it is on.
 */
static int spawn_recorder(struct perf *perf, const char **argv)
{
        int ends[2];
        char echo;

        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
                return log_errno(negative_errno(), "cannot start perf: %m");

        CLEANUP(closep) int ours = ends[0];
        int r = child_fork(&perf->child, &(struct child_options){ .argv = (char *const *)argv,
                                                                  .helper = true,
                                                                  .stdio_fd = ends[1] });
        close(ends[1]);
        if (r < 0)
                return r;

        r = child_release(&perf->child);
        if (r < 0)
                return log_errno(
                        r, "cannot run perf: %m; install it (on Debian: apt install linux-perf)");
        perf->lifeline = steal_fd(&ours);

        /* perf's own output, if any, is text, and comes this way too. */
        send(perf->lifeline, "", 1, MSG_NOSIGNAL);
        while (child_await(&perf->child, perf->lifeline) && read(perf->lifeline, &echo, 1) == 1) {
                if (echo == '\0')
                        return true;
                fputc(echo, stderr);
        }
        return false;
}

static void list_threads(const pid_t *pids, size_t n_pids, glob_t *threads)
{
        for (size_t i = 0; i < n_pids; i++) {
                char pattern[32];

                snprintf(pattern, sizeof(pattern), "/proc/%d/task/*", pids[i]);
                glob(pattern, GLOB_APPEND | GLOB_NOSORT, NULL, threads);
        }
}

static bool any_has_ended(const glob_t *threads)
{
        for (size_t i = 0; i < threads->gl_pathc; i++)
                if (access(threads->gl_pathv[i], F_OK) < 0)
                        return true;
        return false;
}

/* What the attempts to start perf have come to. */
struct start {
        const char **argv, **end;
        const char *path;
        struct roster *roster;
        unsigned n_starts, n_thread_failures;
        bool was_late; /* it has been started again for new descendants */
        size_t n_threads;
        const char *cause;
};

/* Ends perf's words, of which the last -o and the last -p win. */
static void end_words(const struct start *start, const char *pids)
{
        const char **word = start->end;

        if (*pids) {
                *word++ = "-p";
                *word++ = pids;
        }
        if (start->n_thread_failures > 0)
                *word++ = "--synth=no";
        *word++ = "-o";
        *word++ = start->path;
        *word++ = "--";
        *word++ = "cat";
        *word = NULL;
}

/*
 * A child that is made while perf starts may be too late for its list, and too early to inherit its
 * events. That is worth one more start. One that does inherit them may not have been described.
 */
static int finish_start(struct perf *perf, struct start *start)
{
        const struct tree *members = &start->roster->members;
        size_t n_late = roster_add_new(start->roster);

        if (n_late > 0 && !start->was_late && start->n_starts < GROWING_STARTS_MAX) {
                start->was_late = true;
                kill(perf->child.pid, SIGKILL);
                closep(&perf->lifeline);
                child_wait_undisturbed(&perf->child);
                return -EAGAIN;
        }

        size_t n = start->n_thread_failures > 0 ? members->n_pids : n_late;
        int r = n > 0 ? preamble_write(start->path, members->pids + members->n_pids - n, n) : 0;
        if (r < 0)
                return log_errno(r, "cannot note the process's mappings beside %s: %m",
                                 start->path);
        roster_log(start->roster, n_late);
        return 0;
}

/*
 * perf gives up if a process on its list has ended. It does so in silence if a thread ends before
 * perf has described it, so after that we describe the processes. Such a thread may be too brief
 * for us to see.
 */
static bool is_worth_another_start(struct start *start, int status, const glob_t *threads)
{
        bool gave_up = status == W_EXITCODE(PERF_GAVE_UP, 0) && threads->gl_pathc > 0;
        bool first = gave_up && start->n_thread_failures++ == 0;

        start->cause = "";
        if (status != W_EXITCODE(PERF_WRONG_OPTION, 0) && roster_drop_ended(start->roster)) {
                start->cause = " while descendants kept ending; --no-descendants leaves them out";
                return start->n_starts < STARTS_MAX;
        }
        if (gave_up && any_has_ended(threads))
                start->cause = " while threads of the process kept ending";
        return (first || *start->cause) && start->n_thread_failures < THREAD_FAILURES_MAX;
}

/* Gives -EAGAIN for another start, or -ECHILD if perf fails for good. Neither is logged. */
static int start_once(struct perf *perf, struct start *start)
{
        CLEANUP(globfree) glob_t threads = { 0 };

        /* In the end only the long-lived are listed. The successors of the others inherit. */
        roster_drop_ended(start->roster);
        if (start->n_starts++ < GROWING_STARTS_MAX)
                roster_add_new(start->roster);

        CLEANUP(freep) char *pids = roster_format(start->roster);
        if (strlen(pids) >= ARGUMENT_MAX)
                return log_errno(-E2BIG, "%zu processes are too many to name to perf; use -a",
                                 start->roster->members.n_pids);
        list_threads(start->roster->members.pids, start->roster->members.n_pids, &threads);
        start->n_threads = threads.gl_pathc;
        end_words(start, pids);

        int r = spawn_recorder(perf, start->argv);
        if (r != 0)
                return r < 0 ? -ENOEXEC : finish_start(perf, start);
        closep(&perf->lifeline);
        return is_worth_another_start(start, child_stop(&perf->child), &threads) ? -EAGAIN
                                                                                 : -ECHILD;
}

static int start_recorder(struct perf *perf, struct start start, bool per_thread, bool has_command)
{
        struct rlimit files;
        int r;

        while ((r = start_once(perf, &start)) == -EAGAIN)
                continue;
        if (r != -ECHILD)
                return r;

        size_t needed = start.n_threads * (per_thread ? 1 : (size_t)get_nprocs());
        if (getrlimit(RLIMIT_NOFILE, &files) == 0 && needed > files.rlim_max)
                log_info("each event takes %zu descriptors for these %zu threads, but 'ulimit -Hn' "
                         "is %ju",
                         needed, start.n_threads, (uintmax_t)files.rlim_max);
        return log_errno(r, "perf did not start recording%s%s", start.cause,
                         has_command ? ", so the command was not run" : "");
}

static bool may_profile_kernel(void)
{
        CLEANUP(closep)
        int fd = perf_event_open_dummy((struct perf_event_attr){ .exclude_kernel = 0 });

        return fd >= 0;
}

bool perf_copies_stacks(const struct perf_options *options)
{
        return options->call_graphs && !options->own_call_graph && !options->intel_pt;
}

/* perf's own 512 KiB for each CPU hold seven copies. Larger buffers count as locked memory. */
static uint64_t choose_buffer_size(void)
{
        struct rlimit limit = { COPY_BUFFERS_MAX, COPY_BUFFERS_MAX }, old = { 0 };
        uint64_t n_cpus = (uint64_t)get_nprocs_conf(), size = COPY_BUFFER_MAX;

        getrlimit(RLIMIT_MEMLOCK, &old);
        if (old.rlim_cur < limit.rlim_cur && setrlimit(RLIMIT_MEMLOCK, &limit) < 0)
                limit = old;
        while (size > PERF_BUFFER_DEFAULT &&
               n_cpus * (size + (uint64_t)getpagesize()) > limit.rlim_cur)
                size /= 2;
        return size;
}

static const char **add_copy_words(const char **word, const struct perf_options *options,
                                   char pages_text[PAGES_TEXT_SIZE])
{
        *word++ = "--call-graph=dwarf," PERF_STACK_BYTES_MAX_TEXT;
        if (!options->own_rate)
                *word++ = "--freq=" COPY_FREQUENCY;
        if (!options->own_buffers) {
                snprintf(pages_text, PAGES_TEXT_SIZE, "-m%ju",
                         (uintmax_t)choose_buffer_size() / (uintmax_t)getpagesize());
                *word++ = pages_text;
        }
        return word;
}

static void tell_limits(const struct perf_options *options)
{
        if (options->per_thread)
                log_warning("--per-thread leaves out threads and processes that start later, and "
                            "a runtime may run its code in those");
        if (options->filtered)
                log_warning("an address filter can name only a file or the kernel, so the trace "
                            "will have no JIT code");
        if (options->snapshots)
                log_info("to take a snapshot: kill -USR2 %d", getpid());
}

int perf_start(struct perf *perf, const struct perf_options *options, bool monotonic, pid_t pid,
               const char *path)
{
        CLEANUP(freep)
        const char **argv = xcalloc(options->n_words + OWN_WORDS_MAX, sizeof(*argv));
        const char **word = argv;
        char pid_text[16], pages_text[PAGES_TEXT_SIZE];

        *word++ = "perf";
        *word++ = "record";
        /* Buffers for threads, unlike those for CPUs, get no times unless they are asked for. */
        *word++ = "-T";
        /* The kernel refuses even the attempt to walk its own stack. */
        if (options->call_graphs && !may_profile_kernel())
                *word++ = "--user-callchains";
        if (monotonic) {
                *word++ = "-k";
                *word++ = "mono";
        }
        if (!options->own_target) {
                snprintf(pid_text, sizeof(pid_text), "%d", pid);
                *word++ = "-p";
                *word++ = pid_text;
        }
        for (size_t i = 0; i < options->n_words; i++)
                *word++ = options->words[i];
        if (perf_copies_stacks(options))
                word = add_copy_words(word, options, pages_text);

        struct start start = { argv, word, path, .roster = options->roster };
        int r = start_recorder(perf, start, options->per_thread, pid != 0);
        if (r < 0)
                return r;
        perf->snapshots = options->snapshots;
        if (perf->snapshots)
                child_divert(SIGUSR2, &perf->child);
        tell_limits(options);
        return 0;
}

static int watch_snapshot_signal(void)
{
        sigset_t set;

        sigemptyset(&set);
        sigaddset(&set, SIGUSR2);
        return signalfd(-1, &set, SFD_CLOEXEC);
}

int perf_await(const struct perf *perf, uint64_t duration)
{
        CLEANUP(closep) int pidfd = pidfd_open(perf->child.pid, 0);
        CLEANUP(closep) int interrupts = child_watch_interrupts();
        CLEANUP(closep) int snapshots = perf->snapshots ? watch_snapshot_signal() : -1;
        struct pollfd events[] = { { snapshots, POLLIN, 0 },
                                   { pidfd, POLLIN, 0 },
                                   { interrupts, POLLIN, 0 } };
        uint64_t end = now_ns(CLOCK_MONOTONIC) + duration;
        struct signalfd_siginfo request;

        if (interrupts < 0)
                return interrupts;
        for (;;) {
                uint64_t left = excess_u64(end, now_ns(CLOCK_MONOTONIC));
                struct timespec timeout = timespec_of_ns(left);

                if (ppoll(events, N_ELEMENTS(events), &timeout, NULL) <= 0 || !events[0].revents ||
                    read(snapshots, &request, sizeof(request)) < 0)
                        return 0;
                kill(perf->child.pid, SIGUSR2);
        }
}

int perf_finish(struct perf *perf)
{
        closep(&perf->lifeline);

        /*
         * perf finishes its file before it dies of SIGINT or SIGTERM. It also imitates the death of
         * cat, which it terminates if it sees the command end first.
         */
        int status = child_wait_undisturbed(&perf->child);
        if (status == 0 ||
            (WIFSIGNALED(status) && (WTERMSIG(status) == SIGTERM || WTERMSIG(status) == SIGINT)))
                return 0;
        return log_errno(-ECHILD, "perf record %s, so the recording may end early",
                         WIFSIGNALED(status) ? "was killed" : "failed");
}

void perf_deinit(struct perf *perf)
{
        if (perf->snapshots)
                child_divert(0, NULL);
        if (perf->child.pid > 0)
                closep(&perf->lifeline);
        child_deinit(&perf->child);
}
