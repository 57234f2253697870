/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * What is mapped at an address, for a task that holds its mmap lock. bpf_find_vma() refuses then,
 * so this walks the maple tree itself. The lock keeps the tree still.
 */
#pragma once

#include "kernel.h"

/* A pointer to a node has the node's type in its low byte. */
#define MAPLE_NODE_MASK 0xffULL
#define MAPLE_TYPE(pointer) ((pointer) >> 3 & 0xf)
#define MAPLE_PIVOTS_MAX 15
#define MAPLE_DEPTH_MAX 12

/* One mapping, or the whole hole between two. */
struct extent {
        const struct vm_area_struct *vma; /* NULL for a hole */
        __u64 start;
        __u64 last;
};

static __always_inline __u64 read_word(__u64 address)
{
        __u64 word = 0;

        bpf_probe_read_kernel(&word, sizeof(word), (void *)address);
        return word;
}

/* Narrows the extent to the slot that has the address, and returns what that holds. */
__noinline __u64 extent_descend(__u64 pivots, __u64 slots, __u64 address, struct extent *extent)
{
        __u64 i = 0;

        if (!extent)
                return 0;
        /* A pivot is the last address of its slot. The last slot ends where its node does. */
        for (; i < MAPLE_PIVOTS_MAX && pivots + 8 * i < slots; i++) {
                __u64 pivot = read_word(pivots + 8 * i);

                if (pivot >= address) {
                        extent->last = pivot;
                        break;
                }
                extent->start = pivot + 1;
        }
        return read_word(slots + 8 * i);
}

/* Returns 0 if the tree is not as we know it. Being global, it is verified once for all callers. */
__noinline int extent_find(__u64 address, struct extent *extent)
{
        struct mm_struct *mm = bpf_get_current_task_btf()->mm;
        __u64 entry = (__u64)BPF_CORE_READ(mm, mm_mt.ma_root);

        if (!extent)
                return 0;
        *extent = (struct extent){ .last = -1 };

        for (int depth = 0; depth < MAPLE_DEPTH_MAX; depth++) {
                __u64 node = entry & ~MAPLE_NODE_MASK, type = MAPLE_TYPE(entry);
                bool leaf = type == bpf_core_enum_value(enum maple_type, maple_leaf_64);

                if (type == bpf_core_enum_value(enum maple_type, maple_arange_64))
                        entry = extent_descend(
                                node + bpf_core_field_offset(struct maple_arange_64, pivot),
                                node + bpf_core_field_offset(struct maple_arange_64, slot), address,
                                extent);
                else if (leaf || type == bpf_core_enum_value(enum maple_type, maple_range_64))
                        entry = extent_descend(
                                node + bpf_core_field_offset(struct maple_range_64, pivot),
                                node + bpf_core_field_offset(struct maple_range_64, slot), address,
                                extent);
                else
                        return 0;

                if (leaf) {
                        const struct vm_area_struct *vma = extent->vma = (void *)entry;

                        return !vma || (BPF_CORE_READ(vma, vm_mm) == mm &&
                                        BPF_CORE_READ(vma, vm_start) == extent->start);
                }
        }
        return 0;
}
