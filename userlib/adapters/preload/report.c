/* SPDX-License-Identifier: MIT */
#include "report.h"

#include "daemon.h"
#include "system.h"

static struct jitdump *_Atomic handle;

struct jitdump *report_handle(const char *runtime)
{
        struct jitdump *known = atomic_load(&handle), *opened;

        if (known || !daemon_may_serve())
                return known;

        struct jitdump_options options = { .size = sizeof(options), .runtime = runtime };
        if (jitdump_open(&options, &opened) < 0)
                return NULL;
        if (atomic_compare_exchange_strong(&handle, &known, opened))
                return opened;
        jitdump_close(opened);
        return known;
}
