/* SPDX-License-Identifier: MIT */
#include "base/newfile.h"

#include <fcntl.h>
#include <libgen.h>
#include <string.h>

#include "base/cleanup.h"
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

int new_file_commit(struct new_file *file)
{
        if (!file->temporary) {
                CLEANUP(freep) char *source = text_format("/proc/self/fd/%d", file->fd);
                CLEANUP(freep) char *temporary = temporary_name(file->path);

                if (!source || !temporary ||
                    linkat(AT_FDCWD, source, AT_FDCWD, temporary, AT_SYMLINK_FOLLOW) < 0)
                        return negative_errno();
                file->temporary = STEAL(temporary);
        }
        if (close(steal_fd(&file->fd)) < 0 || rename(file->temporary, file->path) < 0)
                return negative_errno();
        free(STEAL(file->temporary));
        return 0;
}

void new_file_deinit(struct new_file *file)
{
        closep(&file->fd);
        if (file->temporary)
                unlink(file->temporary);
        free(STEAL(file->temporary));
}
