/* SPDX-License-Identifier: MIT */
/* The loaded BPF program: its maps and iterators. Nothing here logs. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "tracker-abi.h"

struct tracker_bpf;

/* Descriptors of the programs that snapshots need. Any thread may use a copy. */
struct kernel_iterators {
        int threads;
        int mappings;
};

/* On failure `reason` has the cause and the remedy. */
int kernel_load(bool watch_host, char *reason, size_t reason_size, struct tracker_bpf **ret_bpf);
void kernel_unload(struct tracker_bpf *bpf);

int kernel_events_fd(const struct tracker_bpf *bpf);

/* While it is set, most hints go into the ring without waking us. */
void kernel_set_polling(struct tracker_bpf *bpf, bool polling);

uint64_t kernel_events_dropped(const struct tracker_bpf *bpf);
struct kernel_iterators kernel_iterators(const struct tracker_bpf *bpf);

/* A hold is answered by TRACKER_HELD, in order with the process's other events. */
int kernel_watch(struct tracker_bpf *bpf, pid_t pid, bool hold);
int kernel_find_watch(struct tracker_bpf *bpf, pid_t pid, struct tracker_watch *ret_watch);

typedef void watch_visitor(void *userdata, pid_t pid, const struct tracker_watch *watch);
int kernel_visit_watches(struct tracker_bpf *bpf, watch_visitor *visit, void *userdata);

/* Visits every thread on the host that has memory, and takes no process's lock. */
typedef void thread_visitor(void *userdata, const struct tracker_thread *thread);
int kernel_visit_threads(struct tracker_bpf *bpf, thread_visitor *visit, void *userdata);

/* These two give -ESRCH unless the thread, or any of the process's, still has memory. */
int kernel_read_thread(struct kernel_iterators iterators, pid_t tid,
                       struct tracker_thread *ret_thread);
int kernel_find_thread(struct kernel_iterators iterators, pid_t pid,
                       struct tracker_thread *ret_thread);

/* Returns a descriptor that yields `struct tracker_mapping`. Reading waits for the mmap lock. */
int kernel_open_mappings(struct kernel_iterators iterators, pid_t tid);
