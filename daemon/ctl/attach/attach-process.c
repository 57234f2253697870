/* SPDX-License-Identifier: MIT */
#include "ctl/attach/attach-process.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "ctl/attach/attach-handover.h"
#include "ctl/attach/attach-stage.h"
#include "ctl/query/captures.h"
#include "ctl/runtimes/recognize.h"

static const struct attach_runtime *find_runtime(const char *name)
{
        static const struct attach_runtime *const runtimes[] = { &attach_jvm, &attach_dotnet };

        for (size_t i = 0; name && i < N_ELEMENTS(runtimes); i++)
                if (strcmp(runtimes[i]->name, name) == 0)
                        return runtimes[i];
        return NULL;
}

static int note_capture(struct history **history, void *userdata)
{
        const struct history *capture = *history;
        struct attach_result *result = userdata;

        /* A private daemon takes its socket with it. */
        if (!capture->dump_path || !capture->socket || access(capture->socket, F_OK) < 0)
                return 0;
        /* Another engine in the same process says nothing of a runtime that we could reach. */
        if (!find_runtime(result->runtime) || strstr(capture->runtime ?: "", result->runtime))
                memcpy(result->capture, capture->identity.id, sizeof(result->capture));
        return 0;
}

static int find_capture(pid_t pid, struct attach_result *result)
{
        CLEANUP(captures_deinit) struct captures captures = { 0 };

        return captures_init(&captures)
                       ?: captures_walk_running(&captures, (uint32_t)pid, note_capture, result);
}

static int advise(pid_t pid, const struct recognition *found, int priority)
{
        CLEANUP(freep) char *remedy = recognize_remedy(pid, found);

        if (!found->title)
                log_message(priority,
                            "process %d is not captured, and is neither a JVM nor .NET; start it "
                            "with 'jitdumpctl run', or have its JIT use libjitdump",
                            pid);
        else if (found->obstacle)
                log_message(priority, "process %d is %s, which cannot be captured: %s", pid,
                            found->title, found->obstacle);
        else
                log_message(priority,
                            "process %d is %s, which cannot be attached to%s%s; start it again "
                            "with: %s",
                            pid, found->title, found->proviso ? "; " : "", found->proviso ?: "",
                            remedy ?: "jitdumpctl run -- COMMAND");
        return -ENOTTY;
}

static int check_running(const struct attach_target *target)
{
        CLEANUP(freep) char *state = attach_target_status(target, "State:");

        if (state && tolower(state[0]) == 't')
                return log_errno(-EBUSY, "process %d is stopped; let it continue first",
                                 target->pid);
        return 0;
}

static int load_agent(const struct attach_target *target, const struct attach_runtime *runtime,
                      const char *daemon_socket, struct attach_result *result)
{
        struct handover_answer answer = { 0 };

        int r = check_running(target) ?: runtime->check(target);
        if (r < 0)
                return r;
        if (!daemon_socket)
                return log_errno(-ENOTCONN,
                                 "no daemon is running; start jitdumpd, or profile without it: "
                                 "jitdumpctl record -p %d --duration 10",
                                 target->pid);

        r = attach_hand_over(target, runtime, daemon_socket, &answer);
        if (r < 0)
                return r;
        if (!answer.capturing)
                return log_errno(-ECONNREFUSED,
                                 "process %d is not captured, though the agent stays loaded: %s",
                                 target->pid, answer.message);

        if (answer.error < 0)
                log_warning("not all code of process %d is stored (%s); see 'jitdumpctl info %s'",
                            target->pid, strerror(-answer.error), answer.capture);
        snprintf(result->capture, sizeof(result->capture), "%s", answer.capture);
        result->stays = runtime->stays;
        return 0;
}

int attach_process(pid_t pid, const char *daemon_socket, int priority,
                   struct attach_result *ret_result)
{
        CLEANUP(attach_target_deinit) struct attach_target target = { 0 };
        struct recognition found;

        int r = attach_target_init(&target, pid);
        if (r < 0)
                return r;
        r = recognize_process(pid, &found);
        if (r < 0)
                return log_errno(r, "cannot look into process %d: %m", pid);

        *ret_result = (struct attach_result){ .runtime = found.name };
        r = find_capture(pid, ret_result);
        if (r < 0)
                return r;

        const struct attach_runtime *runtime = find_runtime(found.name);
        if (!runtime)
                return ret_result->capture[0] ? 0 : advise(pid, &found, priority);

        /* An agent from an earlier attach may hold the socket of a daemon that has gone. */
        CLEANUP(freep)
        char *attached = attach_target_find_mapping(&target, "*/" ATTACH_STAGE_PREFIX "*/*.so");
        if (attached || !ret_result->capture[0])
                r = load_agent(&target, runtime, daemon_socket, ret_result);
        if (r == 0 && runtime->stack_warning)
                ret_result->stack_warning = runtime->stack_warning(&target);
        return r;
}

bool attach_is_needed(pid_t pid)
{
        struct recognition found;

        if (recognize_process(pid, &found) < 0 || !found.attachable)
                return false;

        struct attach_result result = { .runtime = found.name };
        return find_capture(pid, &result) == 0 && !result.capture[0];
}

const char *attach_parse_pid(const char *text, pid_t *ret_pid)
{
        char *end;
        uintmax_t value = strtoumax(text, &end, 10);

        if (!isdigit((unsigned char)text[0]) || value == 0 || value > INT32_MAX)
                return NULL;
        *ret_pid = (pid_t)value;
        return end;
}
