/* SPDX-License-Identifier: MIT */
#include "ctl/profile/session.h"

#include <sys/resource.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/log.h"
#include "ctl/attach/attempts.h"
#include "ctl/cli/control.h"
#include "ctl/launch/environment.h"
#include "ctl/launch/launch.h"
#include "ctl/maps/followers.h"
#include "ctl/profile/naming.h"
#include "ctl/profile/perf.h"
#include "ctl/profile/workspace.h"

static int name_code(const struct session *session, struct workspace *workspace)
{
        CLEANUP(inject_report_deinit) struct inject_report report = { 0 };
        struct inject_options injection = { .input = workspace->recording,
                                            .output = session->output,
                                            .unwind = perf_copies_stacks(&session->perf) };

        /* perf follows later threads only together with later children. */
        if (session->no_descendants)
                injection.only_pids = &session->processes.set;

        int r = workspace_set_aside(session->output) ?: naming_inject(injection, &report);
        if (r < 0) {
                workspace_keep_raw(workspace);
                return r;
        }
        workspace_remove(workspace);
        if (!session->no_cache)
                naming_cache(&report);

        struct unnamed_context unnamed = { &session->pids, &session->attempts,
                                           perf_copies_stacks(&session->perf) };
        naming_log(&report, session->output, session->perf.own_target ? &unnamed : NULL);
        return 0;
}

static enum clock_kind choose_clock(const struct session *session, const json_object *status)
{
        enum clock_kind asked =
                session->command ? session->setup.clock ?: environment_clock() : CLOCK_KIND_NONE;

        return session->perf.intel_pt ? CLOCK_KIND_COUNTER : asked ?: control_clock(status);
}

static void warn_of_unattached(const struct session *session)
{
        for (size_t i = 0; i < session->roster.members.n_pids; i++) {
                pid_t pid = session->roster.members.pids[i];

                if (attach_is_needed(pid))
                        log_warning("process %d is not captured, so its JIT code will have no "
                                    "names; to attach to it, give a duration in place of the "
                                    "command: jitdumpctl record %s-p %d --duration 10",
                                    pid, perf_copies_stacks(&session->perf) ? "-g " : "", pid);
        }
}

static void log_attached(const struct session *session, pid_t pid,
                         const struct attach_result *result)
{
        static const char *last_warning;

        if (result->stays)
                log_info("attached to process %d; stays loaded: %s", pid, result->stays);
        if (result->stack_warning && result->stack_warning != last_warning &&
            session->perf.call_graphs)
                log_message(perf_copies_stacks(&session->perf) ? LOG_INFO : LOG_WARNING, "%s",
                            last_warning = result->stack_warning);
}

/* One that has no way in gets a warning, as its other code is still worth a profile. */
static int attach_named(const struct session *session, const char *daemon_socket)
{
        for (size_t i = 0; i < session->roster.n_named; i++) {
                pid_t pid = session->roster.members.pids[i];
                struct attach_result result;
                struct recognition found;

                if (!session->no_descendants && recognize_process(pid, &found) == 0 &&
                    recognize_is_master(pid, &found))
                        continue;

                int r = attach_process(pid, daemon_socket, perf_copies_stacks(&session->perf),
                                       LOG_WARNING, &result);
                if (r == 0)
                        log_attached(session, pid, &result);
                else if (r != -ENOTTY)
                        return r;
        }
        return 0;
}

/* The whole machine, or the descendants. The failure of one is no reason to give up. */
static int attach_others(struct session *session, const char *daemon_socket)
{
        const struct tree *members = &session->roster.members;
        bool call_stacks = perf_copies_stacks(&session->perf);
        int r = 0;

        if (session->attach)
                r = attempts_make_all(&session->attempts, daemon_socket, call_stacks);
        else if (!session->command && members->n_pids > session->roster.n_named)
                r = attempts_make(&session->attempts, members->pids + session->roster.n_named,
                                  members->n_pids - session->roster.n_named, daemon_socket,
                                  call_stacks);

        for (size_t i = 0; i < session->attempts.n_all; i++) {
                const struct attempt *it = &session->attempts.all[i];

                log_attached(session, it->pid, &it->result);
                if (it->outcome <= ATTEMPT_SKIPPED)
                        log_warning("%s", it->message);
                else if (it->message[0])
                        log_info("%s", it->message);
        }
        return r;
}

/* perf, the observer and the followers hold several for each worker. Returns the old limit. */
static struct rlimit raise_descriptor_limit(void)
{
        struct rlimit limit;

        getrlimit(RLIMIT_NOFILE, &limit);
        (void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
        return limit;
}

static int prepare_command(const struct session *session, struct launch *launch,
                           const struct rlimit *descriptors)
{
        int r = launch_prepare(launch, session->command, session->setup);

        if (r == 0 && prlimit(launch->command.pid, RLIMIT_NOFILE, descriptors, NULL) < 0)
                return log_errno(negative_errno(), "cannot give %s its limit on descriptors: %m",
                                 session->command[0]);
        return r;
}

static int observe(struct session *session, struct launch *launch)
{
        CLEANUP(tree_deinit) struct tree watched = { 0 };

        if (session->no_exact_code || !(session->exact_code || session->perf.intel_pt) ||
            (session->processes.n_pids == 0 && !session->command))
                return 0;

        for (size_t i = 0; i < session->processes.n_pids; i++)
                tree_add(&watched, session->processes.pids[i]);
        roster_add_new(&session->roster);
        for (size_t i = session->roster.n_named; i < session->roster.members.n_pids; i++)
                tree_add(&watched, session->roster.members.pids[i]);

        struct observer_scope scope = { watched.pids, watched.n_pids,
                                        .n_optional = watched.n_pids - session->processes.n_pids,
                                        .no_descendants = session->no_descendants };
        return launch_observe(launch, scope, session->setup.clock);
}

/*
 * Fails only if nothing was recorded. `status` is the command's, or else tells whether perf did
 * well. When it returns, the dumps are whole.
 */
static int record_to(struct session *session, const char *path, bool converts_tsc, int *status,
                     int *ret_hold)
{
        CLEANUP(launch_deinit) struct launch launch = { 0 };
        CLEANUP(perf_deinit) struct perf perf = { .lifeline = -1 };
        CLEANUP(followers_deinit) struct followers maps = { 0 };

        int r = launch_init(&launch, session->command != NULL);
        if (r < 0)
                return r;
        *ret_hold = control_hold();

        /* Any clock would do for perf, but these two relate to the dumps exactly. */
        session->setup.clock = choose_clock(session, launch.status);
        bool monotonic = !session->perf.own_clock &&
                         !(session->setup.clock == CLOCK_KIND_COUNTER && converts_tsc);

        struct rlimit descriptors = raise_descriptor_limit();
        if (!session->bad_pids)
                roster_init(&session->roster, session->pids.pids, session->pids.n_pids,
                            !session->no_descendants);
        if (session->processes.n_pids > 0 || (session->all_cpus && !session->by_user))
                followers_init(&maps, session->processes.n_pids > 0 ? &session->processes : NULL,
                               !session->no_descendants);

        /* Attaching comes first, so that sending the earlier code is no part of the profile. */
        const char *daemon_socket = json_text(launch.status, "socket");
        if (session->command)
                warn_of_unattached(session);
        else
                r = attach_named(session, daemon_socket);
        r = r ?: attach_others(session, daemon_socket);
        if (r == 0 && session->command)
                r = prepare_command(session, &launch, &descriptors);
        followers_start(&maps);
        if (r == 0)
                r = observe(session, &launch)
                            ?: perf_start(&perf, &session->perf, monotonic, launch.command.pid,
                                          path);
        if (r < 0)
                return r;
        if (session->command && !launch_run(&launch, status))
                return -ENOEXEC;
        if (!session->command) {
                log_info("recording for %g s; Ctrl-C ends it early",
                         (double)session->duration / NS_PER_S);
                r = perf_await(&perf, session->duration);
        }

        if ((perf_finish(&perf) < 0 || r < 0) && *status == 0)
                *status = W_EXITCODE(EXIT_FAILURE, 0);
        followers_deinit(&maps);
        launch_settle(&launch);
        return 0;
}

int session_run(struct session *session)
{
        CLEANUP(closep) int hold = -1;
        bool converts_tsc = false;
        int status = 0;

        CLEANUP(workspace_deinit) struct workspace workspace = { .lock = -1 };

        int r = perf_check(session->perf.intel_pt, &converts_tsc)
                        ?: workspace_init(&workspace, session->output);
        if (r < 0)
                return W_EXITCODE(EXIT_FAILURE, 0);

        ON_OUT_OF_MEMORY(workspace_keep_raw, &workspace);
        r = record_to(session, workspace.recording, converts_tsc, &status, &hold);
        if (r < 0)
                workspace_remove(&workspace);
        else
                r = name_code(session, &workspace);
        return r < 0 && status == 0 ? W_EXITCODE(EXIT_FAILURE, 0) : status;
}
