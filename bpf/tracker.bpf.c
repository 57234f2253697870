/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The kernel's half of the tracker. docs/internals/tracker.md explains the whole. */
#include "hints.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

const volatile bool watch_host;
const volatile __u32 pid_namespace_inode;

/* A bit for each process that may have a watch. It spares the others a lookup in every call. */
static __u64 maybe_watched[PID_MAX_LIMIT / 64];

struct {
        __uint(type, BPF_MAP_TYPE_HASH);
        __uint(map_flags, BPF_F_NO_PREALLOC);
        __uint(max_entries, TRACKER_MAX_PROCESSES);
        __type(key, __u32);
        __type(value, struct tracker_watch);
} watches SEC(".maps");

/* For each listing that waits for its next read(), the address at which it should go on. */
struct {
        __uint(type, BPF_MAP_TYPE_LRU_HASH);
        __uint(max_entries, 1024);
        __type(key, __u64);
        __type(value, __u64);
} bookmarks SEC(".maps");

/* The thread's id in the daemon's namespace, or 0 if it has none there. */
static __u32 task_tid(struct task_struct *task)
{
        if (pid_namespace_inode == PROC_PID_INIT_INO)
                return task->pid;

        const struct pid *pid = BPF_CORE_READ(task, thread_pid);
        const void *numbers = (void *)pid + bpf_core_field_offset(struct pid, numbers);
        __u32 deepest = BPF_CORE_READ(pid, level);

        for (__u32 level = 1; level <= MAX_PID_NS_LEVEL && level <= deepest; level++) {
                const struct upid *upid = numbers + (__u64)level * bpf_core_type_size(struct upid);

                if (BPF_CORE_READ(upid, ns, ns.inum) == pid_namespace_inode)
                        return BPF_CORE_READ(upid, nr);
        }
        return 0;
}

static __always_inline __u32 task_pid(struct task_struct *task)
{
        return pid_namespace_inode == PROC_PID_INIT_INO ? task->tgid : task_tid(task->group_leader);
}

static __always_inline struct tracker_image task_image(struct task_struct *task)
{
        return (struct tracker_image){ task->group_leader->start_time, task->self_exec_id };
}

static __always_inline __u64 *watched_word(const struct task_struct *task)
{
        return &maybe_watched[(__u32)task->tgid % PID_MAX_LIMIT / 64];
}

static __always_inline __u64 watched_bit(const struct task_struct *task)
{
        return 1ULL << ((__u32)task->tgid % 64);
}

/* Finds the process's watch, or makes one. */
static struct tracker_watch *watch_add(__u32 pid, struct task_struct *task)
{
        struct tracker_watch fresh = { .image = task_image(task), .interest = TRACKER_FOLLOW };

        __sync_fetch_and_or(watched_word(task), watched_bit(task));
        bpf_map_update_elem(&watches, &pid, &fresh, BPF_NOEXIST);

        struct tracker_watch *watch = bpf_map_lookup_elem(&watches, &pid);
        if (!watch)
                __sync_fetch_and_add(&n_dropped, 1);
        return watch;
}

/* Fires while the lock is still held, so a hint is dated before anything can reuse its range. */
SEC("tp_btf/mmap_lock_released")
int on_mmap_unlock(__u64 *arguments)
{
        struct task_struct *task = bpf_get_current_task_btf();
        bool may_have_watch = *watched_word(task) & watched_bit(task);
        struct call call;

        if ((!may_have_watch && !watch_host) || !call_read(&call, task, !may_have_watch) ||
            arguments[0] != (__u64)task->mm)
                return 0;

        /* Only these three downgrade the lock. The others take it again just to populate pages. */
        bool write = released_for_write(arguments);
        if (!write && call.type != CALL_MUNMAP && call.type != CALL_MREMAP && call.type != CALL_BRK)
                return 0;

        bool makes_jit_memory = may_make_jit_memory(&call, task);
        if (!may_have_watch && !makes_jit_memory)
                return 0;

        __u32 pid = task_pid(task);
        struct tracker_watch *watch = bpf_map_lookup_elem(&watches, &pid);
        if (!watch && watch_host && makes_jit_memory && pid != 0)
                watch = watch_add(pid, task);
        if (!watch)
                return 0;

        if (makes_jit_memory && watch->interest == TRACKER_FOLLOW)
                watch->interest = TRACKER_HOLD;
        if (watch->interest == TRACKER_HOLD)
                send_hints(watch, pid, &call, write, makes_jit_memory);
        return 0;
}

SEC("tp_btf/sched_process_fork")
int on_fork(__u64 *arguments)
{
        struct task_struct *parent = (struct task_struct *)arguments[0];
        struct task_struct *child = (struct task_struct *)arguments[1];

        if (child->tgid == parent->tgid)
                return 0;

        __u32 parent_pid = task_pid(parent);
        struct tracker_watch *watch = bpf_map_lookup_elem(&watches, &parent_pid);
        if (!watch || (watch_host && watch->interest == TRACKER_FOLLOW))
                return 0;

        bool held = watch->interest == TRACKER_HOLD;
        struct tracker_event event = { .pid = task_pid(child), .type = TRACKER_FORKED };

        watch = watch_add(event.pid, child);
        if (!watch)
                return 0;

        if (child->mm == parent->mm) {
                watch->interest = TRACKER_BORROWER;
        } else if (held) {
                watch->interest = TRACKER_HOLD;
                event.parent = parent_pid;
                send(watch, &event);
        }
        return 0;
}

SEC("tp_btf/sched_process_exec")
int on_exec(__u64 *arguments)
{
        struct task_struct *task = bpf_get_current_task_btf();
        struct tracker_event event = { .pid = task_pid(task), .type = TRACKER_EXECUTED };
        struct tracker_watch *watch = bpf_map_lookup_elem(&watches, &event.pid);

        /* A hold that came late in the exec is of the new image already. */
        if (!watch || watch->image.exec_id == task->self_exec_id)
                return 0;

        send_losses(watch, event.pid);

        struct tracker_watch ended = *watch;

        __builtin_memset(watch->losses, 0, sizeof(watch->losses));
        watch->n_changes = 0;
        watch->interest = TRACKER_FOLLOW;
        watch->image = task_image(task);
        if (ended.interest == TRACKER_HOLD)
                send(&ended, &event);
        return 0;
}

SEC("tp_btf/sched_process_exit")
int on_exit(__u64 *arguments)
{
        struct task_struct *task = bpf_get_current_task_btf();

        if (task->signal->live.counter != 0)
                return 0;
        __sync_fetch_and_and(watched_word(task), ~watched_bit(task));

        struct tracker_event event = { .pid = task_pid(task), .type = TRACKER_EXITED };
        struct tracker_watch *watch = bpf_map_lookup_elem(&watches, &event.pid);
        if (!watch)
                return 0;

        send_losses(watch, event.pid);

        /* Several threads can see the count at zero, but only one deletes. */
        struct tracker_watch ended = *watch;
        if (bpf_map_delete_elem(&watches, &event.pid) == 0 && ended.interest == TRACKER_HOLD)
                send(&ended, &event);
        return 0;
}

/*
 * The daemon's requests run here, on the task, so that they cannot race with its exit or undo what
 * a tracepoint wrote. The output is 0 or a negative errno.
 */
static __always_inline int watch_task(struct bpf_iter__task *context, bool hold)
{
        struct task_struct *task = context->task;
        int result = 0;

        if (!task)
                return 0;

        struct tracker_event event = { .pid = task_pid(task), .type = TRACKER_HELD };
        struct tracker_watch *watch = watch_add(event.pid, task);

        if (!watch) {
                result = -ENOSPC;
        } else if (task->signal->live.counter == 0) {
                /* Unless the process was held, in which case on_exit() is about to report it. */
                if (watch->interest != TRACKER_HOLD)
                        bpf_map_delete_elem(&watches, &event.pid);
                result = -ESRCH;
        } else if (hold) {
                watch->image = task_image(task);
                watch->interest = TRACKER_HOLD;
                send_losses(watch, event.pid);
                send(watch, &event);
        }
        bpf_seq_write(context->meta->seq, &result, sizeof(result));
        return 0;
}

SEC("iter/task")
int follow_task(struct bpf_iter__task *context)
{
        return watch_task(context, false);
}

SEC("iter/task")
int hold_task(struct bpf_iter__task *context)
{
        return watch_task(context, true);
}

SEC("iter/task")
int list_threads(struct bpf_iter__task *context)
{
        struct task_struct *task = context->task;

        if (!task || !task->mm || (task->flags & (PF_EXITING | PF_KTHREAD)))
                return 0;

        /* Before the image, which changes only while this is set. */
        __u32 in_exec = BPF_CORE_READ_BITFIELD_PROBED(task, in_execve);
        struct tracker_thread thread = {
                .image = task_image(task),
                .pid = task_pid(task),
                .tid = task_tid(task),
                .in_exec = in_exec,
                .in_vfork = BPF_CORE_READ(task, vfork_done) != NULL,
        };

        bpf_seq_write(context->meta->seq, &thread, sizeof(thread));
        return 0;
}

/*
 * When its buffer is full, the iterator drops the lock and later finds the mapping that did not fit
 * by its last byte. Had that one been split meanwhile, its first part would seem to be unmapped.
 */
SEC("iter/task_vma")
int list_mappings(struct bpf_iter__task_vma *context)
{
        struct vm_area_struct *vma = context->vma;
        __u64 session = context->meta->session_id;

        if (!vma)
                return 0;

        struct tracker_mapping mapping = {
                .start = vma->vm_start,
                .end = vma->vm_end,
                .backing = vma_backing(vma, page_size),
                .object = vma_shared_object(vma),
                .offset = vma->vm_pgoff * page_size,
                .jit_memory = vma_jit_memory(vma),
        };

        const __u64 *bookmark = bpf_map_lookup_elem(&bookmarks, &session);
        if (bookmark) {
                mapping.after_skip = mapping.start > *bookmark;
                bpf_map_delete_elem(&bookmarks, &session);
        }
        if (bpf_seq_write(context->meta->seq, &mapping, sizeof(mapping)) < 0)
                bpf_map_update_elem(&bookmarks, &session, &mapping.start, BPF_ANY);
        return 0;
}
