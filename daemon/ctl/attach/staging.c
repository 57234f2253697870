/* SPDX-License-Identifier: MIT */
#include "ctl/attach/staging.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/statvfs.h>

#include "adapters/agent/handover-wire.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "base/log.h"
#include "base/paths.h"
#include "ctl/process/child.h"

#define SOCKET_NAME "socket"

static int make_directory(struct staging *staging, const char *in, bool for_code)
{
        CLEANUP(closep) int parent = target_open(staging->target, in, O_PATH | O_DIRECTORY);
        AS_TARGET(staging->target);
        struct statvfs mount;
        char path[64];

        if (parent < 0)
                return parent;
        if (for_code && fstatvfs(parent, &mount) == 0 && (mount.f_flag & ST_NOEXEC))
                return -ENOEXEC;

        snprintf(path, sizeof(path), "/proc/self/fd/%d/" STAGING_TEMPLATE, parent);
        if (!mkdtemp(path))
                return negative_errno();

        memcpy(staging->name, basename(path), sizeof(staging->name));
        staging->parent = in;
        staging->parent_fd = steal_fd(&parent);
        staging->fd = openat(staging->parent_fd, staging->name,
                             O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        return staging->fd < 0 ? negative_errno() : 0;
}

static int choose_parent(struct staging *staging, bool for_code)
{
        static const char *const parents[] = { "/tmp", "/var/tmp", "/dev/shm" };
        int error = 0;

        for (size_t i = 0; i < N_ELEMENTS(parents) && staging->parent_fd < 0; i++) {
                int r = make_directory(staging, parents[i], for_code);

                if (r == 0)
                        return 0;
                error = error ?: r;
        }
        log_error("process %d has no place for the agent: its /tmp %s%s, and neither /var/tmp nor "
                  "/dev/shm will do; give it one that is writable and not noexec",
                  staging->target->pid, error == -ENOEXEC ? "is mounted noexec" : "fails with: ",
                  error == -ENOEXEC ? "" : strerror(-error));
        return -EROFS;
}

static int write_copy(const struct staging *staging, const char *name,
                      const struct mapped_file *file)
{
        AS_TARGET(staging->target);
        CLEANUP(closep)
        int fd = openat(staging->fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0500);

        return fd < 0 ? negative_errno() : io_write_at(fd, file->data, file->size, 0);
}

static int copy_agent(struct staging *staging, const char *agent)
{
        CLEANUP(mapped_file_deinit) struct mapped_file file = { 0 };
        CLEANUP(freep) char *source = paths_adapter(agent);

        snprintf(staging->library, sizeof(staging->library), "%s/%s/%s", staging->parent,
                 staging->name, agent);
        if (!source)
                return log_errno(negative_errno(), "cannot look for %s: %m", agent);

        int r = mapped_file_init(&file, AT_FDCWD, source);
        if (r < 0)
                return log_errno(r, "cannot read %s: %m; build and install jitdumpd with it",
                                 source);
        r = write_copy(staging, agent, &file);
        if (r < 0)
                return log_errno(r, "cannot copy the agent to the %s of process %d: %m",
                                 staging->parent, staging->target->pid);
        return 0;
}

static int start_listening(struct staging *staging, const char *option)
{
        AS_TARGET(staging->target);
        struct sockaddr_un address = { .sun_family = AF_UNIX };

        snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/" SOCKET_NAME,
                 staging->fd);
        snprintf(staging->argument, sizeof(staging->argument),
                 HANDOVER_OPTION "%s/%s/" SOCKET_NAME "%s%s", staging->parent, staging->name,
                 option ? "," : "", option ?: "");
        staging->listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
        if (staging->listener < 0 ||
            bind(staging->listener, (struct sockaddr *)&address, sizeof(address)) < 0 ||
            listen(staging->listener, 1) < 0)
                return log_errno(negative_errno(), "cannot listen in the %s of process %d: %m",
                                 staging->parent, staging->target->pid);
        return 0;
}

int staging_init(struct staging *staging, const struct target *target, const char *agent,
                 const char *option)
{
        *staging = (struct staging){ target, .parent_fd = -1, .fd = -1, .listener = -1 };
        child_hold_signals();

        int r = choose_parent(staging, agent != NULL);
        if (r == 0 && agent)
                r = copy_agent(staging, agent);
        return r < 0 ? r : start_listening(staging, option);
}

/* By name: whatever else is in there by now is the target's. */
static void remove_files(const struct staging *staging)
{
        AS_TARGET(staging->target);

        if (*staging->library)
                unlinkat(staging->fd, basename(staging->library), 0);
        unlinkat(staging->fd, SOCKET_NAME, 0);
        unlinkat(staging->parent_fd, staging->name, AT_REMOVEDIR);
}

void staging_deinit(struct staging *staging)
{
        if (!staging->target)
                return;
        if (staging->parent_fd >= 0)
                remove_files(staging);
        closep(&staging->listener);
        closep(&staging->fd);
        closep(&staging->parent_fd);
}
