/* SPDX-License-Identifier: MIT */
#include "symbolize/binaries.h"

#include <search.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/rangemap.h"
#include "base/text.h"
#include "perfdata/buildids.h"
#include "symbolize/injected.h"

#define PAGE_SHIFT 12

struct scan {
        struct binaries *binaries;

        /* Where samples lead, in any process. A coincidence costs only a needless file. */
        struct rangemap pages;
        bool kernel;
        bool everywhere; /* copied stacks and traces are decoded only by perf */
};

static void touch(struct scan *scan, uint64_t address)
{
        xrangemap_cover(&scan->pages, address >> PAGE_SHIFT, (address >> PAGE_SHIFT) + 1);
}

static void touch_sample(struct scan *scan, const struct event *event)
{
        struct bytes chain = event->sample.chain, branches = event->sample.branches;

        touch(scan, event->sample.ip);
        scan->kernel |= !event->sample.in_user;
        scan->everywhere |= event->sample.stack.size > 0;
        for (uint64_t address; bytes_read(&chain, &address, sizeof(address));)
                touch(scan, address);
        for (uint64_t branch[3]; bytes_read(&branches, branch, sizeof(branch));) {
                touch(scan, branch[0]);
                touch(scan, branch[1]);
        }
}

static int compare_paths(const void *left, const void *right)
{
        const struct binary *a = left, *b = right;

        return strcmp(a->path, b->path);
}

static void binary_free(void *pointer)
{
        struct binary *binary = pointer;

        free(binary->path);
        free(binary->place);
        free(binary);
}

static struct binary *find_or_add(struct binaries *binaries, const char *path)
{
        struct binary **known =
                tfind(&(struct binary){ .path = (char *)path }, &binaries->by_path, compare_paths);

        if (known)
                return *known;

        struct binary *binary = xcalloc(1, sizeof(*binary));
        binary->path = allocated(strdup(path));
        allocated(tsearch(binary, &binaries->by_path, compare_paths));
        XAPPEND(binaries->all, binaries->n_all, binary);
        return binary;
}

static void add_build_id(struct binaries *binaries, const struct recorded_build_id *entry)
{
        /* The kernel's mapping has the name of a symbol appended. */
        bool kernel = text_has_prefix(entry->path, BINARY_KERNEL);

        find_or_add(binaries, kernel ? BINARY_KERNEL : entry->path)->id = entry->id;
}

static void add_mapping(struct scan *scan, const struct event *event)
{
        struct binary *binary = find_or_add(scan->binaries, event->mapping.path);
        uint64_t start = event->mapping.address, last = start + event->mapping.size - 1;
        bool injected = injected_is_object(binary->path);

        scan->binaries->injected |= injected;
        binary->is_history |= event->pid == IMPOSSIBLE_PID && !injected;
        binary->needed |=
                injected || binary->is_history || scan->everywhere ||
                rangemap_first_in(&scan->pages, start >> PAGE_SHIFT, (last >> PAGE_SHIFT) + 1);
}

static int scan_recording(struct scan *scan, struct recording *recording)
{
        struct recorded_build_id entry;
        struct event event;
        int r;

        while ((r = recording_next(recording, &event)) > 0)
                if (event.kind == EVENT_SAMPLE)
                        touch_sample(scan, &event);
                else if (build_id_of_record(event.raw, &entry))
                        add_build_id(scan->binaries, &entry);
        if (r < 0)
                return r;

        struct binary *kernel = find_or_add(scan->binaries, BINARY_KERNEL);
        kernel->needed = scan->kernel || recording->header.info.has_trace;
        scan->everywhere |= recording->header.info.has_trace;
        scan->binaries->modified = recording->input.modified;

        for (recording_rewind(recording); (r = recording_next(recording, &event)) > 0;)
                if (event.kind == EVENT_MAPPING)
                        add_mapping(scan, &event);
        for (struct bytes table = buffer_bytes(&recording->header.build_ids);
             build_ids_take(&table, &entry);)
                add_build_id(scan->binaries, &entry);
        return r;
}

int binaries_init(struct binaries *binaries, const char *path, struct error *error)
{
        CLEANUP(recording_freep) struct recording *recording = NULL;
        struct scan scan = { .binaries = binaries };
        struct stat file;

        *binaries = (struct binaries){ 0 };
        if (strcmp(path, "-") == 0 || (stat(path, &file) == 0 && !S_ISREG(file.st_mode)))
                return error_set(error, -ESPIPE, "%s is not a regular file", path);

        int r = recording_open(path, ".", error, &recording) ?: scan_recording(&scan, recording);
        rangemap_deinit(&scan.pages);
        for (size_t i = 0; i < binaries->n_all; i++) {
                struct binary *it = binaries->all[i];

                if (it->is_history || injected_is_ours(it->path))
                        it->place = injected_locate(path, it->path);
        }
        return r;
}

void binaries_deinit(struct binaries *binaries)
{
        tdestroy(binaries->by_path, binary_free);
        free(binaries->all);
        *binaries = (struct binaries){ 0 };
}
