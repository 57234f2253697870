/* SPDX-License-Identifier: MIT */
#include "server/tracker/kernel.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/macro.h"
#include "base/paths.h"
#include "tracker.skel.h"

#define PID_NAMESPACE_PATH "/proc/self/ns/pid"
#define BATCH_SIZE 256

enum scope {
        SCOPE_THREAD,
        SCOPE_PROCESS,
        SCOPE_HOST,
};

DEFINE_CLEANUP(struct tracker_bpf *, kernel_unload)

static int open_iterator(int program_fd, enum scope scope, pid_t id)
{
        union bpf_iter_link_info info = { .task = {
                                                  .tid = scope == SCOPE_THREAD ? (uint32_t)id : 0,
                                                  .pid = scope == SCOPE_PROCESS ? (uint32_t)id : 0,
                                          } };
        LIBBPF_OPTS(bpf_link_create_opts, options, .iter_info = &info,
                    .iter_info_len = sizeof(info));

        /* To the kernel, 0 means every task. */
        if (scope != SCOPE_HOST && id <= 0)
                return -ESRCH;

        CLEANUP(closep) int link_fd = bpf_link_create(program_fd, 0, BPF_TRACE_ITER, &options);
        return link_fd < 0 ? link_fd : bpf_iter_create(link_fd);
}

static int read_first_record(int program_fd, enum scope scope, pid_t id, void *record, size_t size)
{
        CLEANUP(closep) int fd = open_iterator(program_fd, scope, id);

        if (fd < 0)
                return fd;

        ssize_t n = read(fd, record, size);
        if (n < 0)
                return negative_errno();
        return (size_t)n == size ? 0 : -ESRCH;
}

int kernel_read_thread(struct kernel_iterators iterators, pid_t tid,
                       struct tracker_thread *ret_thread)
{
        return read_first_record(iterators.threads, SCOPE_THREAD, tid, ret_thread,
                                 sizeof(*ret_thread));
}

int kernel_find_thread(struct kernel_iterators iterators, pid_t pid,
                       struct tracker_thread *ret_thread)
{
        return read_first_record(iterators.threads, SCOPE_PROCESS, pid, ret_thread,
                                 sizeof(*ret_thread));
}

int kernel_open_mappings(struct kernel_iterators iterators, pid_t tid)
{
        return open_iterator(iterators.mappings, SCOPE_THREAD, tid);
}

int kernel_visit_threads(struct tracker_bpf *bpf, thread_visitor *visit, void *userdata)
{
        CLEANUP(closep) int fd = open_iterator(kernel_iterators(bpf).threads, SCOPE_HOST, 0);
        struct tracker_thread threads[BATCH_SIZE];
        ssize_t n;

        if (fd < 0)
                return fd;

        while ((n = read(fd, threads, sizeof(threads))) > 0)
                for (size_t i = 0; i < (size_t)n / sizeof(threads[0]); i++)
                        visit(userdata, &threads[i]);
        return n < 0 ? negative_errno() : 0;
}

int kernel_watch(struct tracker_bpf *bpf, pid_t pid, bool hold)
{
        int program_fd = bpf_program__fd(hold ? bpf->progs.hold_task : bpf->progs.follow_task);
        int result = 0;
        int r = read_first_record(program_fd, SCOPE_THREAD, pid, &result, sizeof(result));

        return r < 0 ? r : result;
}

int kernel_find_watch(struct tracker_bpf *bpf, pid_t pid, struct tracker_watch *ret_watch)
{
        return bpf_map_lookup_elem(bpf_map__fd(bpf->maps.watches), &pid, ret_watch);
}

int kernel_visit_watches(struct tracker_bpf *bpf, watch_visitor *visit, void *userdata)
{
        struct tracker_watch watches[BATCH_SIZE];
        pid_t pids[BATCH_SIZE];
        uint32_t bucket = 0;

        /* Unlike a walk from key to key, this does not start over when an entry is deleted. */
        for (;;) {
                uint32_t count = BATCH_SIZE;
                int r = bpf_map_lookup_batch(bpf_map__fd(bpf->maps.watches), &bucket, &bucket, pids,
                                             watches, &count, NULL);
                if (r < 0 && r != -ENOENT)
                        return r;

                for (uint32_t i = 0; i < count; i++)
                        visit(userdata, pids[i], &watches[i]);
                if (r == -ENOENT)
                        return 0;
        }
}

int kernel_events_fd(const struct tracker_bpf *bpf)
{
        return bpf_map__fd(bpf->maps.events);
}

void kernel_set_polling(struct tracker_bpf *bpf, bool polling)
{
        (void)__atomic_exchange_n(&bpf->bss->daemon_polls, polling, __ATOMIC_SEQ_CST);
}

uint64_t kernel_events_dropped(const struct tracker_bpf *bpf)
{
        return __atomic_load_n(&bpf->bss->n_dropped, __ATOMIC_ACQUIRE);
}

struct kernel_iterators kernel_iterators(const struct tracker_bpf *bpf)
{
        return (struct kernel_iterators){
                .threads = bpf_program__fd(bpf->progs.list_threads),
                .mappings = bpf_program__fd(bpf->progs.list_mappings),
        };
}

static int load_and_attach(struct tracker_bpf *bpf)
{
        struct tracker_thread self = {};

        /* Attached by the skeleton, they would have no scope. */
        bpf_program__set_autoattach(bpf->progs.follow_task, false);
        bpf_program__set_autoattach(bpf->progs.hold_task, false);
        bpf_program__set_autoattach(bpf->progs.list_threads, false);
        bpf_program__set_autoattach(bpf->progs.list_mappings, false);

        int r = tracker_bpf__load(bpf);
        if (r < 0)
                return r;

        /* Before Linux 6.1 an iterator ignores its scope. */
        r = kernel_read_thread(kernel_iterators(bpf), getpid(), &self);
        if (r < 0)
                return r;
        if ((pid_t)self.pid != getpid())
                return -EOPNOTSUPP;

        return tracker_bpf__attach(bpf);
}

static int explain(int error, char *reason, size_t size)
{
        if (error == -EPERM)
                snprintf(reason, size,
                         "BPF is not permitted: run jitdumpd as root, or with CAP_BPF and "
                         "CAP_PERFMON, outside any container that forbids BPF.");
        else if (access(PATHS_BTF, R_OK) < 0)
                snprintf(reason, size,
                         "There is no " PATHS_BTF ": mount /sys, and use a kernel built with "
                         "CONFIG_DEBUG_INFO_BTF.");
        else
                snprintf(reason, size,
                         "The kernel did not take the BPF program (%s): use Linux 6.1 or later, "
                         "built with CONFIG_BPF_EVENTS.",
                         strerror(-error));
        return error;
}

int kernel_load(bool watch_host, char *reason, size_t reason_size, struct tracker_bpf **ret_bpf)
{
        struct stat pid_namespace;

        if (stat(PID_NAMESPACE_PATH, &pid_namespace) < 0) {
                int r = negative_errno();

                snprintf(reason, reason_size,
                         "Cannot read " PID_NAMESPACE_PATH " (%s): mount /proc.", strerror(-r));
                return r;
        }

        libbpf_set_print(NULL);

        CLEANUP(kernel_unloadp) struct tracker_bpf *bpf = tracker_bpf__open();
        if (!bpf)
                return explain(negative_errno(), reason, reason_size);

        bpf->rodata->watch_host = watch_host;
        bpf->rodata->pid_namespace_inode = (uint32_t)pid_namespace.st_ino;
        bpf->rodata->page_size = (uint64_t)getpagesize();

        int r = load_and_attach(bpf);
        if (r < 0)
                return explain(r, reason, reason_size);

        *ret_bpf = STEAL(bpf);
        return 0;
}

void kernel_unload(struct tracker_bpf *bpf)
{
        tracker_bpf__destroy(bpf);
}
