/* SPDX-License-Identifier: MIT */
#include "ctl/attach/attempts.h"

#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/sysinfo.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/now.h"
#include "base/proc.h"
#include "base/text.h"
#include "ctl/process/child.h"
#include "ctl/process/tree.h"

/* Each takes two descriptors. */
#define JOBS_MAX 256
/* For so long a job counts as the work of one CPU. After that it may well be waiting. */
#define BUSY_TIME NS_PER_S
/* To remove its files, a worker first sits out the wait for a JVM's socket. */
#define GRACE_TIME (15 * NS_PER_S)

/* Shared with a worker, which is a fork, so pointers to constants hold for both. */
struct report {
        struct attempt attempt;
        bool irrelevant;
};

struct job {
        pid_t worker; /* 0 if the job is free */
        int pidfd;
        int log_fd;
        uint64_t began, deadline;
        bool told_to_stop, overdue;
        struct report *report;
};

struct crew {
        struct attempts *attempts;
        const char *daemon_socket;
        bool call_stacks;
        struct report *reports;
        struct job jobs[JOBS_MAX];
        size_t n_jobs;
};

static void attempt(const struct crew *crew, struct report *report)
{
        CLEANUP(target_deinit) struct target target = { 0 };
        struct attempt *it = &report->attempt;
        struct recognition found = { 0 };

        /* Its pidfd comes first: whatever is done later is done to that process, or to none. */
        int r = target_init(&target, it->pid) ?: recognize_process(it->pid, &found);
        if (r != 0)
                recognize_command(it->command, &found);
        report->irrelevant = r == -ESRCH || !found.runtime->load_agent;
        if (report->irrelevant)
                return;

        it->result.runtime = found.runtime->name;
        if (r < 0) {
                it->outcome = r == -EACCES ? ATTEMPT_SKIPPED : ATTEMPT_FAILED;
                attach_log_closed(it->pid, r);
        } else if (attach_target(&target, &found, crew->daemon_socket, crew->call_stacks,
                                 &it->result) == 0) {
                it->outcome = it->result.stays ? ATTEMPT_ATTACHED : ATTEMPT_CAPTURED;
        } else if (proc_has_exited(target.pidfd)) {
                it->outcome = ATTEMPT_SKIPPED;
        }
}

/* What was arranged for an exit, such as stopping a private daemon, is the parent's to do. */
static void leave(void)
{
        _exit(EXIT_FAILURE);
}

static void leave_unrescued(void *userdata)
{
        leave();
}

static _Noreturn void run_worker(const struct crew *crew, const struct job *job)
{
        ON_OUT_OF_MEMORY(leave_unrescued, NULL);

        exit_unless_allocated(atexit(leave) == 0);
        signal(SIGTERM, SIG_DFL);
        prctl(PR_SET_PDEATHSIG, SIGTERM);

        /* One that cannot be killed must not keep our readers waiting either. */
        for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
                dup2(job->log_fd, fd);
        closefrom(STDERR_FILENO + 1);

        attempt(crew, job->report);
        _exit(EXIT_SUCCESS);
}

/* Passes over kernel threads and processes that have ended. */
static int start_job(struct crew *crew, pid_t pid)
{
        struct attempt it = { .pid = pid };
        struct proc_credentials credentials;
        struct proc_status status;
        size_t slot = 0;

        if (proc_read_status(pid, &status) < 0 || !status.has_memory ||
            proc_read_credentials(pid, &credentials) < 0 ||
            proc_read_command(pid, it.command, sizeof(it.command)) < 0)
                return 0;
        it.uid = credentials.uid;

        while (crew->jobs[slot].worker != 0)
                slot++;
        uint64_t now = now_ns(CLOCK_MONOTONIC);
        struct job job = { .log_fd = memfd_create("log", MFD_CLOEXEC),
                           .began = now,
                           .deadline = now + ATTEMPT_DEADLINE_S * NS_PER_S,
                           .report = &crew->reports[slot] };
        *job.report = (struct report){ .attempt = it };

        job.worker = job.log_fd < 0 ? -1 : fork();
        if (job.worker == 0)
                run_worker(crew, &job);
        if (job.worker < 0 || (job.pidfd = pidfd_open(job.worker, 0)) < 0) {
                int r = log_errno(negative_errno(), "cannot start a process: %m");

                if (job.worker > 0)
                        kill(job.worker, SIGTERM);
                closep(&job.log_fd);
                return r;
        }
        crew->jobs[slot] = job;
        crew->n_jobs++;
        return 0;
}

/* Makes one line of a worker's log, without the program's name. */
static void read_message(int log_fd, char *message, size_t size)
{
        const char *prefix = TEXT_PRINT(NAME_MAX + 3, "%s: ", program_invocation_short_name);
        char log[2048] = "", *rest = log;
        size_t length = 0;

        if (pread(log_fd, log, sizeof(log) - 1, 0) < 0)
                return;
        for (const char *line; length < size && (line = strsep(&rest, "\n")) && *line;) {
                line += text_has_prefix(line, prefix) ? strlen(prefix) : 0;
                length += (size_t)snprintf(message + length, size - length, "%s%s",
                                           length > 0 ? "; " : "", line);
        }
}

/* It does not wait: a worker that is stuck in the kernel outlasts even SIGKILL. */
static void finish_job(struct crew *crew, struct job *job)
{
        struct attempt it = job->report->attempt;
        bool failed = it.outcome == ATTEMPT_FAILED;

        kill(job->worker, SIGKILL);
        waitpid(job->worker, NULL, WNOHANG);
        read_message(job->log_fd, it.message, sizeof(it.message));
        if (failed && job->overdue)
                snprintf(it.message, sizeof(it.message), "process %d %s in %d s; it may be hung",
                         it.pid, it.result.runtime ? "did not answer" : "could not be looked into",
                         ATTEMPT_DEADLINE_S);
        else if (failed && !it.message[0])
                snprintf(it.message, sizeof(it.message), "attaching to process %d was cut short",
                         it.pid);

        /* Nothing is known of a process if we were interrupted while looking at it. */
        if (!job->report->irrelevant && (it.result.runtime || job->overdue || !job->told_to_stop))
                XAPPEND(crew->attempts->all, crew->attempts->n_all, it);
        closep(&job->pidfd);
        closep(&job->log_fd);
        job->worker = 0;
        crew->n_jobs--;
}

/* A worker has nothing to clean up before it knows the runtime. */
static void stop_job(struct job *job, uint64_t now)
{
        kill(job->worker, job->report->attempt.result.runtime ? SIGTERM : SIGKILL);
        job->told_to_stop = true;
        job->deadline = now + GRACE_TIME;
}

static bool has_room(const struct crew *crew)
{
        uint64_t now = now_ns(CLOCK_MONOTONIC);
        int n_busy = 0;

        for (const struct job *job = crew->jobs; job < crew->jobs + JOBS_MAX; job++)
                n_busy += job->worker != 0 && now < job->began + BUSY_TIME;
        return crew->n_jobs < JOBS_MAX && n_busy < get_nprocs();
}

/* Waits until a job ends, ceases to be busy or is due. Returns whether `interrupts` is readable. */
static bool tend_jobs(struct crew *crew, int interrupts)
{
        struct pollfd events[1 + JOBS_MAX] = { { interrupts, POLLIN, 0 } };
        struct job *jobs[1 + JOBS_MAX];
        uint64_t now = now_ns(CLOCK_MONOTONIC), next = UINT64_MAX;
        size_t n = 1;

        for (struct job *job = crew->jobs; job < crew->jobs + JOBS_MAX; job++) {
                uint64_t idle = job->began + BUSY_TIME;

                if (job->worker == 0)
                        continue;
                next = min_u64(next, now < idle ? idle : job->deadline);
                events[n] = (struct pollfd){ job->pidfd, POLLIN, 0 };
                jobs[n++] = job;
        }
        poll(events, n, (int)(excess_u64(next, now) / NS_PER_MS) + 1);

        now = now_ns(CLOCK_MONOTONIC);
        for (size_t i = 1; i < n; i++) {
                bool due = now >= jobs[i]->deadline;

                if (events[i].revents || (due && jobs[i]->told_to_stop)) {
                        finish_job(crew, jobs[i]);
                } else if (due) {
                        jobs[i]->overdue = true;
                        stop_job(jobs[i], now);
                }
        }
        return events[0].revents != 0;
}

static int run_jobs(struct crew *crew, const pid_t *pids, size_t n_pids)
{
        CLEANUP(closep) int interrupts = child_watch_interrupts();
        int r = interrupts < 0 ? interrupts : 0;

        for (size_t i = 0; r == 0 && (i < n_pids || crew->n_jobs > 0);) {
                if (i < n_pids && has_room(crew))
                        r = start_job(crew, pids[i++]);
                else if (tend_jobs(crew, interrupts))
                        r = log_errno(-EINTR, "interrupted while attaching");
        }

        for (struct job *job = crew->jobs; job < crew->jobs + JOBS_MAX; job++)
                if (job->worker != 0 && !job->told_to_stop)
                        stop_job(job, now_ns(CLOCK_MONOTONIC));
        while (crew->n_jobs > 0)
                tend_jobs(crew, -1);
        return r;
}

DEFINE_COMPARE(compare_attempts, struct attempt, pid)

int attempts_make(struct attempts *attempts, const pid_t *pids, size_t n_pids,
                  const char *daemon_socket, bool call_stacks)
{
        struct crew crew = { attempts, daemon_socket, .call_stacks = call_stacks };
        size_t size = JOBS_MAX * sizeof(*crew.reports);

        crew.reports = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        exit_unless_allocated(crew.reports != MAP_FAILED);

        int r = run_jobs(&crew, pids, n_pids);
        munmap(crew.reports, size);
        ARRAY_SORT(attempts->all, attempts->n_all, compare_attempts);
        return r;
}

int attempts_make_all(struct attempts *attempts, const char *daemon_socket, bool call_stacks)
{
        CLEANUP(tree_deinit) struct tree all = { 0 };

        int r = tree_add_all(&all);
        if (r < 0)
                return log_errno(r, "cannot read /proc: %m");
        return attempts_make(attempts, all.pids, all.n_pids, daemon_socket, call_stacks);
}

void attempts_deinit(struct attempts *attempts)
{
        free(attempts->all);
}

const struct attempt *attempts_find(const struct attempts *attempts, pid_t pid)
{
        return attempts->n_all == 0
                       ? NULL
                       : bsearch(&(struct attempt){ .pid = pid }, attempts->all, attempts->n_all,
                                 sizeof(*attempts->all), compare_attempts);
}
