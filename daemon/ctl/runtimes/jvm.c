/* SPDX-License-Identifier: MIT */
/*
 * The JVM gets our JVMTI agent from the preload adapter, or through HotSpot's attach mechanism. It
 * needs no flag for exact lines: HotSpot records them while an agent asks for compiled methods.
 *
 * It opens its attach socket when it gets SIGQUIT and finds a trigger file. That signal ends any
 * process that does not expect it, so much of this file is about being sure.
 */
#include <fcntl.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "adapters/runtimes.h"
#include "base/cleanup.h"
#include "base/log.h"
#include "base/now.h"
#include "base/text.h"
#include "ctl/runtimes/runtime.h"

#define OPTIONS_VARIABLE "JAVA_TOOL_OPTIONS"

#define WAKE_TIMEOUT_S 10
#define WAKE_NAP_US 5000
/* The most that -XX:PerfDataMemorySize allows. */
#define COUNTERS_MAX (2 * MIB)

/* In the JVM's counters, a string's value follows its name. This one starts with "may attach". */
#define COUNTER_NO_ATTACH                                                                          \
        "sun.rt.jvmCapabilities\0"                                                                 \
        "0"

/* The preload adapter loads the agent, so there is only the file to see to. */
static void switch_on(struct setup *setup, const char *agent)
{
        if (eaccess(agent, R_OK) == 0)
                setup_need_file(setup, agent);
        else if (setup_may_run(setup, "java") && !adapters_warn_if_missing())
                log_warning("Java methods will have no names: %s cannot be read; install a JDK, "
                            "then build and install jitdumpd again",
                            agent);
}

static void append_variable(const struct target *target, const char *name, struct buffer *settings)
{
        CLEANUP(freep) char *value = target_getenv(target, name);

        if (value)
                buffer_append(settings, value, strlen(value) + 1);
}

/* They repeat the JVM's options, with those that came from files. Some JVMs keep none. */
static void append_counters(const struct target *target, struct buffer *settings)
{
        CLEANUP(freep) char *mapped = target_find_mapping(target, "*/tmp/hsperfdata_*/*");
        if (!mapped)
                return;

        CLEANUP(closep)
        int fd = target_open(target, strstr(mapped, "/tmp/hsperfdata_"), O_RDONLY);
        CLEANUP(freep) char *counters = malloc(COUNTERS_MAX);
        ssize_t n = fd >= 0 && counters ? pread(fd, counters, COUNTERS_MAX, 0) : 0;
        if (n > 0)
                buffer_append(settings, counters, (size_t)n);
}

/* All that shows how the JVM was set up, as bytes to search. What comes later takes precedence. */
static void read_settings(const struct target *target, struct buffer *settings)
{
        append_variable(target, OPTIONS_VARIABLE, settings);
        append_variable(target, "JDK_JAVA_OPTIONS", settings);
        target_read(target, "cmdline", settings);
        append_variable(target, "_JAVA_OPTIONS", settings);
        append_counters(target, settings);
}

/* Returns the last sign that was given to -XX:?name, or 0. */
static int find_flag(const struct buffer *settings, const char *name)
{
        const size_t lead = strlen("-XX:+");
        int sign = 0;

        for (size_t at = lead; at < settings->size; at++) {
                const uint8_t *found =
                        memmem(settings->data + at, settings->size - at, name, strlen(name));
                if (!found)
                        break;
                if (memcmp(found - lead, "-XX:", lead - 1) == 0)
                        sign = found[-1];
                at = (size_t)(found - settings->data);
        }
        return sign;
}

static const char *find_ban(const struct target *target)
{
        CLEANUP(buffer_deinit) struct buffer settings = { 0 };

        read_settings(target, &settings);
        if (find_flag(&settings, "DisableAttachMechanism") == '+' ||
            (settings.data && memmem(settings.data, settings.size, COUNTER_NO_ATTACH,
                                     sizeof(COUNTER_NO_ATTACH) - 1)))
                return "-XX:+DisableAttachMechanism";
        if (find_flag(&settings, "EnableDynamicAgentLoading") == '-')
                return "-XX:-EnableDynamicAgentLoading";
        return NULL;
}

/* A handler alone could be that of a program which has merely loaded the JVM's library. */
static bool expects_sigquit(const struct target *target)
{
        CLEANUP(freep) char *caught = target_status(target, "SigCgt:");

        return caught && (strtoull(caught, NULL, 16) & (1U << (SIGQUIT - 1))) &&
               target_has_thread(target, "Signal Dispatch");
}

static int connect_listener(const struct target *target)
{
        return target_connect(target, TEXT_PRINT(32, "/tmp/.java_pid%d", target->inner_pid));
}

static int check_attach(const struct target *target)
{
        if (!target_maps(target, "libjvm.so") || target_maps(target, "libj9vm*.so"))
                return log_errno(-EOPNOTSUPP,
                                 "process %d is not a HotSpot JVM; start it with 'jitdumpctl run'",
                                 target->pid);

        const char *ban = find_ban(target);
        if (ban)
                return log_errno(-EPERM,
                                 "process %d forbids attaching, with %s; start it without that, "
                                 "or with 'jitdumpctl run'",
                                 target->pid, ban);

        /* Under -Xrs it takes no signals, and listens from the start instead. */
        if (expects_sigquit(target) || target_has_thread(target, "Attach Listener"))
                return 0;
        return log_errno(-EAGAIN,
                         "process %d has the JVM's library, but no JVM in it is ready to be "
                         "attached to; if it is still starting, try again",
                         target->pid);
}

static int signal_and_connect(const struct target *target)
{
        uint64_t deadline = now_ns(CLOCK_MONOTONIC) + WAKE_TIMEOUT_S * NS_PER_S;

        if (pidfd_send_signal(target->pidfd, SIGQUIT, NULL, 0) < 0)
                return log_errno(negative_errno(), "cannot signal process %d: %m", target->pid);
        do {
                usleep(WAKE_NAP_US);

                int fd = connect_listener(target);
                if (fd >= 0)
                        return fd;
        } while (now_ns(CLOCK_MONOTONIC) < deadline);

        return log_errno(-ETIMEDOUT,
                         "process %d did not open its attach socket in %d s; it may be frozen, "
                         "or forbid attaching",
                         target->pid, WAKE_TIMEOUT_S);
}

static int make_trigger(const struct target *target, int tmp, const char *name)
{
        AS_TARGET(target);

        return mknodat(tmp, name, S_IFREG | 0600, 0) < 0 ? negative_errno() : 0;
}

static void remove_trigger(const struct target *target, int tmp, const char *name)
{
        AS_TARGET(target);

        unlinkat(tmp, name, 0);
}

/* Without the trigger file, the signal would make the JVM print its threads. */
static int wake_listener(const struct target *target)
{
        CLEANUP(closep) int tmp = target_open(target, "/tmp", O_PATH | O_DIRECTORY);
        sigset_t all, before;
        char trigger[32];

        if (!expects_sigquit(target))
                return log_errno(-ENOENT,
                                 "process %d takes no signals (-Xrs), and its attach socket is "
                                 "gone from /tmp; restart it",
                                 target->pid);

        snprintf(trigger, sizeof(trigger), ".attach_pid%d", target->inner_pid);
        sigfillset(&all);
        sigprocmask(SIG_BLOCK, &all, &before);

        int r = tmp < 0 ? tmp : make_trigger(target, tmp, trigger);
        if (r < 0 && r != -EEXIST) {
                log_errno(r,
                          "cannot write in the /tmp of process %d: %m; a JVM needs that to be "
                          "attached to",
                          target->pid);
        } else {
                /* One that was there is another tool's, which may still be waiting. */
                bool ours = r == 0;

                r = signal_and_connect(target);
                if (ours)
                        remove_trigger(target, tmp, trigger);
        }
        sigprocmask(SIG_SETMASK, &before, NULL);
        return r;
}

/* The reply is a status line, then the agent's result or the reason why it has none. */
static int judge_reply(const struct target *target, char *reply)
{
        if (strcmp(reply, "0\nreturn code: 0\n") == 0 || strcmp(reply, "0\n0\n") == 0)
                return 0;

        char *reason = strchrnul(reply, '\n');
        for (char *newline = reason; (newline = strchr(newline, '\n'));)
                *newline = newline[1] ? ' ' : '\0';
        return log_errno(-ELIBACC, "process %d did not load the agent:%s", target->pid,
                         *reason ? reason : " it gave no reason");
}

static int load_agent(const struct target *target, const char *agent, const char *argument)
{
        /* The protocol's version, the command, and its three arguments; "true" is for dlopen(). */
        const char *words[] = { "1", "load", agent, "true", argument };
        CLEANUP(closep) int fd = connect_listener(target);
        char reply[1024] = "";

        if (fd == -EPERM)
                return log_errno(fd,
                                 "another process holds the attach socket of process %d, "
                                 "/tmp/.java_pid%d",
                                 target->pid, target->inner_pid);
        if (fd < 0)
                fd = wake_listener(target);
        if (fd < 0)
                return fd;

        for (size_t i = 0; i < N_ELEMENTS(words); i++)
                if (send(fd, words[i], strlen(words[i]) + 1, MSG_NOSIGNAL) < 0)
                        return log_errno(negative_errno(), "process %d hung up: %m", target->pid);
        if (recv(fd, reply, sizeof(reply) - 1, MSG_WAITALL) < 0)
                return log_errno(negative_errno(), "process %d hung up: %m", target->pid);

        return judge_reply(target, reply);
}

static const char *stack_warning(const struct target *target, bool unwound)
{
        CLEANUP(buffer_deinit) struct buffer settings = { 0 };

        read_settings(target, &settings);
        if (unwound && find_flag(&settings, "DebugNonSafepoints") != '+' &&
            !target_maps(target, PRELOAD_STEM "*"))
                return "in code that was compiled before the first attach, a short inlined "
                       "method's time counts for its caller; for its own frame, start the JVM "
                       "under 'jitdumpctl run'";
        if (unwound || find_flag(&settings, "PreserveFramePointer") == '+')
                return NULL;
        return "call stacks that perf walks itself will break at compiled Java methods; use "
               "'jitdumpctl record -g', or start the JVM with -XX:+PreserveFramePointer";
}

/* Its tiers come beside the names. This is a sample whose interpreted method is not known. */
static struct tier_mark find_tier(struct bytes name)
{
        return (struct tier_mark){ .interpreted =
                                           bytes_equal(name, bytes_of_string("Interpreter")) };
}

const struct runtime runtime_jvm = {
        .name = "jvm",
        .title = "a JVM",
        .files = { "libjvm.so" },
        .launcher = "java",
        .starts_with_code = true,
        .has_stack_switch = true,
        .adapter = JVM_AGENT,
        .why_no_adapter = "it could not load " JVM_AGENT " from beside " PRELOAD_ADAPTER
                          ", or is still starting",
        .switch_on = switch_on,
        .variables = { OPTIONS_VARIABLE }, /* only the user's own, for --print-env to pass on */
        .check_attach = check_attach,
        .load_agent = load_agent,
        .find_tier = find_tier,
        .stays_loaded =
                "the agent and its thread, and the JVM's attach listener, until the process ends",
        .call_stacks_option = JVM_CALL_STACKS_OPTION,
        .stack_warning = stack_warning,
};
