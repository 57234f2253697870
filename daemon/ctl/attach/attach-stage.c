/* SPDX-License-Identifier: MIT */
#include "ctl/attach/attach-stage.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "adapters/agent/handover-wire.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/text.h"
#include "ctl/launch/child.h"

#define SOCKET_NAME "socket"

static int make_directory(struct attach_stage *stage, const char *place, bool for_code)
{
        CLEANUP(closep) int parent = attach_target_open(stage->target, place, O_PATH | O_DIRECTORY);
        AS_TARGET(stage->target);
        struct statvfs mount;

        if (parent < 0)
                return parent;
        if (for_code && fstatvfs(parent, &mount) == 0 && (mount.f_flag & ST_NOEXEC))
                return -ENOEXEC;
        if (mkdirat(parent, stage->name, 0700) < 0)
                return negative_errno();

        stage->parent_fd = steal_fd(&parent);
        stage->fd = openat(stage->parent_fd, stage->name,
                           O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        return stage->fd < 0 ? negative_errno() : 0;
}

static int choose_place(struct attach_stage *stage, bool for_code, const char **ret_place)
{
        static const char *const places[] = { "/tmp", "/var/tmp", "/dev/shm" };
        int error = 0;

        for (size_t i = 0; i < N_ELEMENTS(places) && stage->parent_fd < 0; i++) {
                int r = make_directory(stage, places[i], for_code);

                *ret_place = places[i];
                if (r == 0)
                        return 0;
                error = error ?: r;
        }
        log_error("process %d has no place for the agent: its /tmp %s%s, and neither /var/tmp nor "
                  "/dev/shm will do; give it one that is writable and not noexec",
                  stage->target->pid, error == -ENOEXEC ? "is mounted noexec" : "fails with: ",
                  error == -ENOEXEC ? "" : strerror(-error));
        return -EROFS;
}

static int write_copy(const struct attach_stage *stage, const char *name,
                      const struct mapped_file *file)
{
        AS_TARGET(stage->target);
        CLEANUP(closep)
        int fd = openat(stage->fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0500);

        return fd < 0 ? negative_errno() : io_write_at(fd, file->data, file->size, 0);
}

static int copy_agent(struct attach_stage *stage, const char *place, const char *agent)
{
        CLEANUP(mapped_file_deinit) struct mapped_file file = { 0 };
        CLEANUP(freep) char *source = paths_adapter(agent);

        stage->library = text_format("%s/%s/%s", place, stage->name, agent);
        if (!source || !stage->library)
                return log_errno(negative_errno(), "cannot look for %s: %m", agent);

        int r = mapped_file_init(&file, AT_FDCWD, source);
        if (r < 0)
                return log_errno(r, "cannot read %s: %m; build and install jitdumpd with it",
                                 source);
        r = write_copy(stage, agent, &file);
        if (r < 0)
                return log_errno(r, "cannot copy the agent to the %s of process %d: %m", place,
                                 stage->target->pid);
        return 0;
}

static int start_listening(struct attach_stage *stage, const char *place)
{
        AS_TARGET(stage->target);
        struct sockaddr_un address = { .sun_family = AF_UNIX };

        snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/" SOCKET_NAME,
                 stage->fd);
        stage->argument = text_format(HANDOVER_OPTION "%s/%s/" SOCKET_NAME, place, stage->name);
        stage->listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
        if (!stage->argument || stage->listener < 0 ||
            bind(stage->listener, (struct sockaddr *)&address, sizeof(address)) < 0 ||
            listen(stage->listener, 1) < 0)
                return log_errno(negative_errno(), "cannot listen in the %s of process %d: %m",
                                 place, stage->target->pid);
        return 0;
}

int attach_stage_init(struct attach_stage *stage, const struct attach_target *target,
                      const char *agent)
{
        const char *place = NULL;
        uint64_t random;

        *stage = (struct attach_stage){ target, .parent_fd = -1, .fd = -1, .listener = -1 };
        if (getrandom(&random, sizeof(random), 0) < 0)
                return log_errno(negative_errno(), "cannot get random bytes: %m");
        snprintf(stage->name, sizeof(stage->name), ATTACH_STAGE_PREFIX "%016" PRIx64, random);

        child_hold_signals();
        int r = choose_place(stage, agent != NULL, &place);
        if (r == 0 && agent)
                r = copy_agent(stage, place, agent);
        return r < 0 ? r : start_listening(stage, place);
}

/* By name: whatever else is in there by now is the target's. */
static void remove_files(const struct attach_stage *stage)
{
        AS_TARGET(stage->target);

        if (stage->library)
                unlinkat(stage->fd, basename(stage->library), 0);
        unlinkat(stage->fd, SOCKET_NAME, 0);
        unlinkat(stage->parent_fd, stage->name, AT_REMOVEDIR);
}

void attach_stage_deinit(struct attach_stage *stage)
{
        if (!stage->target)
                return;
        if (stage->parent_fd >= 0)
                remove_files(stage);
        closep(&stage->listener);
        closep(&stage->fd);
        closep(&stage->parent_fd);
        free(stage->library);
        free(stage->argument);
}
