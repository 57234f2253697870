/* SPDX-License-Identifier: MIT */
#include "store/statedir.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/macro.h"
#include "store/sidecar.h"

#define REMOVED_SUFFIX ".removed"

uint32_t statedir_id_pid(const char *id)
{
        size_t digits = strspn(id, "0123456789");

        if (digits == 0 || digits > 9 || id[digits] != '-')
                return 0;

        const char *suffix = id + digits + 1;
        if (strspn(suffix, "0123456789abcdef") != 8 || suffix[8] != '\0')
                return 0;
        return (uint32_t)strtoul(id, NULL, 10);
}

static bool is_owner(const char *name)
{
        return strcmp(name, STATEDIR_PRIVATE) == 0 || strncmp(name, "user-", 5) == 0;
}

static bool is_id(const char *name)
{
        return statedir_id_pid(name) != 0;
}

static int walk(const char *directory, bool (*wanted)(const char *name), statedir_visitor visit,
                void *userdata)
{
        CLEANUP(closedirp) DIR *stream = opendir(directory);

        if (!stream)
                return errno == ENOENT ? 0 : negative_errno();

        for (struct dirent *entry; (entry = readdir(stream));) {
                CLEANUP(freep) char *path = NULL;

                if (!wanted(entry->d_name))
                        continue;
                if (asprintf(&path, "%s/%s", directory, entry->d_name) < 0)
                        return -ENOMEM;

                int r = visit(path, entry->d_name, userdata);
                if (r != 0)
                        return r;
        }
        return 0;
}

struct visit {
        statedir_visitor visitor;
        void *userdata;
};

static int walk_owner(const char *path, const char *name, void *userdata)
{
        const struct visit *visit = userdata;

        if (eaccess(path, R_OK | X_OK) < 0)
                return 0;
        return walk(path, is_id, visit->visitor, visit->userdata);
}

int statedir_walk(const char *state_dir, statedir_visitor visit, void *userdata)
{
        return walk(state_dir, is_owner, walk_owner, &(struct visit){ visit, userdata });
}

struct search {
        const char *id;
        char path[PATH_MAX];
};

static int search_owner(const char *path, const char *name, void *userdata)
{
        struct search *search = userdata;

        snprintf(search->path, sizeof(search->path), "%s/%s", path, search->id);
        return eaccess(search->path, F_OK) == 0;
}

int statedir_find(const char *state_dir, const char *id, char **ret_path)
{
        struct search search = { .id = id };

        int r = is_id(id) ? walk(state_dir, is_owner, search_owner, &search) : 0;
        if (r <= 0)
                return r < 0 ? r : -ENOENT;

        *ret_path = strdup(search.path);
        return *ret_path ? 0 : -ENOMEM;
}

int statedir_read_head(const char *path, struct identity *ret_identity, uint64_t *ret_image)
{
        CLEANUP(mapped_file_deinit) struct mapped_file file = { 0 };

        int r = mapped_file_init(&file, AT_FDCWD, STATEDIR_SIDECAR_PATH(path));
        if (r < 0)
                return r;

        struct bytes bytes = mapped_file_bytes(&file);
        *ret_image = sidecar_find_image(bytes);
        return sidecar_read_identity(bytes, ret_identity);
}

bool statedir_is_finished(const char *path)
{
        struct stat status;

        return stat(STATEDIR_SIDECAR_PATH(path), &status) == 0 &&
               (status.st_mode & 0777) == STATEDIR_FINISHED_MODE;
}

/* The mark is a bit of the mode, which even a full disk has room for. */
int statedir_mark_removed(const char *path)
{
        struct stat status;

        if (stat(path, &status) < 0 || chmod(path, status.st_mode | S_ISVTX) < 0)
                return negative_errno();
        return 0;
}

bool statedir_is_marked_removed(const char *path)
{
        struct stat status;

        return stat(path, &status) == 0 && S_ISDIR(status.st_mode) && (status.st_mode & S_ISVTX);
}

int statedir_remove(const char *path)
{
        char hidden[PATH_MAX];

        snprintf(hidden, sizeof(hidden), "%s" REMOVED_SUFFIX, path);
        /* A full disk may have no room even for a name. */
        return io_remove_tree(rename(path, hidden) == 0 ? hidden : path);
}

static bool is_left_over(const char *name)
{
        return fnmatch("[0-9]*-*" REMOVED_SUFFIX, name, 0) == 0 ||
               fnmatch("[0-9]*-*" STATEDIR_STAGING_SUFFIX, name, 0) == 0;
}

static int sweep_capture(const char *path, const char *name, void *userdata)
{
        CLEANUP(closep) int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

        /* Until an import has a sidecar, its maker may only be about to lock it. */
        if (strcmp(strrchr(name, '.'), REMOVED_SUFFIX) == 0 ||
            (fd >= 0 && faccessat(fd, STATEDIR_SIDECAR, F_OK, 0) == 0 &&
             flock(fd, LOCK_EX | LOCK_NB) == 0))
                io_remove_tree(path);
        return 0;
}

static int sweep_owner(const char *path, const char *name, void *userdata)
{
        walk(path, is_left_over, sweep_capture, NULL);
        return 0;
}

void statedir_sweep(const char *state_dir)
{
        walk(state_dir, is_owner, sweep_owner, NULL);
}
