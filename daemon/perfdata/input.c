/* SPDX-License-Identifier: MIT */
#include "perfdata/input.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "base/now.h"
#include "base/text.h"

/* Far above any list of events, ids or files, and a bound on what a damaged size can cost. */
#define MAX_LOADED_SIZE (128 * MIB)

int input_damaged(const struct input *input, uint64_t offset, const char *format, ...)
{
        char cause[256];
        va_list arguments;

        va_start(arguments, format);
        vsnprintf(cause, sizeof(cause), format, arguments);
        va_end(arguments);
        return error_set(input->error, -EBADMSG, "%s is damaged at offset %" PRIu64 ": %s",
                         input->name, offset, cause);
}

int input_check_section(const struct input *input, struct file_section section, const char *what)
{
        if (section.offset <= input->size && section.size <= input->size - section.offset)
                return 0;
        return error_set(input->error, -EBADMSG,
                         "%s is cut short at offset %" PRIu64 ": %s should take %" PRIu64
                         " bytes from offset %" PRIu64,
                         input->name, input->size, what, section.size, section.offset);
}

int input_read(const struct input *input, void *data, size_t size, uint64_t offset)
{
        int r = io_read_at(input->fd, data, size, offset);

        if (r == -ENODATA)
                return input_damaged(input, offset, "it shrank while it was being read");
        if (r < 0)
                return error_set(input->error, r, "cannot read %s at offset %" PRIu64 ": %m",
                                 input->name, offset);
        return 0;
}

int input_load(const struct input *input, struct file_section section, const char *what,
               struct buffer *buffer)
{
        int r = input_check_section(input, section, what);
        if (r < 0)
                return r;
        if (section.size > MAX_LOADED_SIZE)
                return input_damaged(input, section.offset, "%s takes more than %" PRIu64 " MiB",
                                     what, MAX_LOADED_SIZE / MIB);

        buffer->size = 0;
        if (section.size == 0)
                return 0;
        /* The size is the file's word, so a failure is no reason to exit. */
        if (!buffer_extend(buffer, section.size))
                return error_set(input->error, -ENOMEM, "cannot read %s of %s: %m", what,
                                 input->name);
        return input_read(input, buffer->data, section.size, section.offset);
}

static bool has_magic(const void *start)
{
        return memcmp(start, &(uint64_t){ FORMAT_MAGIC }, sizeof(uint64_t)) == 0;
}

bool input_is_recording(int dir_fd, const char *path)
{
        char start[sizeof(uint64_t) + 1] = "";
        struct stat file;

        return fstatat(dir_fd, path, &file, 0) == 0 && S_ISREG(file.st_mode) &&
               io_read_text(dir_fd, path, start, sizeof(start)) >= 0 && has_magic(start);
}

/* Puts a file that can be read again in the place of a pipe. */
static int spool(struct input *input, const char *scratch_dir)
{
        CLEANUP(freep) char *path = allocated(text_format("%s/.jitdump-XXXXXX", scratch_dir));
        CLEANUP(closep) int fd = mkostemp(path, O_CLOEXEC);

        if (fd < 0 || unlink(path) < 0)
                return error_set(input->error, negative_errno(), "cannot create a file in %s: %m",
                                 scratch_dir);

        uint8_t chunk[64 * KIB];
        for (uint64_t offset = 0;;) {
                ssize_t n = read(input->fd, chunk, sizeof(chunk));
                if (n < 0 && errno == EINTR)
                        continue;
                if (n < 0)
                        return error_set(input->error, negative_errno(), "cannot read %s: %m",
                                         input->name);

                int r = io_write_at(fd, chunk, (size_t)n, offset);
                if (r < 0)
                        return error_set(input->error, r, "cannot copy %s to %s: %m", input->name,
                                         scratch_dir);

                /* What is no recording may have no end either. */
                bool foreign = offset == 0 && (size_t)n >= sizeof(uint64_t) && !has_magic(chunk);
                if (n == 0 || foreign)
                        break;
                offset += (uint64_t)n;
        }

        close(input->fd);
        input->fd = steal_fd(&fd);
        return 0;
}

int input_init(struct input *input, const char *path, const char *scratch_dir, struct error *error)
{
        bool is_stdin = strcmp(path, "-") == 0;
        struct stat status;

        *input = (struct input){ .error = error };
        snprintf(input->name, sizeof(input->name), "%s", is_stdin ? "standard input" : path);
        input->fd = is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                             : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
        if (input->fd < 0 || fstat(input->fd, &status) < 0)
                return error_set(input->error, negative_errno(), "cannot open %s: %m", input->name);
        if (S_ISDIR(status.st_mode))
                return error_set(input->error, -EISDIR,
                                 "%s is a directory; if perf record --threads made it, record "
                                 "again without that option",
                                 input->name);
        if (isatty(input->fd))
                return error_set(input->error, -EINVAL, "%s is a terminal, not a recording",
                                 input->name);

        if (!S_ISREG(status.st_mode)) {
                int r = spool(input, scratch_dir);
                if (r < 0)
                        return r;
                if (fstat(input->fd, &status) < 0)
                        return error_set(input->error, negative_errno(),
                                         "cannot read the copy of %s: %m", input->name);
        }

        input->size = (uint64_t)status.st_size;
        input->modified = timespec_ns(status.st_mtim);
        return 0;
}
