/* SPDX-License-Identifier: MIT */
#include "ctl/launch/launch.h"

#include <sys/wait.h>

#include "base/log.h"
#include "base/paths.h"
#include "ctl/cli/control.h"
#include "ctl/launch/environment.h"
#include "ctl/launch/left-alone.h"
#include "ctl/launch/private-daemon.h"

#define EXIT_CANNOT_EXECUTE 126
#define EXIT_NOT_FOUND 127

/* For a daemon that has answered before, and so has no excuse. */
static int expect_answer(int r)
{
        if (r == -ESRCH)
                log_error("the daemon at %s has gone; its log says why", paths_control());
        return r;
}

/* Clients are captured even if the daemon will not track them. */
static int greet(struct launch *launch, bool has_command)
{
        int r = has_command ? control_request("track", &launch->status) : 0;

        if ((r < 0 && r != -EREMOTEIO) || json_member(launch->status, "socket"))
                return r;
        json_object_put(STEAL(launch->status));
        return control_request("status", &launch->status);
}

int launch_init(struct launch *launch, bool has_command)
{
        const char *problem;

        int r = greet(launch, has_command);

        /* A private daemon says these itself. */
        for (size_t i = 0; (problem = json_text_at(json_member(launch->status, "problems"), i));
             i++)
                log_warning("%s", problem);
        if (r == -ESRCH)
                r = private_daemon_start() ?: expect_answer(greet(launch, has_command));
        return r < 0 ? r : environment_set_paths(launch->status);
}

void launch_deinit(struct launch *launch)
{
        child_deinit(&launch->command);
        observer_finish(STEAL(launch->observer));
        silence_deinit(&launch->silence);
        private_daemon_stop();
        json_object_put(STEAL(launch->status));
}

int launch_prepare(struct launch *launch, char *const *argv, struct setup setup)
{
        setup.command = launch->name = argv[0];
        launch->silence.call_stacks = setup.call_stacks;
        environment_switch_on(&setup);
        setup_deinit(&setup);
        return child_fork(&launch->command, &(struct child_options){ .argv = argv });
}

int launch_observe(struct launch *launch, struct observer_scope scope, enum clock_kind clock)
{
        if (!scope.pids)
                scope = (struct observer_scope){ .pids = &launch->command.pid, .n_pids = 1 };
        return observer_start(scope, clock, &launch->observer);
}

void launch_settle(struct launch *launch)
{
        observer_finish(STEAL(launch->observer));
        if (expect_answer(control_await_stored()) == 0)
                silence_finish(&launch->silence);
}

bool launch_run(struct launch *launch, int *ret_status)
{
        int r = child_release(&launch->command);

        if (r < 0) {
                log_errno(r, "cannot run %s: %m", launch->name);
                *ret_status = W_EXITCODE(r == -ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE, 0);
                return false;
        }
        left_alone_watch(&launch->command, &launch->silence);
        *ret_status = child_wait(&launch->command);
        return true;
}
