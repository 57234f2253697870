/* SPDX-License-Identifier: MIT */
#include "ctl/draft.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/log.h"
#include "base/text.h"

int draft_init(struct draft *draft, const char *path)
{
        CLEANUP(freep) char *temporary = text_format("%s.XXXXXX", path);
        struct stat old;

        *draft = (struct draft){ .path = path };
        if (lstat(path, &old) == 0 && !S_ISREG(old.st_mode))
                return log_errno(-EINVAL, "will not replace %s, which is not a regular file", path);

        CLEANUP(closep) int fd = temporary ? mkostemp(temporary, O_CLOEXEC) : -1;
        if (fd < 0)
                return log_errno(negative_errno(), "cannot write %s: %m", path);
        draft->temporary = STEAL(temporary);
        draft->stream = fdopen(fd, "w");
        if (!draft->stream)
                return log_errno(negative_errno(), "cannot write %s: %m", path);
        steal_fd(&fd);
        return 0;
}

void draft_deinit(struct draft *draft)
{
        if (draft->stream)
                fclose(draft->stream);
        if (draft->temporary)
                unlink(draft->temporary);
        free(draft->temporary);
        *draft = (struct draft){ 0 };
}

int draft_commit(struct draft *draft)
{
        if (fflush(draft->stream) != 0 || ferror(draft->stream) ||
            fsync(fileno(draft->stream)) < 0 || fclose(STEAL(draft->stream)) != 0 ||
            rename(draft->temporary, draft->path) < 0)
                return log_errno(negative_errno(), "cannot write %s: %m", draft->path);
        free(STEAL(draft->temporary));
        return 0;
}

bool draft_would_replace(const char *path, const char *input)
{
        struct stat a, b;

        return lstat(path, &a) == 0 && stat(input, &b) == 0 && a.st_dev == b.st_dev &&
               a.st_ino == b.st_ino;
}
