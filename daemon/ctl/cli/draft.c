/* SPDX-License-Identifier: MIT */
#include "ctl/cli/draft.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/log.h"

int draft_init(struct draft *draft, const char *path)
{
        struct stat old;

        *draft = (struct draft){ 0 };
        if (lstat(path, &old) == 0 && !S_ISREG(old.st_mode))
                return log_errno(-EINVAL, "will not replace %s, which is not a regular file", path);

        int r = new_file_init(&draft->file, path, 0600);
        if (r < 0)
                return log_errno(r, "cannot write %s: %m", path);

        CLEANUP(closep) int fd = fcntl(draft->file.fd, F_DUPFD_CLOEXEC, 0);
        draft->stream = fd < 0 ? NULL : fdopen(fd, "w");
        if (!draft->stream)
                return log_errno(negative_errno(), "cannot write %s: %m", path);
        steal_fd(&fd);
        return 0;
}

void draft_deinit(struct draft *draft)
{
        if (draft->stream)
                fclose(draft->stream);
        if (draft->file.path)
                new_file_deinit(&draft->file);
        *draft = (struct draft){ 0 };
}

int draft_commit(struct draft *draft)
{
        bool stored =
                fflush(draft->stream) == 0 && !ferror(draft->stream) && fsync(draft->file.fd) == 0;
        int r = stored ? new_file_commit(&draft->file) : negative_errno();

        return r < 0 ? log_errno(r, "cannot write %s: %m", draft->file.path) : 0;
}

bool draft_would_replace(const char *path, const char *input)
{
        struct stat a, b;

        return lstat(path, &a) == 0 && stat(input, &b) == 0 && a.st_dev == b.st_dev &&
               a.st_ino == b.st_ino;
}
