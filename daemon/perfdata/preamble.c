/* SPDX-License-Identifier: MIT */
#include "perfdata/preamble.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <sys/mman.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/maps.h"
#include "base/newfile.h"
#include "base/proc.h"
#include "base/text.h"
#include "perfdata/event.h"

#define PREAMBLE_PATH(path)                                                                        \
        TEXT_PRINT(PATH_MAX + sizeof(PREAMBLE_SUFFIX), "%s" PREAMBLE_SUFFIX, path)

static void append_record(struct buffer *records, struct perf_event_header header,
                          const void *fields, size_t size, const char *name)
{
        size_t length = strnlen(name, PATH_MAX - 1);

        header.size = (uint16_t)align_up(sizeof(header) + size + length + 1, sizeof(uint64_t));
        buffer_append(records, &header, sizeof(header));
        buffer_append(records, fields, size);
        buffer_append(records, name, length);
        buffer_append(records, "", 1);
        buffer_pad(records, sizeof(uint64_t));
}

static void append_threads(struct buffer *records, pid_t pid)
{
        CLEANUP(globfree) glob_t threads = { 0 };

        glob(TEXT_PRINT(32, "/proc/%d/task/*", pid), GLOB_NOSORT, NULL, &threads);
        for (size_t i = 0; i < threads.gl_pathc; i++) {
                const pid_t ids[] = { pid, (pid_t)strtol(basename(threads.gl_pathv[i]), NULL, 10) };
                char name[64];

                if (io_read_text(AT_FDCWD, TEXT_PRINT(64, "%s/comm", threads.gl_pathv[i]), name,
                                 sizeof(name)) >= 0)
                        append_record(records,
                                      (struct perf_event_header){ .type = PERF_RECORD_COMM }, ids,
                                      sizeof(ids), name);
        }
}

static void append_mapping(struct buffer *records, pid_t pid, char *line)
{
        struct maps_line it = maps_parse_line(line);
        bool executable = it.protection & PROT_EXEC;
        struct {
                struct record_mmap range;
                struct record_mmap2 file;
        } fields = {
                .range = { .pid = (uint32_t)pid,
                           .tid = (uint32_t)pid,
                           .address = it.start,
                           .size = it.end - it.start,
                           .offset = it.offset },
                .file = { .file.inode = it.inode,
                          .protection = (uint32_t)it.protection,
                          .flags = it.shared ? MAP_SHARED : MAP_PRIVATE },
        };

        /* Of the data, perf's unwinders need what belongs to files. */
        if (executable || (it.name[0] == '/' && it.name[1] != '/'))
                append_record(records,
                              (struct perf_event_header){
                                      .type = PERF_RECORD_MMAP2,
                                      .misc = PERF_RECORD_MISC_USER |
                                              (executable ? 0 : PERF_RECORD_MISC_MMAP_DATA) },
                              &fields, sizeof(fields), it.name);
}

static int append_process(struct buffer *records, pid_t pid)
{
        CLEANUP(fclosep) FILE *maps = proc_fopen(pid, "maps");
        CLEANUP(freep) char *line = NULL;
        size_t size = 0;

        if (!maps)
                return errno == ENOENT || errno == ESRCH ? 0 : negative_errno();
        append_threads(records, pid);
        while (getline(&line, &size, maps) > 0)
                append_mapping(records, pid, line);
        return records->failed ? -ENOMEM : 0;
}

int preamble_write(const char *recording_path, const pid_t *pids, size_t n_pids)
{
        CLEANUP(buffer_deinit) struct buffer records = { 0 };
        CLEANUP(new_file_deinit) struct new_file file = { .fd = -1 };
        const char *path = PREAMBLE_PATH(recording_path);
        int r = 0;

        for (size_t i = 0; r == 0 && i < n_pids; i++)
                r = append_process(&records, pids[i]);
        if (r == 0)
                r = new_file_init(&file, path, 0600);
        if (r == 0)
                r = io_write_at(file.fd, records.data, records.size, 0);
        return r ?: new_file_commit(&file);
}

bool preamble_take(struct bytes *records, struct record *ret_record)
{
        *ret_record = (struct record){ 0 };
        bytes_read_padded(*records, &ret_record->header, sizeof(ret_record->header));
        if (ret_record->header.size < sizeof(ret_record->header) ||
            !bytes_take(records, ret_record->header.size, &ret_record->raw))
                return false;
        ret_record->body = ret_record->raw;
        return bytes_skip(&ret_record->body, sizeof(ret_record->header));
}

static bool is_of_preamble(const struct record *record)
{
        return (record->header.type == PERF_RECORD_COMM ||
                record->header.type == PERF_RECORD_MMAP2) &&
               record->body.size >= sizeof(uint32_t) && record->body.size < (size_t)2 * PATH_MAX;
}

int preamble_load(const char *recording_path, const struct header *header, struct buffer *records)
{
        CLEANUP(mapped_file_deinit) struct mapped_file file = { 0 };
        const char *path = PREAMBLE_PATH(recording_path);
        struct record record;
        uint32_t pid;

        if (header->is_pipe || access(path, F_OK) < 0)
                return 0;
        int r = mapped_file_init(&file, AT_FDCWD, path);
        if (r < 0)
                return error_set(header->input->error, r, "cannot read %s: %m", path);

        for (struct bytes rest = mapped_file_bytes(&file); rest.size > 0;) {
                size_t start = records->size;

                if (!preamble_take(&rest, &record) || !is_of_preamble(&record))
                        return error_set(header->input->error, -EBADMSG,
                                         "%s is no list of threads and mappings", path);
                bytes_read_padded(record.body, &pid, sizeof(pid));
                buffer_append(records, record.raw.data, record.raw.size);
                trailer_append(records, &header->attributes[0].attr, pid, 0);
                record.header.size = (uint16_t)(records->size - start);
                buffer_set(records, start, &record.header, sizeof(record.header));
        }
        exit_unless_allocated(!records->failed);
        return 0;
}
