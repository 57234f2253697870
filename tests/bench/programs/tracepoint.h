/* SPDX-License-Identifier: MIT */
/* LTTng reads this several times. */
#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER jit

#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "tests/bench/programs/tracepoint.h"

#if !defined(TRACEPOINT_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define TRACEPOINT_H

#include <lttng/tracepoint.h>

/* clang-format off */
LTTNG_UST_TRACEPOINT_EVENT(jit, load,
        LTTNG_UST_TP_ARGS(const char *, name, const void *, code, uint32_t, size),
        LTTNG_UST_TP_FIELDS(
                lttng_ust_field_integer_hex(uint64_t, address, (uintptr_t)code)
                lttng_ust_field_string(name, name)
                lttng_ust_field_sequence(uint8_t, code, code, uint32_t, size)))
/* clang-format on */

#endif

#include <lttng/tracepoint-event.h>
