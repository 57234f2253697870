/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The memory system call that a task is in, read from its saved user registers. */
#pragma once

#include <linux/errno.h>
#include <linux/mman.h>

#include "kernel.h"

#define SHM_EXEC 0100000

enum call_type {
        CALL_OTHER,
        CALL_MMAP,     /* address, length, protection, flags, descriptor */
        CALL_MPROTECT, /* address, length, protection; pkey_mprotect too */
        CALL_MUNMAP,   /* address, length */
        CALL_MREMAP,   /* address, length, new length, flags, new address */
        CALL_SHMAT,    /* id, address, flags */
        CALL_SHMDT,    /* address */
        CALL_BRK,
};

struct call {
        enum call_type type;
        __u64 arguments[5];
};

/* Goes by the call's third argument. */
static __always_inline bool asks_to_execute(enum call_type type, __u64 argument)
{
        if (type == CALL_MMAP || type == CALL_MPROTECT)
                return argument & PROT_EXEC;
        return type == CALL_SHMAT && (argument & SHM_EXEC);
}

/*
 * call_read() returns whether the task is in a memory call. With `executable_only` it may pass over
 * those that do not ask to execute, which spares most processes the reading of their arguments.
 */

#if defined(TARGET_x86_64)

#define TS_COMPAT 0x2
#define X32_SYSCALL_BIT 0x40000000
#define I386_OLD_MMAP 90
#define I386_IPC 117
#define IPC_SHMAT 21
#define IPC_SHMDT 22

static __always_inline enum call_type native_call_type(__u32 number)
{
        switch (number & ~X32_SYSCALL_BIT) {
        case 9:
                return CALL_MMAP;
        case 10:
        case 329:
                return CALL_MPROTECT;
        case 11:
                return CALL_MUNMAP;
        case 12:
                return CALL_BRK;
        case 25:
                return CALL_MREMAP;
        case 30:
                return CALL_SHMAT;
        case 67:
                return CALL_SHMDT;
        default:
                return CALL_OTHER;
        }
}

static __always_inline enum call_type i386_call_type(__u32 number)
{
        switch (number) {
        case 192:
                return CALL_MMAP;
        case 125:
        case 380:
                return CALL_MPROTECT;
        case 91:
                return CALL_MUNMAP;
        case 45:
                return CALL_BRK;
        case 163:
                return CALL_MREMAP;
        case 397:
                return CALL_SHMAT;
        case 398:
                return CALL_SHMDT;
        default:
                return CALL_OTHER;
        }
}

static __always_inline void call_read_i386(struct call *call, const struct pt_regs *regs)
{
        __u32 number = regs->orig_ax;
        __u32 a[5] = { regs->bx, regs->cx, regs->dx, regs->si, regs->di };

        /* The first passes its arguments in memory; the second has an operation as its first. */
        if (number == I386_OLD_MMAP && bpf_probe_read_user(a, sizeof(a), (void *)(__u64)a[0]) == 0)
                *call = (struct call){ CALL_MMAP, { a[0], a[1], a[2], a[3], a[4] } };
        else if (number == I386_IPC && (__u16)a[0] == IPC_SHMAT)
                *call = (struct call){ CALL_SHMAT, { a[1], a[4], a[2] } };
        else if (number == I386_IPC && (__u16)a[0] == IPC_SHMDT)
                *call = (struct call){ CALL_SHMDT, { a[4] } };
        else
                *call = (struct call){ i386_call_type(number), { a[0], a[1], a[2], a[3], a[4] } };
}

static __always_inline bool call_read(struct call *call, struct task_struct *task,
                                      bool executable_only)
{
        const struct pt_regs *regs = (struct pt_regs *)bpf_task_pt_regs(task);

        /* A fault has no number. One on the way out of a call finds the result in ax already. */
        if ((int)regs->orig_ax < 0 || (int)regs->ax != -ENOSYS)
                return false;

        if (task->thread_info.status & TS_COMPAT) {
                call_read_i386(call, regs);
                return call->type != CALL_OTHER;
        }

        enum call_type type = native_call_type(regs->orig_ax);
        if (type == CALL_OTHER || (executable_only && !asks_to_execute(type, regs->dx)))
                return false;

        *call = (struct call){ type, { regs->di, regs->si, regs->dx, regs->r10, regs->r8 } };
        return true;
}

#elif defined(TARGET_aarch64)

#define PSR_MODE32_BIT 0x10
#define ADDRESS_TAG (0xffULL << 56)

static __always_inline enum call_type native_call_type(int number)
{
        switch (number) {
        case 222:
                return CALL_MMAP;
        case 226:
        case 288:
                return CALL_MPROTECT;
        case 215:
                return CALL_MUNMAP;
        case 214:
                return CALL_BRK;
        case 216:
                return CALL_MREMAP;
        case 196:
                return CALL_SHMAT;
        case 197:
                return CALL_SHMDT;
        default:
                return CALL_OTHER;
        }
}

static __always_inline bool call_read(struct call *call, struct task_struct *task,
                                      bool executable_only)
{
        const struct pt_regs *regs = (struct pt_regs *)bpf_task_pt_regs(task);
        enum call_type type = native_call_type(regs->syscallno);

        if (executable_only && !asks_to_execute(type, regs->regs[2]))
                return false;

        /* A fault has no number. One on the way out of a call finds the result in x0 already. */
        if (type == CALL_OTHER || regs->regs[0] != regs->orig_x0 || (regs->pstate & PSR_MODE32_BIT))
                return false;

        *call = (struct call){
                type,
                { regs->orig_x0, regs->regs[1], regs->regs[2], regs->regs[3], regs->regs[4] },
        };
        /* The kernel takes a tagged address in these, and in no other. */
        if (type == CALL_MUNMAP || type == CALL_MREMAP || type == CALL_MPROTECT)
                call->arguments[0] &= ~ADDRESS_TAG;
        return true;
}

#endif
