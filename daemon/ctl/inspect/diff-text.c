/* SPDX-License-Identifier: MIT */
#include "ctl/inspect/diff-text.h"

#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "base/text.h"

/* It stays open through exec. */
static int make_file(const struct buffer *content)
{
        CLEANUP(closep) int fd = memfd_create("diff", 0);

        int r = fd < 0 ? negative_errno() : io_write_at(fd, content->data, content->size, 0);
        return r < 0 ? log_errno(r, "cannot make a file in memory: %m") : steal_fd(&fd);
}

int diff_text(const struct buffer *a, const struct buffer *b, char **ret_hunks)
{
        CLEANUP(closep) int fd_a = make_file(a);
        CLEANUP(closep) int fd_b = fd_a < 0 ? fd_a : make_file(b);
        CLEANUP(freep) char *text = NULL;
        size_t capacity = 0;

        if (fd_b < 0)
                return fd_b;

        /* If it came to us ignored, there would be no status to wait for. */
        signal(SIGCHLD, SIG_DFL);
        /* NOLINTNEXTLINE(cert-env33-c): the command holds only our own numbers */
        FILE *diff = popen(TEXT_PRINT(96, "diff --text --unified /proc/self/fd/%d /proc/self/fd/%d",
                                      fd_a, fd_b),
                           "re");
        if (!diff)
                return log_errno(negative_errno(), "cannot run diff: %m");

        ssize_t size = getdelim(&text, &capacity, '\0', diff);
        int status = pclose(diff);
        if (!WIFEXITED(status) || WEXITSTATUS(status) != (size > 0))
                return log_errno(-EIO,
                                 "diff, of the package diffutils, could not compare the code");

        const char *hunks = size > 0 ? strstr(text, "\n@@") : NULL;
        *ret_hunks = hunks ? allocated(strdup(hunks + 1)) : NULL;
        return 0;
}
