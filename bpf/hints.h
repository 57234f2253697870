/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * What a memory call has done. Its result is not known yet when it drops the mmap lock, but its
 * work is, so the outcome is read off the address space.
 */
#pragma once

#include <linux/mman.h>

#include "call.h"
#include "events.h"
#include "extent.h"
#include "memory.h"

#define SHM_REMAP 040000

const volatile __u64 page_size;

struct hints {
        struct tracker_watch *watch;
        struct tracker_event event;
};

static __always_inline __u64 page_align(__u64 size)
{
        return (size + page_size - 1) & ~(page_size - 1);
}

/* The kernel refuses any other. */
static __always_inline bool is_range(__u64 start, __u64 end)
{
        return !(start & (page_size - 1)) && start < end;
}

static __always_inline bool may_make_jit_memory(const struct call *call, struct task_struct *task)
{
        const __u64 *a = call->arguments;

        return asks_to_execute(call->type, a[2]) &&
               (call->type != CALL_MMAP || (a[3] & MAP_ANONYMOUS) ||
                descriptor_is_memory(task, a[4]));
}

static __always_inline void hint(struct hints *hints, enum tracker_event_type type, __u64 start,
                                 __u64 end)
{
        hints->event.type = type;
        hints->event.start = start;
        hints->event.end = end;
        send_hint(hints->watch, &hints->event);
}

/*
 * Reports the part of the range that is a hole around `address`, which is true whether the call has
 * made it or not. Returns whether a mapping is there instead.
 */
static __always_inline bool find_or_report(struct hints *hints, __u64 address, __u64 start,
                                           __u64 end, struct extent *extent)
{
        if (!is_range(start, end))
                return false;
        if (!extent_find(address, extent))
                hint(hints, TRACKER_MAYBE_UNMAPPED, start, end);
        else if (!extent->vma)
                hint(hints, TRACKER_UNMAPPED, start > extent->start ? start : extent->start,
                     end <= extent->last ? end : extent->last + 1);
        else
                return true;
        return false;
}

/* A call that fails this early leaves the old mapping, which is then not the one asked for. */
static __always_inline void hint_fixed_mmap(struct hints *hints, const __u64 *a,
                                            struct task_struct *task)
{
        __u64 end = a[0] + page_align(a[1]), type = a[3] & MAP_TYPE;
        bool shared = type == MAP_SHARED || type == MAP_SHARED_VALIDATE;
        struct extent extent = {};

        if (!find_or_report(hints, a[0], a[0], end, &extent))
                return;

        const struct vm_area_struct *vma = extent.vma;
        const struct file *mapped = BPF_CORE_READ(vma, vm_file);
        __u64 flags = BPF_CORE_READ(vma, vm_flags);
        if (type == 0 || extent.last < end - 1 || shared != !!(flags & VM_MAYSHARE) ||
            (a[2] & PROT_WRITE) != (flags & VM_WRITE))
                return;

        const struct file *file = descriptor_file(task, a[4]);
        if (a[3] & MAP_ANONYMOUS) {
                hint(hints, TRACKER_UNMAPPED, a[0], end);
        } else if (!file) {
                hint(hints, TRACKER_MAYBE_UNMAPPED, a[0], end);
        } else if (mapped == file || is_dev_zero(file) ||
                   (mapped && file_memory(mapped) == TRACKER_MEMORY_OTHER)) {
                /* Devices and stacked file systems map another file than the descriptor's. */
                hints->event.backing = shared ? vma_backing(vma, page_size) : 0;
                hint(hints, TRACKER_UNMAPPED, a[0], end);
        }
}

/* `resized`: the address space has more or fewer pages than before the call. */
static __always_inline void hint_mremap(struct hints *hints, const __u64 *a, bool resized)
{
        __u64 size = page_align(a[1]), end = a[0] + size, target_end = a[4] + page_align(a[2]);
        struct extent source = {}, target = {};

        hint(hints, TRACKER_ALTERED, a[0], end);
        bool stayed = find_or_report(hints, end - 1, a[0], end, &source);
        bool left = !stayed && source.start <= a[0];

        /* These leave the source mapped, so only the address space's size can tell. */
        bool copies = size == 0 || (a[3] & MREMAP_DONTUNMAP);
        if (copies && stayed)
                hint(hints, resized ? TRACKER_UNMAPPED : TRACKER_MAYBE_UNMAPPED, a[0], end);
        if (!(a[3] & MREMAP_FIXED) || !find_or_report(hints, a[4], a[4], target_end, &target))
                return;

        /* Moving memory onto other memory makes it less. Else the source was never there. */
        if (resized && (left || copies))
                hint(hints, TRACKER_UNMAPPED, a[4], target_end);
        else if (copies || (left && target_end - a[4] != size))
                hint(hints, TRACKER_MAYBE_UNMAPPED, a[4], target_end);
}

/* Tells what a held process's call has done. `write`: it has not downgraded the lock. */
static __always_inline void send_hints(struct tracker_watch *watch, __u32 pid,
                                       const struct call *call, bool write, bool makes_jit_memory)
{
        struct task_struct *task = bpf_get_current_task_btf();
        struct hints hints = { watch, { .pid = pid } };
        const __u64 *a = call->arguments;
        __u64 end = a[0] + page_align(a[1]), before = watch->total_vm;
        struct extent extent = {};

        watch->total_vm = task->mm->total_vm;
        switch (call->type) {
        case CALL_MMAP:
                if ((a[3] & (MAP_FIXED | MAP_FIXED_NOREPLACE)) == MAP_FIXED)
                        hint_fixed_mmap(&hints, a, task);
                break;
        case CALL_MPROTECT:
                if (!makes_jit_memory && is_range(a[0], end))
                        hint(&hints, TRACKER_ALTERED, a[0], end);
                break;
        case CALL_MUNMAP:
                /* It downgrades the lock only once it can no longer fail. */
                if (write)
                        find_or_report(&hints, a[0], a[0], end, &extent);
                else
                        hint(&hints, TRACKER_UNMAPPED, a[0], end);
                break;
        case CALL_MREMAP:
                hint_mremap(&hints, a, watch->total_vm != before);
                break;
        case CALL_SHMAT:
                end = a[1] & ~(page_size - 1);
                if ((a[2] & SHM_REMAP) && find_or_report(&hints, end, end, -1, &extent) &&
                    extent.start == end && is_shared_memory(extent.vma))
                        hint(&hints, TRACKER_UNMAPPED, end, extent.last + 1);
                break;
        /* Neither says how much it takes away, but that is a hole now. */
        case CALL_SHMDT:
        case CALL_BRK:
                if (call->type == CALL_SHMDT || !write)
                        find_or_report(&hints, page_align(a[0]), page_align(a[0]), -1, &extent);
                break;
        default:
                break;
        }
        if (makes_jit_memory)
                hint(&hints, TRACKER_CHANGED, 0, 0);
}
