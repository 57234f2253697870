/* SPDX-License-Identifier: MIT */
#include "ctl/launch/launch.h"

#include <string.h>
#include <sys/wait.h>

#include "base/log.h"
#include "base/paths.h"
#include "ctl/cli/control.h"

#define CLOCK_VARIABLE "JITDUMP_USE_ARCH_TIMESTAMP"
#define EXIT_CANNOT_EXECUTE 126
#define EXIT_NOT_FOUND 127

enum clock_kind launch_inherited_clock(void)
{
        const char *value = paths_choose(CLOCK_VARIABLE, NULL);

        if (!value)
                return CLOCK_KIND_NONE;
        return strcmp(value, "0") == 0 ? CLOCK_KIND_MONOTONIC : CLOCK_KIND_COUNTER;
}

static int export(const char *variable, const char *value)
{
        if (value && setenv(variable, value, true) < 0)
                return log_errno(negative_errno(), "cannot set %s: %m", variable);
        return 0;
}

int launch_ask_statistics(void)
{
        return export("JITDUMP_STATISTICS", "1");
}

/* All absolute, as the command may change its directory. */
static int export_paths(const json_object *status)
{
        CLEANUP(freep) char *control = realpath(paths_control(), NULL);

        return export("JITDUMP_CONTROL", control)
                       ?: export("JITDUMP_SOCKET", json_text(status, "socket"))
                       ?: export("JITDUMP_STATE_DIR", json_text(status, "state_dir"));
}

/* For a daemon that has answered before, and so has no excuse. */
static int expect_answer(int r)
{
        if (r == -ESRCH)
                log_error("the daemon at %s has gone; its log says why", paths_control());
        return r;
}

/* Fails with -ESRCH if there is none. */
static int use_running_daemon(struct launch *launch)
{
        CLEANUP(json_object_putp) json_object *status = NULL;
        const char *problem;

        int r = control_request("status", &status);
        if (r < 0)
                return r;

        /* A private daemon says these itself. */
        for (size_t i = 0; (problem = json_text_at(json_member(status, "problems"), i)); i++)
                log_warning("%s", problem);
        launch->status = STEAL(status);
        return 0;
}

int launch_init(struct launch *launch)
{
        int r = use_running_daemon(launch);

        if (r == -ESRCH)
                r = private_daemon_start(&launch->daemon)
                            ?: expect_answer(control_request("status", &launch->status));
        return r < 0 ? r : export_paths(launch->status);
}

void launch_deinit(struct launch *launch)
{
        child_deinit(&launch->command);
        private_daemon_stop(&launch->daemon);
        json_object_put(STEAL(launch->status));
}

int launch_export(struct runtime_setup *setup, enum clock_kind clock)
{
        int r = runtime_prepare_all(setup);

        if (r == 0 && clock != CLOCK_KIND_NONE)
                r = export(CLOCK_VARIABLE, clock == CLOCK_KIND_COUNTER ? "1" : "0");
        return r;
}

int launch_prepare(struct launch *launch, char *const *argv, enum clock_kind clock,
                   bool call_graphs)
{
        CLEANUP(runtime_setup_deinit)
        struct runtime_setup setup = { .command = argv[0], .call_graphs = call_graphs };

        int r = launch_export(&setup, clock);
        if (r < 0)
                return r;

        /* Clients are captured even if this fails. */
        if (json_flag(json_member(launch->status, "tracker"), "active"))
                (void)expect_answer(control_request("track", NULL));

        launch->argv = argv;
        return child_fork(&launch->command, &(struct child_options){ .argv = argv });
}

bool launch_run(struct launch *launch, int *ret_status)
{
        int r = child_release(&launch->command);

        if (r < 0) {
                log_errno(r, "cannot run %s: %m", launch->argv[0]);
                *ret_status = W_EXITCODE(r == -ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE, 0);
                return false;
        }
        *ret_status = child_wait(&launch->command);

        /* The command's status stands anyway. */
        (void)expect_answer(control_await_stored());
        return true;
}
