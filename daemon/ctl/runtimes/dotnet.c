/* SPDX-License-Identifier: MIT */
/* The preload adapter switches .NET on at launch. Later, it loads our agent as a profiler. */
#include <fcntl.h>
#include <limits.h>
#include <sys/socket.h>

#include "adapters/dotnet/dotnet.h"
#include "adapters/runtimes.h"
#include "base/cleanup.h"
#include "base/log.h"
#include "ctl/runtimes/runtime.h"

/* The runtime's wait for a background collection, which only profilers of the heap need. */
#define GC_TIMEOUT_MS 1000

#define ALLOW_PROFILERS "EnableDiagnostics_Profiler"

#define E_NOINTERFACE 0x80004002U
#define E_MOD_NOT_FOUND 0x8007007eU
#define CORPROF_E_PROFILER_ALREADY_ACTIVE 0x8013136aU
#define CORPROF_E_PROFILER_NOT_ATTACHABLE 0x80131368U
#define CORPROF_E_NOT_YET_AVAILABLE 0x8013135bU
#define CORPROF_E_RUNTIME_UNINITIALIZED 0x80131371U

/* For statistics and source lines, the preload adapter loads the agent too. */
static void switch_on(struct setup *setup, const char *agent)
{
        if (!(statistics_are_wanted() || setup->call_stacks) || eaccess(agent, R_OK) < 0)
                return;

        setup_need_file(setup, agent);
        if (!adapters_can_be_listed(agent) && setup_may_run(setup, "dotnet"))
                log_warning(".NET will have no source lines or statistics: it misreads the ; or = "
                            "in %s, and there is no place for a copy; set XDG_CACHE_HOME to a "
                            "directory without those, which only you can write to",
                            agent);
}

static int find_socket(const struct target *target, char path[PATH_MAX])
{
        CLEANUP(freep) char *directory = target_getenv(target, "TMPDIR");

        if (snprintf(path, PATH_MAX, DOTNET_SOCKET_FORMAT,
                     directory && *directory ? directory : "/tmp", target->inner_pid,
                     target->start_ticks) >= PATH_MAX)
                return log_errno(-ENAMETOOLONG, "cannot use TMPDIR of process %d: %m", target->pid);
        return 0;
}

/* The runtime heeds this only at launch, but its owner has said no. */
static bool forbids_profilers(const struct target *target)
{
        CLEANUP(freep)
        char *value = target_getenv(target, "DOTNET_" ALLOW_PROFILERS)
                              ?: target_getenv(target, "COMPlus_" ALLOW_PROFILERS);

        return value && strcmp(value, "0") == 0;
}

/* That the target itself listens there is checked on connecting. */
static int check_attach(const struct target *target)
{
        char path[PATH_MAX];

        if (forbids_profilers(target))
                return log_errno(-EPERM,
                                 "process %d forbids profilers, with DOTNET_" ALLOW_PROFILERS "=0; "
                                 "start it with 'jitdumpctl run'",
                                 target->pid);

        int r = find_socket(target, path);
        if (r < 0)
                return r;

        CLEANUP(closep) int fd = target_open(target, path, O_PATH);
        if (fd == -ENOENT)
                return log_errno(fd,
                                 "process %d has no diagnostics socket %s: it was removed, or "
                                 "turned off, as by DOTNET_EnableDiagnostics=0. Start the program "
                                 "with 'jitdumpctl run'",
                                 target->pid, path);
        if (fd < 0)
                return log_errno(fd, "cannot reach %s of process %d: %m", path, target->pid);
        return 0;
}

/* The agent's path and its argument are ASCII. */
static void compose_attach(struct buffer *message, const char *agent, const char *argument)
{
        struct dotnet_ipc_header header = { .magic = DOTNET_IPC_MAGIC,
                                            .command = DOTNET_IPC_ATTACH_PROFILER };
        size_t path_size = strlen(agent) + 1;
        size_t argument_size = strlen(argument) + 1;

        buffer_append(message, &header, sizeof(header));
        buffer_append_u32(message, GC_TIMEOUT_MS);
        buffer_append(message, &dotnet_agent_class, sizeof(dotnet_agent_class));
        buffer_append_u32(message, path_size);
        for (size_t i = 0; i < path_size; i++)
                buffer_append(message, &(uint16_t){ (uint8_t)agent[i] }, sizeof(uint16_t));
        buffer_append_u32(message, argument_size);
        buffer_append(message, argument, argument_size);

        header.size = (uint16_t)message->size;
        buffer_set(message, 0, &header, sizeof(header));
}

/* Success and failure alike are answered with an HRESULT. */
static int exchange(int fd, const struct buffer *message, uint32_t *ret_result)
{
        struct {
                struct dotnet_ipc_header header;
                uint32_t result;
        } reply;

        if (message->failed)
                return -ENOMEM;
        if (send(fd, message->data, message->size, MSG_NOSIGNAL) < 0)
                return -errno;

        ssize_t size = recv(fd, &reply, sizeof(reply), MSG_WAITALL);
        if (size < 0)
                return -errno;
        if (size != sizeof(reply))
                return -ECONNRESET;
        if (reply.header.command != DOTNET_IPC_OK && reply.header.command != DOTNET_IPC_ERROR)
                return -EPROTO;

        *ret_result = reply.result;
        return 0;
}

static const char *explain(uint32_t result)
{
        switch (result) {
        case E_MOD_NOT_FOUND:
                return "the library does not load there; it needs glibc 2.17 or musl 1.1.20, or "
                       "later";
        case E_NOINTERFACE:
        case CORPROF_E_PROFILER_NOT_ATTACHABLE:
                return "the runtime is older than .NET 6";
        case CORPROF_E_PROFILER_ALREADY_ACTIVE:
                return "it has no room for another profiler";
        case DOTNET_AGENT_BUSY:
                return "another attach is under way";
        case CORPROF_E_NOT_YET_AVAILABLE:
        case CORPROF_E_RUNTIME_UNINITIALIZED:
                return "the runtime is still starting";
        default:
                return "the runtime gives no other reason";
        }
}

static int load_agent(const struct target *target, const char *agent, const char *argument)
{
        CLEANUP(buffer_deinit) struct buffer message = { 0 };
        char path[PATH_MAX];
        uint32_t result = 0;

        int r = find_socket(target, path);
        if (r < 0)
                return r;

        CLEANUP(closep) int fd = target_connect(target, path);
        if (fd < 0)
                return log_errno(fd, "cannot connect to %s of process %d: %m", path, target->pid);

        compose_attach(&message, agent, argument);
        r = exchange(fd, &message, &result);
        if (r < 0)
                return log_errno(r, "no answer on the diagnostics socket of process %d: %m",
                                 target->pid);
        if (result != 0 && result != DOTNET_AGENT_RESIDENT)
                return log_errno(-ENOEXEC,
                                 "process %d did not take the agent (0x%08" PRIx32 "): %s",
                                 target->pid, result, explain(result));
        return 0;
}

/* As in "int32 [App] Program::Sum(int32)[OptimizedTier1]". */
static struct tier_mark find_tier(struct bytes name)
{
        const uint8_t *open = name.size > 0 && name.data[name.size - 1] == ']'
                                      ? memrchr(name.data, '[', name.size)
                                      : NULL;

        if (!open)
                return (struct tier_mark){ 0 };

        size_t length = name.size - (size_t)(open - name.data) - 2;
        for (size_t i = 1; i < N_ELEMENTS(dotnet_tiers); i++)
                if (strlen(dotnet_tiers[i]) == length &&
                    memcmp(open + 1, dotnet_tiers[i], length) == 0)
                        return (struct tier_mark){ dotnet_tiers[i], false,
                                                   (size_t)(open - name.data), length + 2 };
        return (struct tier_mark){ 0 };
}

const struct runtime runtime_dotnet = {
        .name = "dotnet",
        .title = ".NET",
        .files = { "libcoreclr.so" },
        .launcher = "dotnet",
        .starts_with_code = true,
        .has_stack_switch = true,
        .adapter = DOTNET_AGENT,
        .switch_on = switch_on,
        .check_attach = check_attach,
        .load_agent = load_agent,
        .stays_loaded = "the agent, its thread and its EventPipe session, until the process ends",
        .find_tier = find_tier,
};
