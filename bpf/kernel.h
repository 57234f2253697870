/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The few kernel types that the tracker reads. libbpf finds each field's offset at load time. */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#define VM_WRITE 0x2
#define VM_EXEC 0x4
#define VM_MAYSHARE 0x80
#define VM_GROWSDOWN 0x100
#define PF_EXITING 0x4
#define PF_KTHREAD 0x200000
#define MAX_PID_NS_LEVEL 32
#define PID_MAX_LIMIT (1U << 22)
#define PROC_PID_INIT_INO 0xeffffffcU

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

#if defined(TARGET_x86_64)
struct pt_regs {
        unsigned long ax, bx, cx, dx, si, di, r8, r10, orig_ax;
};

struct thread_info {
        __u32 status;
};
#elif defined(TARGET_aarch64)
struct pt_regs {
        __u64 regs[31];
        __u64 pstate;
        __u64 orig_x0;
        __s32 syscallno;
};

struct thread_info {
        unsigned long flags;
};
#else
#error "The tracker knows the system calls of x86-64 and arm64 only."
#endif

struct ns_common {
        unsigned inum;
};

struct pid_namespace {
        struct ns_common ns;
};

struct upid {
        int nr;
        struct pid_namespace *ns;
};

struct pid {
        unsigned level;
        struct upid numbers[1];
};

typedef struct {
        int counter;
} atomic_t;

struct signal_struct {
        atomic_t live;
};

struct super_block {
        __u32 s_dev;
        unsigned long s_magic;
};

struct inode {
        unsigned short i_mode;
        struct super_block *i_sb;
        unsigned long i_ino;
        __u32 i_rdev;
        __u32 i_generation;
};

struct qstr {
        const unsigned char *name;
};

struct dentry {
        struct dentry *d_parent;
        struct qstr d_name;
};

struct path {
        struct dentry *dentry;
};

struct file {
        struct path f_path;
        struct inode *f_inode;
};

struct fdtable {
        unsigned max_fds;
        struct file **fd;
};

struct files_struct {
        struct fdtable *fdt;
};

struct maple_range_64 {
        unsigned long pivot[1];
        void *slot[1];
};

struct maple_arange_64 {
        unsigned long pivot[1];
        void *slot[1];
};

struct maple_tree {
        void *ma_root;
};

struct mm_struct {
        struct maple_tree mm_mt;
        unsigned long task_size;
        unsigned long total_vm;
};

struct vm_area_struct {
        unsigned long vm_start;
        unsigned long vm_end;
        struct mm_struct *vm_mm;
        unsigned long vm_flags;
        unsigned long vm_pgoff;
        const struct vm_operations_struct *vm_ops;
        struct file *vm_file;
};

struct task_struct {
        struct thread_info thread_info;
        unsigned flags;
        unsigned in_execve : 1;
        int pid;
        int tgid;
        struct mm_struct *mm;
        struct task_struct *group_leader;
        struct pid *thread_pid;
        struct completion *vfork_done;
        struct files_struct *files;
        struct signal_struct *signal;
        __u64 start_time;
        __u64 self_exec_id;
};

struct bpf_iter_meta {
        struct seq_file *seq;
        __u64 session_id;
};

struct bpf_iter__task {
        struct bpf_iter_meta *meta;
        struct task_struct *task;
};

struct bpf_iter__task_vma {
        struct bpf_iter_meta *meta;
        struct task_struct *task;
        struct vm_area_struct *vma;
};

struct trace_event_raw_mmap_lock {
        __u64 memcg_id;
};

#pragma clang attribute pop

enum maple_type {
        maple_leaf_64,
        maple_range_64,
        maple_arange_64,
};

/*
 * The arguments of mmap_lock_released were (mm, memcg_path, write) until the change that put a
 * cgroup id in the event, "mm: mmap_lock: optimize mmap_lock tracepoints", and are (mm, write)
 * since. The verifier takes only constant offsets, so the two loads must not be merged.
 */
static __always_inline bool released_for_write(const __u64 *arguments)
{
        __u64 write = arguments[1];

        barrier_var(write);
        if (!bpf_core_field_exists(struct trace_event_raw_mmap_lock, memcg_id))
                write = arguments[2];
        return (__u8)write;
}
