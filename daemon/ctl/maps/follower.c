/* SPDX-License-Identifier: MIT */
#include "ctl/maps/follower.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "adapters/perf-map.h"
#include "base/alloc.h"
#include "base/now.h"
#include "base/proc.h"
#include "base/text.h"
#include "ctl/exact/memory.h"
#include "ctl/runtimes/recognize.h"

#define FILE_SIZE_MAX (256 * MIB)
#define COMPARISON_INTERVAL (100 * NS_PER_MS)
#define COMPARISON_REST_PER_WORK 30

static uint64_t now(void)
{
        struct anchor anchor = memory_now();

        return monotonic_of(&anchor);
}

void follower_free(struct follower *follower)
{
        closep(&follower->pidfd);
        closep(&follower->map);
        feed_deinit(&follower->feed);
        ledger_deinit(&follower->ledger);
        buffer_deinit(&follower->partial);
        free(follower);
}

/* A runtime that can be attached to is better served so, and a JVM's map is only a snapshot. */
static bool has_better_source(const struct target *target)
{
        struct recognition found;

        return target_maps(target, "jit-[0-9]*.dump") ||
               (recognize_process(target->pid, &found) == 0 && found.runtime->load_agent);
}

int follower_new(pid_t pid, struct map_past past, struct follower **ret_follower,
                 struct error *error)
{
        CLEANUP(target_deinit) struct target target = { 0 };
        struct proc_credentials credentials;
        uint64_t foreign = 0;

        if (target_init(&target, pid) < 0 || target.process != pid ||
            proc_read_credentials(pid, &credentials) < 0)
                return -ENOENT;

        int map = map_file_open(&target, past, &foreign, error);
        if (map < 0)
                return map;

        CLEANUP(follower_freep) struct follower *follower = xcalloc(1, sizeof(*follower));
        *follower = (struct follower){
                .pid = pid,
                .pidfd = steal_fd(&target.pidfd),
                .map = map,
                .credentials = credentials,
                .feed = { .fd = -1, .clock = CLOCK_KIND_MONOTONIC, .proxy_for = PERF_MAP_RUNTIME },
                .ledger.memory = openat(target.proc_fd, "mem", O_RDONLY | O_CLOEXEC),
                .ledger.mappings = proc_fopen(pid, "maps"),
                .offset = excess_u64(foreign, 1),
                .skips_line = foreign > 0,
        };
        if (has_better_source(&target))
                return -EALREADY;
        *ret_follower = STEAL(follower);
        return 0;
}

int follower_connect(struct follower *follower, struct error *error)
{
        int r = feed_connect(&follower->feed, follower->pidfd, CLOCK_KIND_NONE, error);

        follower->looked = follower->grown = now();
        return r == -ESRCH ? -ENOENT : r;
}

/* A line that comes alone is taken to be on time. Several may have waited in a buffer. */
static int take_lines(struct follower *follower, size_t n_new)
{
        struct buffer *text = &follower->partial;
        const uint8_t *fresh = text->data + text->size - n_new, *last = memrchr(fresh, '\n', n_new);

        if (!last)
                return 0;

        size_t size = (size_t)(last + 1 - text->data);
        const uint8_t *first = memchr(fresh, '\n', n_new);
        const uint8_t *start = follower->skips_line ? first + 1 : text->data;
        bool alone = fresh == text->data && first == last && size == text->size;
        uint64_t since = alone ? follower->looked : follower->grown;
        bool shared = map_file_is_shared(follower->map, follower->pid);
        struct perf_map map;
        int r = 0;

        (void)perf_map_init(&map, (struct bytes){ start, (size_t)(last + 1 - start) });
        for (struct perf_map_entry line; r == 0 && perf_map_take(&map, &line);) {
                if (shared)
                        line.mistake = "it may be a child's";
                r = ledger_add(&follower->ledger, &line, since);
        }

        follower->skips_line = false;
        text->size -= size;
        memmove(text->data, last + 1, text->size);
        if (text->size == 0)
                buffer_deinit(text);
        return r ?: ledger_settle(&follower->ledger, now());
}

static int read_more(struct follower *follower, size_t size)
{
        uint8_t *room = allocated(buffer_extend(&follower->partial, size));

        /* It has shrunk just now. */
        if (pread(follower->map, room, size, (off_t)follower->offset) != (ssize_t)size)
                return -ESTALE;
        follower->offset += size;

        int r = take_lines(follower, size);
        if (r == 0)
                follower->grown = follower->looked;
        return r;
}

static bool has_same_credentials(const struct follower *follower, pid_t thread)
{
        struct proc_credentials present;

        return proc_read_credentials(thread, &present) == 0 &&
               present.uid == follower->credentials.uid &&
               present.dumpable == follower->credentials.dumpable;
}

/* The daemon cannot tell if the process has ended by the time that we send its code. */
static bool has_changed_credentials(const struct follower *follower)
{
        struct proc_status status;
        pid_t thread;

        if (has_same_credentials(follower, follower->pid))
                return false;
        if (proc_read_status(follower->pid, &status) < 0 || status.has_memory)
                return true;

        /* A main thread that has exited looks as if it were not dumpable. */
        CLEANUP(closedirp) DIR *threads = opendir(TEXT_PRINT(32, "/proc/%d/task", follower->pid));
        for (const struct dirent *entry; threads && (entry = readdir(threads));)
                if (target_parse_pid(entry->d_name, &thread) &&
                    has_same_credentials(follower, thread))
                        return false;
        return true;
}

int follower_look(struct follower *follower, struct error *error)
{
        uint64_t began = now();
        struct stat file;

        if (fstat(follower->map, &file) < 0 || (uint64_t)file.st_size < follower->offset)
                return 0;

        uint64_t size = (uint64_t)file.st_size;
        int r = size > FILE_SIZE_MAX      ? -E2BIG
                : size > follower->offset ? read_more(follower, size - follower->offset)
                                          : 0;
        if (r == -E2BIG)
                return error_set(error, r, "a map may have %d MiB, and %d MiB with its code",
                                 (int)(FILE_SIZE_MAX / MIB), (int)(LEDGER_BYTES_MAX / MIB));
        if (r < 0 || file.st_nlink == 0)
                return 0;

        bool changed = has_changed_credentials(follower);

        /* The capture ends with the process, but only BPF sees an exec. */
        bool exited = proc_has_exited(follower->pidfd);
        if (!exited && ledger_is_orphaned(&follower->ledger)) {
                /* The old image may have written more since we looked. */
                (void)fstat(follower->map, &file);
                follower->past = map_file_past(follower->map, (uint64_t)file.st_size);
                return 0;
        }

        /* Nothing that was read since the last look is sent then. */
        if (!exited && changed)
                return 0;

        follower->looked = began;
        if (began >= follower->next_comparison) {
                uint64_t work = now_ns(CLOCK_THREAD_CPUTIME_ID);

                ledger_compare(&follower->ledger, began);
                work = now_ns(CLOCK_THREAD_CPUTIME_ID) - work;
                follower->next_comparison =
                        began + max_u64(COMPARISON_INTERVAL, work * COMPARISON_REST_PER_WORK);
        }
        return !exited;
}

void follower_let_go(struct follower *follower)
{
        ledger_compare(&follower->ledger, follower->looked);
        closep(&follower->map);
}

int follower_send(struct follower *follower, struct error *error)
{
        /* Half a line shows a buffer, and what waits there may have replaced anything. */
        bool in_doubt = follower->partial.size > 0 && follower->ledger.reuses;

        int r = ledger_send(&follower->ledger, in_doubt ? follower->grown : follower->looked,
                            &follower->feed, error);
        return r == -EALREADY ? 0 : r;
}
