/* SPDX-License-Identifier: MIT */
#include "fuzz.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>

#include "base/text.h"
#include "store/instants.h"
#include "store/timers.h"
#include "store/versions.h"

static char *directory;

bool fuzz_take_part(struct bytes *input, struct bytes *ret_part)
{
        uint16_t size;

        return bytes_read(input, &size, sizeof(size)) &&
               bytes_take(input, min_u64(size, input->size), ret_part);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
        return remove(path);
}

void fuzz_remove_tree(const char *path)
{
        assert(nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0);
}

static void remove_directory(void)
{
        fuzz_remove_tree(directory);
}

const char *fuzz_directory(void)
{
        if (!directory) {
                directory = text_format("%s/jitdump-fuzz-XXXXXX", getenv("TMPDIR") ?: P_tmpdir);
                assert(directory && mkdtemp(directory));
                atexit(remove_directory);
        }
        return directory;
}

char *fuzz_path(const char *name)
{
        char *path = text_format("%s/%s", fuzz_directory(), name);

        assert(path);
        return path;
}

void fuzz_write_file(const char *name, struct bytes content)
{
        CLEANUP(freep) char *path = fuzz_path(name);

        /* Truncating would make some file systems wait for the disk. */
        unlink(path);
        CLEANUP(closep) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        assert(fd >= 0 && write(fd, content.data, content.size) == (ssize_t)content.size);
}

void fuzz_touch(struct bytes bytes)
{
        for (size_t i = 0; i < bytes.size; i++)
                (void)((const volatile uint8_t *)bytes.data)[i];
}

void fuzz_assert_safe_text(const char *text)
{
        CLEANUP(freep) char *escaped = text ? text_escape(text) : NULL;

        assert(!text || strcmp(text, escaped) == 0);
}

static void read_version(const struct history *history, const struct version *version)
{
        struct function function;
        struct line line;

        if (history_read(history, version, &function) < 0)
                return;
        assert(function.code.size == (function.code_unknown ? 0 : version->size));
        fuzz_touch(function.name);
        fuzz_touch(function.code);
        fuzz_touch(function.eh_frame);
        for (struct bytes rest = function.lines; function_next_line(&function, &rest, &line);)
                fuzz_touch((struct bytes){ (const uint8_t *)line.file, strlen(line.file) });
}

static void convert_time(const struct history *history, uint64_t time)
{
        enum clock_kind from = history->identity.timeline;

        for (enum clock_kind to = CLOCK_KIND_MONOTONIC; to <= CLOCK_KIND_RAW; to++)
                if (clock_map_relates(&history->meta.clocks, from, to))
                        clock_map_convert(&history->meta.clocks, time, from, to);
}

static void read_timers(const struct history *history)
{
        CLEANUP(timer_list_deinit) struct timer_list list = { 0 };

        assert(timer_list_init(&list, history->files.entries) == 0);
        for (size_t i = 0; i < list.count; i++)
                assert(memchr(list.timers[i].name, '\0', sizeof(list.timers[i].name)));
}

void fuzz_read_history(const char *path)
{
        CLEANUP(history_freep) struct history *history = NULL;
        uint64_t time;

        if (history_open(path, &history) < 0)
                return;
        fuzz_assert_safe_text(history->provenance.runtime);
        fuzz_assert_safe_text(history->provenance.command);
        fuzz_assert_safe_text(history->provenance.cgroup);
        fuzz_assert_safe_text(history->provenance.socket);
        for (size_t i = 0; i < history->timeline.n_versions; i++)
                read_version(history, &history->timeline.versions[i]);

        assert(history_coverage_time(history, &time) == 0);
        timeline_coverage(&history->timeline, time);
        convert_time(history, time);
        read_timers(history);
}
