/* SPDX-License-Identifier: MIT */
#include "base/newfile.h"

#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/log.h"
#include "base/text.h"

static char *temporary_name(const char *path)
{
        return text_format("%s.%08x", path, arc4random());
}

int new_file_init(struct new_file *file, const char *path, unsigned mode)
{
        CLEANUP(freep) char *copy = strdup(path);

        *file = (struct new_file){ .fd = -1, .path = path };
        if (!copy)
                return -ENOMEM;

        file->fd = open(dirname(copy), O_TMPFILE | O_RDWR | O_CLOEXEC, mode);
        if (file->fd >= 0 || errno != EOPNOTSUPP)
                return file->fd < 0 ? negative_errno() : 0;

        /* NFS, among others, has no nameless files. */
        CLEANUP(freep) char *temporary = temporary_name(path);
        file->fd = temporary ? open(temporary, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, mode) : -1;
        if (file->fd < 0)
                return negative_errno();
        file->temporary = STEAL(temporary);
        return 0;
}

static int close_file(struct new_file *file)
{
        int fd = steal_fd(&file->fd);

        return file->stream ? fclose(STEAL(file->stream)) : close(fd);
}

static int link_as(const struct new_file *file, const char *path)
{
        const char *source = file->temporary ?: TEXT_PRINT(32, "/proc/self/fd/%d", file->fd);

        return linkat(AT_FDCWD, source, AT_FDCWD, path, file->temporary ? 0 : AT_SYMLINK_FOLLOW) < 0
                       ? negative_errno()
                       : 0;
}

int new_file_commit(struct new_file *file)
{
        if (!file->temporary) {
                CLEANUP(freep) char *temporary = temporary_name(file->path);

                int r = temporary ? link_as(file, temporary) : -ENOMEM;
                if (r < 0)
                        return r;
                file->temporary = STEAL(temporary);
        }
        if (close_file(file) < 0 || rename(file->temporary, file->path) < 0)
                return negative_errno();
        free(STEAL(file->temporary));
        return 0;
}

int new_file_commit_unless_taken(struct new_file *file)
{
        return link_as(file, file->path);
}

void new_file_deinit(struct new_file *file)
{
        if (file->path && file->fd >= 0)
                close_file(file);
        if (file->temporary)
                unlink(file->temporary);
        free(STEAL(file->temporary));
}

int new_file_init_output(struct new_file *file, const char *path)
{
        struct stat old;

        if (lstat(path, &old) == 0 && !S_ISREG(old.st_mode))
                return log_errno(-EINVAL, "will not replace %s, which is not a regular file", path);

        int r = new_file_init(file, path, 0600);
        if (r == 0 && !(file->stream = fdopen(file->fd, "w")))
                r = negative_errno();
        return r < 0 ? log_errno(r, "cannot write %s: %m", path) : 0;
}

int new_file_commit_output(struct new_file *file)
{
        bool stored = fflush(file->stream) == 0 && !ferror(file->stream) && fsync(file->fd) == 0;
        int r = stored ? new_file_commit(file) : negative_errno();

        return r < 0 ? log_errno(r, "cannot write %s: %m", file->path) : 0;
}

bool new_file_would_replace(const char *path, const char *input)
{
        struct stat a, b;

        return lstat(path, &a) == 0 && stat(input, &b) == 0 && io_is_same_file(&a, &b);
}
