/* SPDX-License-Identifier: MIT */
#include "ctl/inspect/diff-text.h"

#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/log.h"

static int make_file(const struct buffer *content)
{
        CLEANUP(closep) int fd = memfd_create("diff", MFD_CLOEXEC);

        int r = fd < 0 ? negative_errno() : io_write_at(fd, content->data, content->size, 0);
        return r < 0 ? log_errno(r, "cannot make a file in memory: %m") : steal_fd(&fd);
}

static int run_diff(const char *label_a, int a, const char *label_b, int b, int result)
{
        char path_b[32];
        const char *argv[] = { "diff",    "--text", "--unified", "--label", label_a,
                               "--label", label_b,  "-",         path_b,    NULL };
        posix_spawn_file_actions_t actions;
        int status;
        pid_t pid;

        snprintf(path_b, sizeof(path_b), "/proc/self/fd/%d", b);
        /* If it came to us ignored, there would be no status to wait for. */
        signal(SIGCHLD, SIG_DFL);

        int error = posix_spawn_file_actions_init(&actions);
        if (error != 0)
                return log_errno(-error, "%m");

        /* A descriptor that is copied onto itself stays open through exec. */
        error = posix_spawn_file_actions_adddup2(&actions, a, STDIN_FILENO);
        error = error ?: posix_spawn_file_actions_adddup2(&actions, b, b);
        error = error ?: posix_spawn_file_actions_adddup2(&actions, result, STDOUT_FILENO);
        error = error ?: posix_spawnp(&pid, argv[0], &actions, NULL, (char **)argv, environ);
        posix_spawn_file_actions_destroy(&actions);
        if (error != 0)
                return log_errno(-error, "cannot run diff, of the package diffutils: %m");

        if (waitpid(pid, &status, 0) < 0 || !WIFEXITED(status) || WEXITSTATUS(status) > 1)
                return log_errno(-EIO, "diff could not compare the code");
        return 0;
}

int diff_text(const char *label_a, const struct buffer *a, const char *label_b,
              const struct buffer *b, struct buffer *result)
{
        CLEANUP(closep) int fd_a = make_file(a);
        CLEANUP(closep) int fd_b = fd_a < 0 ? fd_a : make_file(b);
        CLEANUP(closep) int fd_result = fd_b < 0 ? fd_b : make_file(&(struct buffer){ 0 });

        int r = fd_result < 0 ? fd_result : run_diff(label_a, fd_a, label_b, fd_b, fd_result);
        if (r < 0)
                return r;

        size_t size = (size_t)lseek(fd_result, 0, SEEK_END);
        char *text = buffer_extend(result, size + 1);
        if (!text)
                return log_errno(-ENOMEM, "%m");

        text[size] = '\0';
        r = io_read_at(fd_result, text, size, 0);
        return r < 0 ? log_errno(r, "cannot read what diff wrote: %m") : 0;
}
