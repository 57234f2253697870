/* SPDX-License-Identifier: MIT */
/* Each adapter is built for glibc 2.17 and later, and again for musl. */
#pragma once

#include <features.h>
#include <stdbool.h>

#define MUSL_SUFFIX "-musl.so"

/* ADAPTER_SUFFIX ends the names of the adapters for the C library that this is compiled for. */
#ifdef __GLIBC__
#define LIBC_IS_MUSL false
#define ADAPTER_SUFFIX ".so"
#else
#define LIBC_IS_MUSL true
#define ADAPTER_SUFFIX MUSL_SUFFIX
#endif
