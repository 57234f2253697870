/* SPDX-License-Identifier: MIT */
#include "perfdata/recording.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/text.h"
#include "perfdata/recording-private.h"

/* Far above any list of events, ids or files, and a bound on what a damaged size can cost. */
#define MAX_LOADED_SIZE (128 * MIB)

int recording_damaged(struct recording *recording, uint64_t offset, const char *format, ...)
{
        char cause[256];
        va_list arguments;

        va_start(arguments, format);
        vsnprintf(cause, sizeof(cause), format, arguments);
        va_end(arguments);
        return fault_set(recording->fault, -EBADMSG, "%s is damaged at offset %" PRIu64 ": %s",
                         recording->name, offset, cause);
}

int recording_out_of_memory(struct recording *recording)
{
        return fault_set(recording->fault, -ENOMEM, "cannot process %s: %m", recording->name);
}

int recording_check_section(struct recording *recording, struct file_section section,
                            const char *what)
{
        if (section.offset <= recording->size && section.size <= recording->size - section.offset)
                return 0;
        return fault_set(recording->fault, -EBADMSG,
                         "%s is cut short at offset %" PRIu64 ": %s should take %" PRIu64
                         " bytes from offset %" PRIu64,
                         recording->name, recording->size, what, section.size, section.offset);
}

int recording_read(struct recording *recording, void *data, size_t size, uint64_t offset)
{
        int r = io_read_at(recording->fd, data, size, offset);

        if (r == -ENODATA)
                return recording_damaged(recording, offset, "it shrank while it was being read");
        if (r < 0)
                return fault_set(recording->fault, r, "cannot read %s at offset %" PRIu64 ": %m",
                                 recording->name, offset);
        return 0;
}

int recording_load(struct recording *recording, struct file_section section, const char *what,
                   struct buffer *buffer)
{
        int r = recording_check_section(recording, section, what);
        if (r < 0)
                return r;
        if (section.size > MAX_LOADED_SIZE)
                return recording_damaged(recording, section.offset,
                                         "%s takes more than %" PRIu64 " MiB", what,
                                         MAX_LOADED_SIZE / MIB);

        buffer->size = 0;
        if (section.size == 0)
                return 0;
        if (!buffer_extend(buffer, section.size))
                return recording_out_of_memory(recording);
        return recording_read(recording, buffer->data, section.size, section.offset);
}

/* Puts a file that can be read again in the place of a pipe. */
static int spool(struct recording *recording, const char *scratch_dir)
{
        CLEANUP(freep) char *path = text_format("%s/.jitdump-XXXXXX", scratch_dir);
        if (!path)
                return recording_out_of_memory(recording);

        CLEANUP(closep) int fd = mkostemp(path, O_CLOEXEC);
        if (fd < 0 || unlink(path) < 0)
                return fault_set(recording->fault, negative_errno(),
                                 "cannot create a file in %s: %m", scratch_dir);

        uint8_t *chunk = recording->stream.file.data;
        for (uint64_t offset = 0;;) {
                ssize_t n = read(recording->fd, chunk, WINDOW_SIZE);
                if (n < 0 && errno == EINTR)
                        continue;
                if (n < 0)
                        return fault_set(recording->fault, negative_errno(), "cannot read %s: %m",
                                         recording->name);

                int r = io_write_at(fd, chunk, (size_t)n, offset);
                if (r < 0)
                        return fault_set(recording->fault, r, "cannot copy %s to %s: %m",
                                         recording->name, scratch_dir);

                /* What is no recording may have no end either. */
                bool foreign = offset == 0 && n >= 8 && memcmp(chunk, "PERFILE2", 8) != 0;
                if (n == 0 || foreign)
                        break;
                offset += (uint64_t)n;
        }

        close(recording->fd);
        recording->fd = steal_fd(&fd);
        return 0;
}

static int open_input(struct recording *recording, const char *path, const char *scratch_dir)
{
        struct stat status;

        recording->fd = strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                               : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
        if (recording->fd < 0 || fstat(recording->fd, &status) < 0)
                return fault_set(recording->fault, negative_errno(), "cannot open %s: %m",
                                 recording->name);
        if (S_ISDIR(status.st_mode))
                return fault_set(recording->fault, -EISDIR,
                                 "%s is a directory; if perf record --threads made it, record "
                                 "again without that option",
                                 recording->name);
        if (isatty(recording->fd))
                return fault_set(recording->fault, -EINVAL, "%s is a terminal, not a recording",
                                 recording->name);

        if (!S_ISREG(status.st_mode)) {
                int r = spool(recording, scratch_dir);
                if (r < 0)
                        return r;
                if (fstat(recording->fd, &status) < 0)
                        return fault_set(recording->fault, negative_errno(),
                                         "cannot read the copy of %s: %m", recording->name);
        }

        recording->size = (uint64_t)status.st_size;
        recording->facts.modified =
                (uint64_t)status.st_mtim.tv_sec * NS_PER_S + (uint64_t)status.st_mtim.tv_nsec;
        return 0;
}

int recording_open(const char *path, const char *scratch_dir, struct fault *fault,
                   struct recording **ret_recording)
{
        CLEANUP(recording_freep) struct recording *recording = calloc(1, sizeof(*recording));
        if (!recording)
                return fault_set(fault, -ENOMEM, "cannot open %s: %m", path);

        recording->fd = -1;
        recording->fault = fault;
        recording->facts.clock_id = RECORDING_DEFAULT_CLOCK;
        recording->name = strdup(strcmp(path, "-") == 0 ? "standard input" : path);
        if (!recording->name || stream_init(&recording->stream) < 0)
                return fault_set(fault, -ENOMEM, "cannot open %s: %m", path);

        int r = open_input(recording, path, scratch_dir);
        if (r < 0)
                return r;
        r = recording_read_header(recording);
        if (r < 0)
                return r;

        recording_rewind(recording);
        *ret_recording = STEAL(recording);
        return 0;
}

void recording_free(struct recording *recording)
{
        if (!recording)
                return;
        closep(&recording->fd);
        stream_deinit(&recording->stream);
        buffer_deinit(&recording->deferred_chain);
        free(recording->attributes);
        free(recording->ids);
        free(recording->traces);
        free(recording->name);
        free(recording);
}

const struct recording_facts *recording_facts(const struct recording *recording)
{
        return &recording->facts;
}

int recording_next(struct recording *recording, struct event *ret_event)
{
        struct record record;

        int r = recording_next_record(recording, &record);
        if (r == 0 && recording->n_attributes == 0)
                return recording_damaged(recording, recording->size,
                                         "it ends before it has described any event");
        if (r == 0)
                return recording_check_trace_index(recording);
        if (r < 0)
                return r;

        memset(ret_event, 0, sizeof(*ret_event));
        ret_event->number = recording->n_read++;
        ret_event->raw = record.raw;

        if (record.header.type < RECORD_FIRST_OF_TOOL)
                r = recording_decode(recording, &record, ret_event);
        else if (recording->n_read > recording->n_learned)
                r = recording_learn(recording, &record);
        if (r < 0)
                return r;

        recording->n_learned = max_u64(recording->n_learned, recording->n_read);
        return 1;
}

void recording_rewind(struct recording *recording)
{
        stream_seek(&recording->stream, recording->header.data.offset);
        recording->n_read = 0;
}

double recording_progress(const struct recording *recording)
{
        struct file_section data = recording->header.data;

        if (data.size == 0)
                return 1;
        return (double)(recording->stream.position - data.offset) / (double)data.size;
}
