/* SPDX-License-Identifier: MIT */
/*
 * What A64 instructions tell of a frame. A call leaves its return address in x30. A function that
 * calls others stores that beside x29, as its frame record, and points x29 there.
 */
#pragma once

#include "unwind/space.h"

#define ARM64_INSTRUCTION_BYTES 4

enum link_use {
        LINK_UNCLEAR,
        LINK_LIVE, /* x30 has the return address, and x29 is the caller's */
        LINK_DEAD, /* x30 will be overwritten unsaved, so the return address is elsewhere */
};

/* Judges by the instructions that may run from `address` on. */
enum link_use arm64_find_link_use(const struct site *site, uint64_t address);

/* Whether the function has made its frame record before `address`, and kept x30 nowhere else. */
bool arm64_has_made_record(const struct site *site, uint64_t address);

/* Whether it has just put x30 in another register, so that the stack shows no sign of its frame. */
bool arm64_has_copied_link(const struct site *site, uint64_t address);

bool arm64_is_call(const struct site *site, uint64_t address);
