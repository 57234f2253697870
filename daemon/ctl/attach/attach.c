/* SPDX-License-Identifier: MIT */
#include "ctl/attach/attach.h"

#include <ctype.h>
#include <fcntl.h>

#include "adapters/runtimes.h"
#include "base/io.h"
#include "base/log.h"
#include "base/proc.h"
#include "base/text.h"
#include "ctl/attach/handover.h"
#include "ctl/attach/staging.h"
#include "ctl/query/captures.h"
#include "ctl/runtimes/runtimes.h"

struct search {
        const struct runtime *runtime;
        char *capture;
};

static void note_capture(struct history **history, void *userdata)
{
        const struct history *capture = *history;
        const struct search *search = userdata;

        /* A private daemon takes its socket with it. */
        if (!capture->dump_path || !capture->provenance.socket ||
            access(capture->provenance.socket, F_OK) < 0)
                return;
        /* Another engine in the same process says nothing of a runtime that we could reach. */
        if (!search->runtime->load_agent ||
            strstr(capture->provenance.runtime ?: "", search->runtime->name))
                memcpy(search->capture, capture->identity.id, CAPTURE_ID_SIZE);
}

static int find_capture(pid_t pid, const struct runtime *runtime, char ret_capture[CAPTURE_ID_SIZE])
{
        CLEANUP(captures_deinit) struct captures captures = { 0 };
        struct search search = { runtime, memset(ret_capture, 0, CAPTURE_ID_SIZE) };

        return captures_init(&captures)
                       ?: captures_walk_running(&captures, (uint32_t)pid, note_capture, &search);
}

/* As in "neither this nor that". */
static void list_attachable(char *text, size_t size)
{
        size_t length = 0;

        for (const struct runtime *const *it = runtimes; *it && length < size; it++)
                if ((*it)->load_agent)
                        length += (size_t)snprintf(text + length, size - length, "%s %s",
                                                   length > 0 ? " nor" : "neither", (*it)->title);
}

static int advise(pid_t pid, const struct recognition *found, int priority)
{
        CLEANUP(freep) char *remedy = recognize_remedy(pid, found);
        const struct runtime *runtime = found->runtime;
        char attachable[128] = "";

        list_attachable(attachable, sizeof(attachable));
        if (!remedy && !found->obstacle)
                log_message(priority,
                            "process %d cannot be attached to, and has reported no code to this "
                            "daemon though it is under 'jitdumpctl run'%s%s",
                            pid, runtime->proviso ? "; " : "", runtime->proviso ?: "");
        else if (!runtime->title && !found->obstacle)
                log_message(priority,
                            "process %d is not captured, and is %s; start it "
                            "with 'jitdumpctl run', or have its JIT use libjitdump",
                            pid, attachable);
        else if (found->obstacle)
                log_message(priority, "process %d is %s, which cannot be captured: %s", pid,
                            runtime->title ?: "a program", found->obstacle);
        else
                log_message(priority,
                            "process %d is %s, which cannot be attached to%s%s; start it again "
                            "with: %s",
                            pid, runtime->title, runtime->proviso ? "; " : "",
                            runtime->proviso ?: "", remedy);
        return -ENOTTY;
}

/* As by `docker pause` or `systemctl freeze`. Its state in /proc is that of any sleeper. */
static bool is_frozen(pid_t pid)
{
        char cgroup[PATH_MAX], events[128];

        return proc_read_cgroup(pid, cgroup, sizeof(cgroup)) == 0 &&
               io_read_text(AT_FDCWD,
                            TEXT_PRINT(PATH_MAX + 32, "/sys/fs/cgroup%s/cgroup.events", cgroup),
                            events, sizeof(events)) == 0 &&
               strstr(events, "frozen 1");
}

/* A JVM that got to our signal only later would print its threads. */
static int check_running(const struct target *target)
{
        CLEANUP(freep) char *state = target_status(target, "State:");

        if (state && tolower(state[0]) == 't')
                return log_errno(-EBUSY, "process %d is stopped; let it continue first",
                                 target->pid);
        if (is_frozen(target->pid))
                return log_errno(-EBUSY, "process %d is frozen; thaw its cgroup first",
                                 target->pid);
        return 0;
}

static int load_agent(const struct target *target, const struct recognition *found,
                      const char *daemon_socket, const char *option, struct attach_result *result)
{
        const struct runtime *runtime = found->runtime;
        struct handover_answer answer = { 0 };

        int r = check_running(target) ?: runtime->check_attach(target);
        if (r < 0)
                return r;
        if (!daemon_socket)
                return log_errno(-ENOTCONN,
                                 "no daemon is running; start jitdumpd, or profile without it: "
                                 "jitdumpctl record -p %d --duration 10",
                                 target->pid);

        r = handover_run(target, found, daemon_socket, option, &answer);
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
        result->stays = runtime->stays_loaded;
        return 0;
}

/* For a process that is captured from its launch, so a failure leaves it worth a profile. */
static void ask_for_call_stacks(const struct target *target, const struct recognition *found,
                                const char *daemon_socket, struct attach_result *result)
{
        CLEANUP(freep) char *launched = target_getenv(target, CALL_STACKS_VARIABLE);

        if (launched && *launched && strcmp(launched, "0") != 0)
                return;
        if (load_agent(target, found, daemon_socket, found->runtime->call_stacks_option, result) <
            0)
                log_warning("the interpreted frames of process %d will have no names; start it "
                            "with 'jitdumpctl run --call-stacks'",
                            target->pid);
}

int attach_target(const struct target *target, const struct recognition *found,
                  const char *daemon_socket, bool call_stacks, struct attach_result *ret_result)
{
        const struct runtime *runtime = found->runtime;

        *ret_result = (struct attach_result){ .runtime = runtime->name };
        int r = find_capture(target->pid, runtime, ret_result->capture);
        if (r < 0)
                return r;
        if (!runtime->load_agent)
                return ret_result->capture[0] ? 0 : -ENOTTY;

        /* An agent from an earlier attach may hold the socket of a daemon that has gone. */
        CLEANUP(freep) char *attached = target_find_mapping(target, "*/" STAGING_PREFIX "*/*.so");
        const char *option = call_stacks ? runtime->call_stacks_option : NULL;
        if (attached || !ret_result->capture[0])
                r = load_agent(target, found, daemon_socket, option, ret_result);
        else if (option)
                ask_for_call_stacks(target, found, daemon_socket, ret_result);
        if (r == 0 && runtime->stack_warning)
                ret_result->stack_warning = runtime->stack_warning(target, call_stacks);
        return r;
}

int attach_log_closed(pid_t pid, int error)
{
        if (error == -EACCES)
                return log_errno(error,
                                 "you may not look into process %d; run as its user, or as root",
                                 pid);
        if (error == -ESRCH)
                return log_errno(error, "there is no process %d", pid);
        return log_errno(error, "cannot look into process %d: %m", pid);
}

int attach_process(pid_t pid, const char *daemon_socket, bool call_stacks, int priority,
                   struct attach_result *ret_result)
{
        CLEANUP(target_deinit) struct target target = { 0 };
        struct recognition found;

        int r = target_init(&target, pid);
        if (r == 0 && target.process != pid)
                return log_errno(-ESRCH, "%d is a thread of process %d; name that instead", pid,
                                 target.process);
        if (r < 0 || (r = recognize_process(pid, &found)) < 0)
                return attach_log_closed(pid, r);

        found.for_call_stacks = call_stacks;
        r = attach_target(&target, &found, daemon_socket, call_stacks, ret_result);
        return r == -ENOTTY ? advise(pid, &found, priority) : r;
}

bool attach_is_needed(pid_t pid)
{
        char capture[CAPTURE_ID_SIZE];
        struct recognition found;

        return recognize_process(pid, &found) == 0 && found.runtime->load_agent &&
               find_capture(pid, found.runtime, capture) == 0 && !capture[0];
}
