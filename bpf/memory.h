/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Which memory is JIT memory: executable, and backed by nothing that a profiler could open. */
#pragma once

#include <linux/magic.h>
#include <linux/stat.h>

#include "kernel.h"
#include "tracker-abi.h"

#define DEV_ZERO (1 << 20 | 5)

/* It has no branch for each byte: Linux 6.1's verifier would walk every combination of those. */
static __always_inline bool starts_with(const char *text, const char *prefix)
{
        __u32 difference = 0;

#pragma unroll
        for (unsigned i = 0; i < __builtin_strlen(prefix); i++) {
                difference |= (__u8)(text[i] ^ prefix[i]);
                barrier_var(difference);
        }
        return difference == 0;
}

/* The kernel backs shared memory with files that are in no directory, and names them by origin. */
static __always_inline enum tracker_memory file_memory(const struct file *file)
{
        const struct dentry *dentry = BPF_CORE_READ(file, f_path.dentry);
        char name[16] = {};

        if (BPF_CORE_READ(dentry, d_parent) != dentry)
                return TRACKER_MEMORY_OTHER;

        unsigned long magic = BPF_CORE_READ(file, f_inode, i_sb, s_magic);
        if (magic != TMPFS_MAGIC && magic != HUGETLBFS_MAGIC)
                return TRACKER_MEMORY_OTHER;

        bpf_probe_read_kernel_str(name, sizeof(name), BPF_CORE_READ(dentry, d_name.name));
        /* The preload adapter gives runtimes this one for a dump, and they map it as a marker. */
        if (starts_with(name, "memfd:jitdump-"))
                return TRACKER_MEMORY_OTHER;
        return starts_with(name, "memfd:") ? TRACKER_MEMORY_MEMFD : TRACKER_MEMORY_SHARED;
}

static __always_inline const struct file *descriptor_file(struct task_struct *task, __u32 fd)
{
        const struct fdtable *table = BPF_CORE_READ(task, files, fdt);
        const struct file *file = NULL;

        if (fd < BPF_CORE_READ(table, max_fds))
                bpf_probe_read_kernel(&file, sizeof(void *), BPF_CORE_READ(table, fd) + fd);
        return file;
}

static __always_inline bool is_dev_zero(const struct file *file)
{
        const struct inode *inode = BPF_CORE_READ(file, f_inode);

        return S_ISCHR(BPF_CORE_READ(inode, i_mode)) && BPF_CORE_READ(inode, i_rdev) == DEV_ZERO;
}

/* Whether an executable mapping of this descriptor is JIT memory. */
static __always_inline bool descriptor_is_memory(struct task_struct *task, __u32 fd)
{
        const struct file *file = descriptor_file(task, fd);

        /* If another thread has closed it, the snapshot will tell. */
        return !file || is_dev_zero(file) || file_memory(file) != TRACKER_MEMORY_OTHER;
}

static __always_inline bool is_shared_memory(const struct vm_area_struct *vma)
{
        return file_memory(BPF_CORE_READ(vma, vm_file)) == TRACKER_MEMORY_SHARED;
}

static __always_inline enum tracker_memory vma_jit_memory(const struct vm_area_struct *vma)
{
        if ((vma->vm_flags & (VM_EXEC | VM_GROWSDOWN)) != VM_EXEC)
                return TRACKER_MEMORY_OTHER;
        if (!vma->vm_ops)
                return TRACKER_MEMORY_ANONYMOUS;
        if (!vma->vm_file)
                return TRACKER_MEMORY_OTHER; /* the vdso and its like */

        /* Private huge pages have a file too. */
        enum tracker_memory memory = file_memory(vma->vm_file);
        if (memory == TRACKER_MEMORY_SHARED && !(vma->vm_flags & VM_MAYSHARE))
                return TRACKER_MEMORY_ANONYMOUS;
        return memory;
}

static __always_inline __u64 hash_add(__u64 hash, __u64 value)
{
        hash = (hash ^ value) * 0x9e3779b97f4a7c15ULL;
        return hash ^ hash >> 32;
}

/* The generation tells apart the files that have had one number. */
static __always_inline __u64 inode_hash(const struct inode *inode)
{
        __u64 device = BPF_CORE_READ(inode, i_sb, s_dev);

        return hash_add(hash_add(0, device << 32 | BPF_CORE_READ(inode, i_generation)),
                        BPF_CORE_READ(inode, i_ino));
}

/* A hash of the file and of where its start would lie, which splitting and merging keep. */
static __always_inline __u64 vma_backing(const struct vm_area_struct *vma, __u64 page_size)
{
        const struct inode *inode = BPF_CORE_READ(vma, vm_file, f_inode);

        if (!BPF_CORE_READ(vma, vm_ops) || !inode)
                return 0;

        __u64 base = BPF_CORE_READ(vma, vm_start) - BPF_CORE_READ(vma, vm_pgoff) * page_size;

        return hash_add(inode_hash(inode), base) | 1;
}

/* What is the same for all that see this mapping's writes, if it can be JIT memory; or 0. */
static __always_inline __u64 vma_shared_object(const struct vm_area_struct *vma)
{
        const struct file *file = BPF_CORE_READ(vma, vm_file);
        char name[8] = {};

        if (!(BPF_CORE_READ(vma, vm_flags) & VM_MAYSHARE) || !file ||
            file_memory(file) == TRACKER_MEMORY_OTHER)
                return 0;

        /* A System V segment has its id for a number, and on huge pages it has no generation. */
        const struct inode *inode = BPF_CORE_READ(file, f_inode);
        bpf_probe_read_kernel_str(name, sizeof(name),
                                  BPF_CORE_READ(file, f_path.dentry, d_name.name));
        if (starts_with(name, "SYSV") && BPF_CORE_READ(inode, i_generation) == 0)
                return 0;
        return inode_hash(inode) | 1;
}
