/* SPDX-License-Identifier: MIT */
/* QEMU's user mode writes a jitdump if it finds a variable, which its guest is not to find. */
#include <unistd.h>

#include "adapters/runtimes.h"
#include "daemon.h"
#include "dump.h"
#include "loaded.h"
#include "records.h"
#include "runtime.h"
#include "segments.h"
#include "spool.h"

#define SWITCH "QEMU_JITDUMP"
#define PROLOGUE_NAME "tcg-prologue-buffer" /* as in its perf map */
#define PROLOGUE_MAX 1024
#define PRELOAD_SEPARATORS ": "

/*
 * The code that enters and leaves blocks is not in the dump. It begins the buffer, at the start of
 * the first block's page, and half the samples of a guest that makes many system calls lie there.
 */
static void report_prologue(const struct dump_load *first)
{
        struct dump_load load = *first;

        load.code_size = first->address % (uint64_t)getpagesize();
        load.address = load.vma = first->address - load.code_size;
        load.size = (uint32_t)(sizeof(load) + sizeof(PROLOGUE_NAME) + load.code_size);

        const struct iovec parts[] = { { &load, sizeof(load) },
                                       { (void *)PROLOGUE_NAME, sizeof(PROLOGUE_NAME) },
                                       { (void *)load.address, load.code_size } };
        if (load.code_size <= PROLOGUE_MAX && !spool_write(parts, N_ELEMENTS(parts)))
                spool_lose(&load, sizeof(load));
}

/*
 * QEMU fills one buffer from its start, and begins again when that is full or a flush is asked for.
 * It says nothing of this, nor of the code between blocks, which old names would then cover.
 */
static void watch_load(const struct dump_load *load)
{
        static uint64_t end;

        if (end == 0)
                report_prologue(load);
        if (load->address < end)
                spool_unmap(load->address, end - load->address, load->time);
        end = load->address + load->code_size;
}

/* The guest gets QEMU's environment, and its loader would complain of a library for the host. */
static void leave_environment(void)
{
        char *list = strdupa(getenv("LD_PRELOAD") ?: "");
        char *start = strstr(list, PRELOAD_STEM);

        if (!start)
                return;

        const char *rest = start + strcspn(start, PRELOAD_SEPARATORS);
        while (start > list && !strchr(PRELOAD_SEPARATORS, *start))
                start--;
        memmove(start, rest, strlen(rest) + 1);
        if (*list)
                setenv("LD_PRELOAD", list, true);
        else
                unsetenv("LD_PRELOAD");
}

/* Anyone may call a launcher qemu-run. This variable is user mode's alone. */
static bool is_user_mode(void)
{
        return segments_find_text("QEMU_UNSET_ENV");
}

static void switch_on(struct command *command)
{
        leave_environment();
        records_watch_loads(watch_load);
        if (getenv(SWITCH) || command_has_word(command, PATTERNS("-jitdump", "--jitdump")) ||
            !daemon_may_serve())
                return;
        daemon_claim_dump();
        command_feign_variable(LOADED_PROGRAM, SWITCH);
}

const struct runtime preload_qemu = {
        .program = LIBC_IS_MUSL ? "qemu-*" : QEMU_PROGRAMS, /* musl has no extended patterns */
        .confirm = is_user_mode,
        .switch_on = switch_on,
        .never_flushes = true,
        .continues_in_child = true,
};
