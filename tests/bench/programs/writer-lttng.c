/* SPDX-License-Identifier: MIT */
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE

#include <err.h>

#include "tracepoint.h"
#include "writers.h"

static void check_session(void)
{
        if (!lttng_ust_tracepoint_enabled(jit, load))
                errx(1, "no LTTng session takes the tracepoint");
}

static void load_lttng(const char *name, const void *code, size_t size)
{
        lttng_ust_tracepoint(jit, load, name, code, (uint32_t)size);
}

const struct writer writer_lttng = { "lttng", check_session, load_lttng, check_session };
