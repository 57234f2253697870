/* SPDX-License-Identifier: MIT */
/* QEMU's user mode writes a jitdump if it finds a variable, which its guest is not to find. */
#include "adapters/runtimes.h"
#include "daemon.h"
#include "dump.h"
#include "loaded.h"
#include "records.h"
#include "runtime.h"
#include "spool.h"

#define SWITCH "QEMU_JITDUMP"
#define PRELOAD_SEPARATORS ": "

/*
 * QEMU fills one buffer from its start, and begins again when that is full or a flush is asked for.
 * It says nothing of this, nor of the code between blocks, which old names would then cover.
 */
static void watch_load(const struct dump_load *load)
{
        static uint64_t end;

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
        .program = QEMU_PROGRAMS,
        .switch_on = switch_on,
        .never_flushes = true,
        .continues_in_child = true,
};
