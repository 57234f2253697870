/* SPDX-License-Identifier: MIT */
#include "ctl/profile/workspace.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <libgen.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "ctl/process/child.h"
#include "perfdata/input.h"
#include "perfdata/preamble.h"

/* perf prints this name, and its --quiet would hide its warnings too. */
#define RECORDING_NAME "temporary"
#define FINISHED_NAME "perf.data"

#define PATH(...) TEXT_PRINT(PATH_MAX + 32, __VA_ARGS__)

static bool is_left_behind(const char *directory)
{
        CLEANUP(closep) int fd = open(directory, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        struct stat status;

        return fd >= 0 && fstatat(fd, RECORDING_NAME, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
               S_ISREG(status.st_mode) && status.st_uid == geteuid() &&
               input_is_recording(fd, RECORDING_NAME) &&
               faccessat(fd, FINISHED_NAME, F_OK, 0) < 0 && flock(fd, LOCK_SH | LOCK_NB) == 0;
}

static void tell_how_to_finish(const char *directory)
{
        CLEANUP(freep) char *word = allocated(text_shell_word(directory));

        log_warning("an earlier record was killed, but its samples are kept; to finish it: "
                    "jitdumpctl inject -i %s/" RECORDING_NAME " -o %s/" FINISHED_NAME,
                    word, word);
}

static void tell_of_leftovers(const char *output)
{
        CLEANUP(freep) char *copy = allocated(strdup(output));
        const char *parent = dirname(copy);
        DIR *entries = opendir(parent);

        if (!entries)
                return;
        for (const struct dirent *entry; (entry = readdir(entries));) {
                const char *directory = PATH("%s/%s", parent, entry->d_name);

                if (fnmatch("*.??????", entry->d_name, 0) == 0 && is_left_behind(directory))
                        tell_how_to_finish(directory);
        }
        closedir(entries);
}

int workspace_init(struct workspace *workspace, const char *output)
{
        struct stat status;

        *workspace = (struct workspace){ output, allocated(text_format("%s.XXXXXX", output)),
                                         .lock = -1 };
        if (stat(output, &status) == 0 && !S_ISREG(status.st_mode))
                return log_errno(-EINVAL, "%s is not a regular file; choose another with -o",
                                 output);
        tell_of_leftovers(output);

        child_hold_signals();
        if (!mkdtemp(workspace->directory))
                return log_errno(negative_errno(), "cannot write %s: %m; choose another with -o",
                                 output);

        /* Where there are no locks, no other record gets one either, and so none speaks of this. */
        workspace->lock = open(workspace->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (workspace->lock >= 0)
                (void)flock(workspace->lock, LOCK_EX);
        workspace->recording = allocated(text_format("%s/" RECORDING_NAME, workspace->directory));
        return 0;
}

void workspace_deinit(struct workspace *workspace)
{
        closep(&workspace->lock);
        free(workspace->directory);
        free(workspace->recording);
}

void workspace_remove(const struct workspace *workspace)
{
        (void)io_remove_tree(workspace->directory);
}

static int move(const char *from, const char *to)
{
        if (rename(from, to) < 0 && errno != ENOENT)
                return log_errno(negative_errno(), "cannot move %s to %s: %m", from, to);
        return 0;
}

int workspace_set_aside(const char *name)
{
        return move(name, PATH("%s.old", name));
}

static int move_with_preamble(const char *from, const char *to)
{
        const char *preamble = PATH("%s" PREAMBLE_SUFFIX, to);

        int r = move(from, to);
        if (r < 0)
                return r;
        (void)unlink(preamble);
        return move(PATH("%s" PREAMBLE_SUFFIX, from), preamble);
}

/* If that fails, all stays. */
static int move_out(const struct workspace *workspace, const char *path)
{
        int r = access(path, F_OK) == 0 ? move_with_preamble(path, PATH("%s.old", path)) : 0;

        if (r == 0)
                r = move_with_preamble(workspace->recording, path);
        if (r == 0)
                workspace_remove(workspace);
        return r;
}

void workspace_keep_raw(void *userdata)
{
        const struct workspace *workspace = userdata;
        const char *raw = PATH("%s.raw", workspace->output);

        if (access(workspace->recording, F_OK) < 0)
                workspace_remove(workspace);
        else
                log_info("the recording is kept, without names for JIT code, as %s",
                         move_out(workspace, raw) == 0 ? raw : workspace->recording);
}
