/* SPDX-License-Identifier: MIT */
/* The target may be hostile, and the caller may be root. */
#include "ctl/process/target.h"

#include <ctype.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <grp.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "base/log.h"
#include "base/maps.h"
#include "base/proc.h"
#include "base/text.h"

/* More than the kernel allows for arguments and environment. */
#define READ_MAX (16 * MIB)

const char *target_parse_pid(const char *text, pid_t *ret_pid)
{
        char *end;
        uintmax_t value = strtoumax(text, &end, 10);

        if (!isdigit((unsigned char)text[0]) || value == 0 || value > INT32_MAX)
                return NULL;
        *ret_pid = (pid_t)value;
        return end;
}

/* Those that it has in a user namespace of its own are worth nothing in ours. */
static uint64_t read_capabilities(const struct target *target)
{
        CLEANUP(freep) char *effective = target_status(target, "CapEff:");
        struct stat ours, theirs;

        if (!effective || stat("/proc/self/ns/user", &ours) < 0 ||
            fstatat(target->proc_fd, "ns/user", &theirs, 0) < 0 || ours.st_ino != theirs.st_ino)
                return 0;
        return strtoull(effective, NULL, 16);
}

static int open_process(struct target *target)
{
        struct proc_credentials credentials;
        struct proc_status status;

        target->proc_fd =
                open(TEXT_PRINT(32, "/proc/%d", target->pid), O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (target->proc_fd < 0)
                return negative_errno();

        int r = proc_read_start_ticks(target->pid, &target->start_ticks);
        if (r < 0 || (r = proc_read_status(target->pid, &status)) < 0 ||
            (r = proc_read_credentials(target->pid, &credentials)) < 0)
                return r;
        target->process = status.process;
        target->inner_pid = status.inner_pid;
        target->uid = credentials.uid;
        target->gid = credentials.gid;
        target->capabilities = read_capabilities(target);

        /* It has a root only while it lives, and then all of this was about that one process. */
        if ((target->pidfd = pidfd_open(status.process, 0)) < 0 ||
            (target->root_fd = openat(target->proc_fd, "root", O_PATH | O_CLOEXEC)) < 0)
                return negative_errno();
        return 0;
}

int target_init(struct target *target, pid_t pid)
{
        *target = (struct target){ .pid = pid, .pidfd = -1, .proc_fd = -1, .root_fd = -1 };

        int r = open_process(target);
        return r == -ENOENT ? -ESRCH : r == -EPERM ? -EACCES : r;
}

void target_deinit(struct target *target)
{
        if (target->pid == 0)
                return;
        closep(&target->pidfd);
        closep(&target->proc_fd);
        closep(&target->root_fd);
}

/* Leaves in effect those of `wanted` that are permitted, and returns those that were in effect. */
static uint64_t use_capabilities(uint64_t wanted)
{
        struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
        struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };

        long r = syscall(SYS_capget, &header, sets);
        uint64_t before = (uint64_t)sets[1].effective << 32 | sets[0].effective;

        sets[0].effective = sets[0].permitted & (uint32_t)wanted;
        sets[1].effective = sets[1].permitted & (uint32_t)(wanted >> 32);

        /* To go on would be to act for the target with rights that it lacks. */
        if (r < 0 || (before != ((uint64_t)sets[1].effective << 32 | sets[0].effective) &&
                      syscall(SYS_capset, &header, sets) < 0)) {
                log_error("cannot change capabilities: %m");
                exit(EXIT_FAILURE);
        }
        return before;
}

/* Of this thread, like the rest. setgroups() would wait for all others, and one may be stuck. */
static long set_own_groups(size_t count, const gid_t *ids)
{
        return syscall(SYS_setgroups, count, ids);
}

/* Only root can make these changes, and only root has rights that the target lacks. */
struct own_rights target_enter(const struct target *target)
{
        int count = getgroups(0, NULL);
        gid_t *ids = count > 0 ? calloc((size_t)count, sizeof(*ids)) : NULL;

        if (ids && (getgroups(count, ids) != count || set_own_groups(0, NULL) < 0))
                free(STEAL(ids));
        setfsgid(target->gid);
        setfsuid(target->uid);

        /* setfsuid() takes our power over files away only for another uid than 0. */
        uint64_t capabilities = use_capabilities(target->capabilities);
        return (struct own_rights){ ids, ids ? (size_t)count : 0, capabilities };
}

void target_leave(const struct own_rights *rights)
{
        use_capabilities(rights->capabilities);
        setfsuid(geteuid());
        setfsgid(getegid());
        if (rights->groups)
                (void)set_own_groups(rights->n_groups, rights->groups);
        free(rights->groups);
}

int target_open(const struct target *target, const char *path, int flags)
{
        AS_TARGET(target);

        return target_open_as_caller(target, path, flags);
}

int target_open_as_caller(const struct target *target, const char *path, int flags)
{
        /* A FIFO in the file's place must not hold us up. */
        struct open_how how = {
                .flags = (unsigned)(flags | O_CLOEXEC |
                                    (flags & O_PATH ? 0 : O_NONBLOCK | O_NOCTTY)),
                .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS,
        };
        int fd = (int)syscall(SYS_openat2, target->root_fd, path, &how, sizeof(how));

        return fd < 0 ? negative_errno() : fd;
}

int target_connect(const struct target *target, const char *path)
{
        CLEANUP(closep) int file = target_open(target, path, O_PATH);
        AS_TARGET(target);
        struct sockaddr_un address = { .sun_family = AF_UNIX };
        struct ucred peer;

        if (file < 0)
                return file;
        snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d", file);

        /* Not blocking, in case nothing accepts and the backlog is full. */
        CLEANUP(closep) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
        if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
            fcntl(fd, F_SETFL, 0) < 0 ||
            getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) < 0)
                return negative_errno();
        return peer.pid == target->pid ? steal_fd(&fd) : -EPERM;
}

static FILE *open_proc_file(const struct target *target, const char *name)
{
        return proc_fopen_path(TEXT_PRINT(64, "/proc/self/fd/%d/%s", target->proc_fd, name));
}

char *target_find_mapping(const struct target *target, const char *pattern)
{
        CLEANUP(fclosep) FILE *maps = open_proc_file(target, "maps");
        CLEANUP(freep) char *line = NULL;
        size_t capacity = 0;

        while (maps && getline(&line, &capacity, maps) > 0) {
                struct maps_line mapping = maps_parse_line(line);
                const char *path = maps_file_path(&mapping);

                if (path && fnmatch(pattern, path, 0) == 0)
                        return strdup(path);
        }
        return NULL;
}

bool target_maps(const struct target *target, const char *name)
{
        CLEANUP(freep) char *path = target_find_mapping(target, TEXT_PRINT(64, "*/%s", name));

        return path != NULL;
}

void target_read(const struct target *target, const char *file, struct buffer *buffer)
{
        CLEANUP(fclosep) FILE *stream = open_proc_file(target, file);
        char chunk[4096];

        for (size_t n;
             stream && buffer->size < READ_MAX && (n = fread(chunk, 1, sizeof(chunk), stream));)
                buffer_append(buffer, chunk, n);
}

/* The rest of the first entry that starts with `prefix`. */
static char *find_entry(const struct target *target, const char *name, int separator,
                        const char *prefix)
{
        CLEANUP(fclosep) FILE *file = open_proc_file(target, name);
        CLEANUP(freep) char *entry = NULL;
        size_t capacity = 0;

        while (file && getdelim(&entry, &capacity, separator, file) > 0)
                if (strncmp(entry, prefix, strlen(prefix)) == 0)
                        return strdup(entry + strlen(prefix));
        return NULL;
}

char *target_status(const struct target *target, const char *key)
{
        CLEANUP(freep) char *value = find_entry(target, "status", '\n', key);

        return value ? strdup(value + strspn(value, "\t ")) : NULL;
}

char *target_getenv(const struct target *target, const char *name)
{
        return find_entry(target, "environ", '\0', TEXT_PRINT(64, "%s=", name));
}

bool target_has_thread(const struct target *target, const char *name)
{
        CLEANUP(globfree) glob_t files = { 0 };
        char pattern[64], command[32];

        snprintf(pattern, sizeof(pattern), "/proc/self/fd/%d/task/*/comm", target->proc_fd);
        glob(pattern, GLOB_NOSORT, NULL, &files);
        for (size_t i = 0; i < files.gl_pathc; i++)
                if (io_read_text(AT_FDCWD, files.gl_pathv[i], command, sizeof(command)) == 0 &&
                    strcmp(command, name) == 0)
                        return true;
        return false;
}

char *target_command(pid_t pid)
{
        CLEANUP(fclosep) FILE *file = proc_fopen(pid, "cmdline");
        CLEANUP(buffer_deinit) struct buffer command = { 0 };
        CLEANUP(freep) char *word = NULL;
        size_t size = 0;

        while (file && getdelim(&word, &size, '\0', file) > 0) {
                buffer_append(&command, " ", command.size > 0);
                text_append_shell_word(&command, word);
        }
        exit_unless_allocated(!command.failed);
        return command.size > 0 ? allocated(strndup((char *)command.data, command.size)) : NULL;
}
