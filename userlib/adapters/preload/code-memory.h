/* SPDX-License-Identifier: MIT */
/* For a runtime that tells nothing of the stubs with which it begins its code memory. */
#pragma once

/* Notes each executable mapping from now on. Call it before main(). */
void code_memory_watch(void);

/* The start of the mapping that holds this address, if that is one of the last few; else NULL. */
const char *code_memory_start(const void *address);
