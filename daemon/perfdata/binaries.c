/* SPDX-License-Identifier: MIT */
#include "perfdata/binaries.h"

#include <fnmatch.h>
#include <search.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "base/rangemap.h"

#define PAGE_SHIFT 12

/* Where samples lead, in any process. A coincidence of addresses costs only a needless file. */
struct touched {
        struct rangemap pages;
        bool kernel;
        bool everywhere; /* copied stacks and traces are decoded only by perf */
};

static void touched_deinit(struct touched *touched)
{
        rangemap_deinit(&touched->pages);
}

static int touch(struct touched *touched, uint64_t address)
{
        struct range page = { .start = address >> PAGE_SHIFT, .end = (address >> PAGE_SHIFT) + 1 };

        if (rangemap_first_in(&touched->pages, page.start, page.end))
                return 0;
        return rangemap_insert(&touched->pages, &page);
}

static int touch_sample(struct touched *touched, const struct event *event)
{
        struct bytes chain = event->sample.chain, branches = event->sample.branches;
        int r = touch(touched, event->sample.ip);

        touched->kernel |= !event->sample.in_user;
        touched->everywhere |= event->sample.stack.size > 0;
        for (uint64_t address; r == 0 && bytes_read(&chain, &address, sizeof(address));)
                r = touch(touched, address);
        for (uint64_t branch[3]; r == 0 && bytes_read(&branches, branch, sizeof(branch));)
                r = touch(touched, branch[0]) ?: touch(touched, branch[1]);
        return r;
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
        free(binary);
}

static struct binary *find_or_add(struct binaries *binaries, const char *path)
{
        struct binary **known =
                tfind(&(struct binary){ .path = (char *)path }, &binaries->by_path, compare_paths);

        if (known)
                return *known;

        struct binary *binary = calloc(1, sizeof(*binary));
        if (!binary)
                return NULL;
        binary->path = strdup(path);
        if (!binary->path || !tsearch(binary, &binaries->by_path, compare_paths)) {
                binary_free(binary);
                return NULL;
        }
        if (array_grow(&binaries->all, binaries->n_all, sizeof(void *)) < 0)
                return NULL;
        return binaries->all[binaries->n_all++] = binary;
}

static int add_build_id(const char *path, struct build_id id, void *userdata)
{
        /* The kernel's mapping has the name of a symbol appended. */
        bool kernel = strncmp(path, BINARY_KERNEL, strlen(BINARY_KERNEL)) == 0;
        struct binary *binary = find_or_add(userdata, kernel ? BINARY_KERNEL : path);

        if (!binary)
                return -ENOMEM;
        binary->id = id;
        return 0;
}

static bool is_injected(const char *path)
{
        return fnmatch("*.jit/jit-*.so", path, 0) == 0 ||
               fnmatch("*/jitted-[0-9]*-[0-9]*.so", path, 0) == 0;
}

static int add_mapping(struct binaries *binaries, const struct touched *touched,
                       const struct event *event)
{
        struct binary *binary = find_or_add(binaries, event->mapping.path);
        uint64_t start = event->mapping.address, last = start + event->mapping.size - 1;

        if (!binary)
                return -ENOMEM;

        bool injected = is_injected(binary->path);
        binaries->injected |= injected;
        binary->needed |=
                injected || touched->everywhere ||
                rangemap_first_in(&touched->pages, start >> PAGE_SHIFT, (last >> PAGE_SHIFT) + 1);
        return 0;
}

static int scan(struct binaries *binaries, struct recording *recording, struct fault *fault)
{
        CLEANUP(touched_deinit) struct touched touched = { 0 };
        struct event event;
        int r;

        while ((r = recording_next(recording, &event)) > 0) {
                r = event.kind == EVENT_SAMPLE ? touch_sample(&touched, &event)
                                               : build_ids_of_event(&event, add_build_id, binaries);
                if (r < 0)
                        return fault_set(fault, r, "cannot read the recording: %m");
        }
        if (r < 0)
                return r;
        touched.everywhere |= recording_facts(recording)->has_trace;
        binaries->modified = recording_facts(recording)->modified;

        struct binary *kernel = find_or_add(binaries, BINARY_KERNEL);
        if (!kernel)
                return fault_set(fault, -ENOMEM, "cannot read the recording: %m");
        kernel->needed = touched.kernel || recording_facts(recording)->has_trace;

        recording_rewind(recording);
        while ((r = recording_next(recording, &event)) > 0)
                if (event.kind == EVENT_MAPPING && add_mapping(binaries, &touched, &event) < 0)
                        return fault_set(fault, -ENOMEM, "cannot read the recording: %m");
        return r;
}

int binaries_init(struct binaries *binaries, const char *path, struct fault *fault)
{
        CLEANUP(recording_freep) struct recording *recording = NULL;
        struct stat file;

        *binaries = (struct binaries){ 0 };
        if (strcmp(path, "-") == 0 || (stat(path, &file) == 0 && !S_ISREG(file.st_mode)))
                return fault_set(fault, -ESPIPE, "%s is not a regular file", path);

        int r = recording_open(path, ".", fault, &recording);
        if (r == 0)
                r = scan(binaries, recording, fault);
        if (r < 0)
                return r;

        r = build_ids_of_table(recording, add_build_id, binaries);
        return r < 0 ? fault_set(fault, r, "cannot read the build ids in %s: %m", path) : 0;
}

void binaries_deinit(struct binaries *binaries)
{
        tdestroy(binaries->by_path, binary_free);
        free(binaries->all);
        *binaries = (struct binaries){ 0 };
}
