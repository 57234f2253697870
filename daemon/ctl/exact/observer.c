/* SPDX-License-Identifier: MIT */
#include "ctl/exact/observer.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/now.h"
#include "ctl/exact/family.h"
#include "ctl/exact/subject.h"
#include "ctl/process/thread.h"

/* However much code there is, the poller takes half of a spare CPU, or else a seventh of one. */
#define REST_PER_WORK_SPARE 1
#define REST_PER_WORK_BUSY 6
#define REST_MIN (500 * NS_PER_US)

#define FAMILY_INTERVAL (10 * NS_PER_MS)
#define RETRY_INTERVAL NS_PER_S
#define SNAPSHOTS_MAX (2 * GIB / sizeof(struct snapshot))

#define RIGHTS_NEEDED                                                                              \
        "that takes the rights of a debugger: root, or the same user where "                       \
        "kernel.yama.ptrace_scope allows it"

struct observer {
        enum clock_kind dump_clock;
        pthread_t poller, reporter;

        pthread_mutex_t lock; /* for all that follows */
        pthread_cond_t news;  /* for the reporter: a subject has come or ended */
        struct family family;
        size_t turn; /* of the members without a subject */
        TAILQ_HEAD(, subject) subjects;
        bool stop_polling, stop_reporting;
};

static void end_subject(struct observer *observer, struct member *member)
{
        member->looked = member->subject->memory.covered;
        STEAL(member->subject)->ended = true;
        pthread_cond_signal(&observer->news);
}

/* A daemon that has restarted, or a child that has no capture yet, is worth another try. */
static void give_up(struct member *member, int error, const char *cause)
{
        bool lasts = error == -EPERM || error == -EACCES || error == -ENOMEM || error == -EBADMSG ||
                     error == -EDQUOT;

        if (error == -ESRCH)
                return;
        member->rest_until = lasts ? TIME_NEVER
                             : error == -ECONNRESET && !member->warned
                                     ? 0
                                     : now_ns(CLOCK_MONOTONIC) + RETRY_INTERVAL;
        member->looked = (struct anchor){ 0 };
        if (error != -EAGAIN && !member->warned)
                log_warning("the code of process %d is not exact %s: %s", member->pid,
                            lasts ? "from here on" : "for a while", cause);
        member->warned |= error != -EAGAIN;
}

static int look_for_code(struct observer *observer, struct member *member)
{
        struct anchor now = memory_now();

        if (monotonic_of(&member->looked) == 0)
                member->looked = now;
        int r = memory_has_code(member->pid);
        if (r <= 0) {
                member->looked = now;
                return r;
        }

        r = subject_new(member->pid, member->pidfd, member->looked, &observer->lock,
                        &member->subject);
        if (r == 0) {
                TAILQ_INSERT_TAIL(&observer->subjects, member->subject, link);
                pthread_cond_signal(&observer->news);
        }
        return r;
}

static void look_at(struct observer *observer, struct member *member)
{
        int r = look_for_code(observer, member);

        if (r < 0)
                give_up(member, r,
                        r == -EACCES ? "its memory may not be read; " RIGHTS_NEEDED : strerror(-r));
}

/* Most have no JIT and never will, so only one gets a look at a time. */
static void look_at_next_member(struct observer *observer)
{
        struct family *family = &observer->family;

        for (size_t i = 0; i < family->n_members; i++) {
                struct member *member = &family->members[observer->turn++ % family->n_members];

                if (member->subject || member->rest_until > now_ns(CLOCK_MONOTONIC))
                        continue;
                look_at(observer, member);
                return;
        }
}

static uint64_t count_snapshots(const struct observer *observer)
{
        const struct subject *subject;
        uint64_t count = 0;

        TAILQ_FOREACH(subject, &observer->subjects, link)
                count += subject->memory.n_snapshots;
        return count;
}

/* Returns whether a sweep is still under way. */
static bool poll_member(struct observer *observer, struct member *member)
{
        if (!member->subject)
                return false;

        uint64_t before = member->subject->memory.n_snapshots;
        int r = memory_poll(&member->subject->memory);
        if (r >= 0 && member->subject->memory.n_snapshots > before &&
            count_snapshots(observer) > SNAPSHOTS_MAX)
                r = -ENOMEM;
        if (r < 0) {
                end_subject(observer, member);
                give_up(member, r, "the copies of all JIT memory that is watched may take 2 GiB");
        }
        return r == 0;
}

static void finish_sweep(struct observer *observer, struct member *member)
{
        while (poll_member(observer, member))
                continue;
}

/* The fourth field counts the threads that could run now, of which this is one. */
static bool has_spare_cpu(void)
{
        char text[128], *slash;
        cpu_set_t allowed;

        if (io_read_text(AT_FDCWD, "/proc/loadavg", text, sizeof(text)) < 0 ||
            !(slash = strchr(text, '/')) || sched_getaffinity(0, sizeof(allowed), &allowed) < 0)
                return false;
        *slash = '\0';
        return strtol(strrchr(text, ' ') ?: text, NULL, 10) <= CPU_COUNT(&allowed);
}

static void *poll_all(void *userdata)
{
        struct observer *observer = userdata;
        struct family *family = &observer->family;

        pthread_mutex_lock(&observer->lock);
        for (uint64_t worked = 0; !observer->stop_polling;) {
                struct anchor now = memory_now();

                if (monotonic_of(&now) - monotonic_of(&family->looked) > FAMILY_INTERVAL)
                        family_update(family, now);
                look_at_next_member(observer);
                for (size_t i = 0; i < family->n_members; i++)
                        poll_member(observer, &family->members[i]);
                pthread_mutex_unlock(&observer->lock);

                uint64_t work = now_ns(CLOCK_THREAD_CPUTIME_ID) - worked;
                uint64_t rest =
                        max_u64(work * (has_spare_cpu() ? REST_PER_WORK_SPARE : REST_PER_WORK_BUSY),
                                REST_MIN);
                worked += work;
                sleep_ns(rest);
                pthread_mutex_lock(&observer->lock);
        }

        /* The sweep that is under way began before we were told. */
        for (size_t i = 0; i < family->n_members; i++) {
                finish_sweep(observer, &family->members[i]);
                finish_sweep(observer, &family->members[i]);
                if (family->members[i].subject)
                        end_subject(observer, &family->members[i]);
        }
        pthread_mutex_unlock(&observer->lock);
        return NULL;
}

static void remove_subject(struct observer *observer, struct subject *subject, int error,
                           const char *cause)
{
        struct member gone = { .pid = subject->memory.pid };
        struct member *member = family_find(&observer->family, gone.pid) ?: &gone;

        if (member->subject == subject)
                end_subject(observer, member);
        if (error < 0)
                give_up(member, error, cause);
        TAILQ_REMOVE(&observer->subjects, subject, link);
        subject_free(subject);
}

static void serve(struct observer *observer, struct subject *subject)
{
        bool last = subject->ended;
        struct error error;
        int r = 0;

        pthread_mutex_unlock(&observer->lock);
        if (!subject->path)
                r = subject_connect(subject, observer->dump_clock, &error);
        if (r == 0 && (last || subject->due <= now_ns(CLOCK_MONOTONIC)))
                r = subject_report(subject, last, &error);
        if (subject->path && (r == -EAGAIN || r == -EPIPE || r == -ECONNRESET || r == -ESRCH))
                r = error_set(&error, -ECONNRESET,
                              "the changes of the last seconds are lost, as it has changed its "
                              "credentials or the daemon has gone");
        pthread_mutex_lock(&observer->lock);
        if (r < 0 || last)
                remove_subject(observer, subject, r, error.message);
}

static uint64_t due_time(const struct subject *subject)
{
        return !subject->path ? 0 : subject->ended ? 1 : subject->due;
}

static void *report_all(void *userdata)
{
        struct observer *observer = userdata;

        pthread_mutex_lock(&observer->lock);
        while (!observer->stop_reporting || !TAILQ_EMPTY(&observer->subjects)) {
                struct subject *next = TAILQ_FIRST(&observer->subjects), *subject;

                TAILQ_FOREACH(subject, &observer->subjects, link)
                        if (due_time(subject) < due_time(next))
                                next = subject;
                if (!next)
                        pthread_cond_wait(&observer->news, &observer->lock);
                else if (due_time(next) <= now_ns(CLOCK_MONOTONIC))
                        serve(observer, next);
                else
                        pthread_cond_clockwait(&observer->news, &observer->lock, CLOCK_MONOTONIC,
                                               (struct timespec[]){ timespec_of_ns(next->due) });
        }
        pthread_mutex_unlock(&observer->lock);
        return NULL;
}

static void observer_free(struct observer *observer)
{
        for (struct subject *subject; (subject = TAILQ_FIRST(&observer->subjects));)
                remove_subject(observer, subject, 0, NULL);
        family_deinit(&observer->family);
        free(observer);
}

DEFINE_CLEANUP(struct observer *, observer_free)

static int add_first_member(struct observer *observer, pid_t pid)
{
        struct error error;

        int r = memory_check_rights(pid) ?: family_add(&observer->family, pid, memory_now());
        struct member *member = family_find(&observer->family, pid);
        if (member && !member->subject)
                r = look_for_code(observer, member);
        if (r == -ESRCH)
                return log_errno(r, "there is no process %d", pid);
        if (r < 0 || !member)
                return log_errno(r,
                                 "exact code needs the memory of process %d, which cannot be read: "
                                 "%m; " RIGHTS_NEEDED ". To go without, add --no-exact-code",
                                 pid);

        if (member->subject && !member->subject->path)
                r = subject_connect(member->subject, observer->dump_clock, &error);
        if (r < 0)
                return log_errno(r,
                                 "cannot add exact code to the capture of process %d: %s. To go "
                                 "without, add --no-exact-code",
                                 pid, error.message);
        finish_sweep(observer, member);
        return 0;
}

static void add_optional_member(struct observer *observer, pid_t pid)
{
        struct error error;

        int r = family_add(&observer->family, pid, memory_now());
        struct member *member = family_find(&observer->family, pid);
        if (!member) {
                give_up(&(struct member){ .pid = pid }, r, strerror(-r));
                return;
        }

        look_at(observer, member);
        if (member->subject)
                r = subject_connect(member->subject, observer->dump_clock, &error);
        if (r == -EAGAIN)
                log_warning("the code of process %d is not exact until it reports some: %s", pid,
                            error.message);
        if (r < 0)
                remove_subject(observer, member->subject, r, error.message);
        finish_sweep(observer, member);
}

static int start_thread(pthread_t *ret_thread, void *(*run)(void *), struct observer *observer)
{
        int r = thread_start(ret_thread, run, observer);

        return r < 0 ? log_errno(r, "cannot start a thread for exact code: %m") : 0;
}

static void stop_thread(struct observer *observer, pthread_t thread, bool *stop)
{
        pthread_mutex_lock(&observer->lock);
        *stop = true;
        pthread_cond_signal(&observer->news);
        pthread_mutex_unlock(&observer->lock);
        pthread_join(thread, NULL);
}

int observer_start(struct observer_scope scope, enum clock_kind dump_clock,
                   struct observer **ret_observer)
{
        CLEANUP(observer_freep) struct observer *observer = xcalloc(1, sizeof(*observer));
        int r = 0;

        *observer = (struct observer){ .dump_clock = dump_clock,
                                       .family.closed = scope.no_descendants,
                                       .lock = PTHREAD_MUTEX_INITIALIZER,
                                       .news = PTHREAD_COND_INITIALIZER,
                                       .subjects = TAILQ_HEAD_INITIALIZER(observer->subjects) };
        family_update(&observer->family, memory_now());
        for (size_t i = 0; r == 0 && i < scope.n_pids; i++) {
                if (i < scope.n_pids - scope.n_optional)
                        r = add_first_member(observer, scope.pids[i]);
                else
                        add_optional_member(observer, scope.pids[i]);
        }
        if (r == 0)
                r = start_thread(&observer->poller, poll_all, observer);
        if (r < 0)
                return r;

        r = start_thread(&observer->reporter, report_all, observer);
        if (r < 0)
                stop_thread(observer, observer->poller, &observer->stop_polling);
        else
                *ret_observer = STEAL(observer);
        return r;
}

void observer_finish(struct observer *observer)
{
        if (!observer)
                return;
        stop_thread(observer, observer->poller, &observer->stop_polling);
        stop_thread(observer, observer->reporter, &observer->stop_reporting);
        observer_free(observer);
}
