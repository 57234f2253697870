/* SPDX-License-Identifier: MIT */
#include "base/proc.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio_ext.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/text.h"

#define STAT_FIELD_FLAGS 9
#define STAT_FIELD_THREADS 20
#define STAT_FIELD_START 22

#define PF_FORKNOEXEC 0x40

#define PROC_PATH(pid, file) TEXT_PRINT(64, "/proc/%d/%s", pid, file)

FILE *proc_fopen_path(const char *path)
{
        FILE *file = fopen(path, "re");

        /* From glibc 2.38 on, exit() would wait for the lock of a thread that is stuck reading. */
        if (file)
                __fsetlocking(file, FSETLOCKING_BYCALLER);
        return file;
}

FILE *proc_fopen(pid_t pid, const char *file)
{
        return proc_fopen_path(PROC_PATH(pid, file));
}

static int gone_if_missing(int error)
{
        return error == -ENOENT ? -ESRCH : error;
}

static int read_text(pid_t pid, const char *file, char *text, size_t size)
{
        return gone_if_missing(io_read_text(AT_FDCWD, PROC_PATH(pid, file), text, size));
}

int proc_read_credentials(pid_t pid, struct proc_credentials *ret_credentials)
{
        struct stat directory, file;

        /* The directory is always the process's; its files are root's unless it is dumpable. */
        if (stat(PROC_PATH(pid, ""), &directory) < 0 || stat(PROC_PATH(pid, "status"), &file) < 0)
                return gone_if_missing(negative_errno());

        *ret_credentials = (struct proc_credentials){
                .uid = directory.st_uid,
                .gid = directory.st_gid,
                .dumpable = file.st_uid == directory.st_uid && file.st_gid == directory.st_gid,
        };
        return 0;
}

int proc_read_status(pid_t pid, struct proc_status *ret_status)
{
        CLEANUP(fclosep) FILE *file = proc_fopen(pid, "status");
        CLEANUP(freep) char *line = NULL;
        size_t capacity = 0;

        if (!file)
                return gone_if_missing(negative_errno());

        *ret_status = (struct proc_status){ .process = pid, .inner_pid = pid };
        while (getline(&line, &capacity, file) > 0) {
                if (strncmp(line, "NSpid:\t", 7) == 0)
                        ret_status->inner_pid = (pid_t)strtol(strrchr(line, '\t'), NULL, 10);
                else if (strncmp(line, "Tgid:", 5) == 0)
                        ret_status->process = (pid_t)strtol(line + 5, NULL, 10);
                else if (strncmp(line, "PPid:", 5) == 0)
                        ret_status->parent = (pid_t)strtol(line + 5, NULL, 10);
                else if (strncmp(line, "VmSize:", 7) == 0)
                        ret_status->has_memory = true;
                else if (strncmp(line, "Seccomp:", 8) == 0)
                        ret_status->has_seccomp = strtol(line + 8, NULL, 10) != 0;
        }
        return ferror(file) ? -ESRCH : 0;
}

static int read_stat_field(pid_t pid, unsigned field, uint64_t *ret_value)
{
        uint64_t fields[STAT_FIELD_START + 1];
        char text[1024];

        int r = read_text(pid, "stat", text, sizeof(text));
        if (r < 0)
                return r;

        /* The command, field 2, may itself hold spaces and parentheses. */
        char *cursor = strrchr(text, ')');
        if (!cursor || strlen(cursor) < 3)
                return -EBADMSG;

        char state = cursor[2];
        cursor += 3;
        for (size_t i = 4; i < N_ELEMENTS(fields); i++)
                fields[i] = strtoull(cursor, &cursor, 10);

        if ((state == 'Z' || state == 'X') && fields[STAT_FIELD_THREADS] <= 1)
                return -ESRCH;
        *ret_value = fields[field];
        return 0;
}

int proc_read_start_ticks(pid_t pid, uint64_t *ret_ticks)
{
        return read_stat_field(pid, STAT_FIELD_START, ret_ticks);
}

int proc_is_mere_fork(pid_t pid)
{
        uint64_t flags = 0;

        return read_stat_field(pid, STAT_FIELD_FLAGS, &flags) ?: (flags & PF_FORKNOEXEC) != 0;
}

int proc_read_pidfd(int fd, pid_t *ret_pid)
{
        char text[1024] = "";

        /* Its kind comes first, since describing some others takes their locks. */
        if (readlink(TEXT_PRINT(32, "/proc/self/fd/%d", fd), text, sizeof(text) - 1) < 0 ||
            strcmp(text, "anon_inode:[pidfd]") != 0)
                return -EBADF;

        int r = io_read_text(AT_FDCWD, TEXT_PRINT(32, "/proc/self/fdinfo/%d", fd), text,
                             sizeof(text));
        if (r < 0)
                return r;

        /* It is -1 once the process is reaped, and 0 for one outside our pid namespace. */
        const char *line = strstr(text, "\nPid:");
        *ret_pid = line ? (pid_t)strtol(line + strlen("\nPid:"), NULL, 10) : 0;
        return *ret_pid > 0 ? 0 : -ESRCH;
}

bool proc_has_exited(int pidfd)
{
        return poll(&(struct pollfd){ pidfd, POLLIN, 0 }, 1, 0) > 0;
}

int proc_read_command(pid_t pid, char *command, size_t size)
{
        return read_text(pid, "comm", command, size);
}

int proc_read_cgroup(pid_t pid, char *cgroup, size_t size)
{
        char text[8192];

        int r = read_text(pid, "cgroup", text, sizeof(text));
        if (r < 0)
                return r;

        /* The unified hierarchy comes last. */
        const char *line = strrchr(text, '\n');
        const char *path = strchr(line ? line : text, '/');
        if (!path)
                return -ENODATA;
        snprintf(cgroup, size, "%s", path);
        return 0;
}

int64_t proc_monotonic_offset(pid_t pid)
{
        char text[256], *cursor;

        /* A kernel without time namespaces lacks the file. */
        if (read_text(pid, "timens_offsets", text, sizeof(text)) < 0 ||
            !(cursor = strstr(text, "monotonic")))
                return 0;

        int64_t seconds = strtoll(cursor + strlen("monotonic"), &cursor, 10);
        return seconds * (int64_t)NS_PER_S + strtoll(cursor, NULL, 10);
}

bool proc_may_have_own_mounts(pid_t pid)
{
        struct stat theirs, ours;

        if (stat(PROC_PATH(pid, "ns/mnt"), &theirs) < 0)
                return errno != ENOENT;
        return stat("/proc/self/ns/mnt", &ours) < 0 || theirs.st_ino != ours.st_ino;
}
