/* SPDX-License-Identifier: MIT */
/* The memory of the loaded programs and libraries, for a runtime that offers no hook. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct segment {
        char *start;
        size_t size;
        int protection;
};

#define SEGMENTS_MAX 16

struct segments {
        struct segment items[SEGMENTS_MAX];
        size_t count;
};

/* Those of the program or library that holds `address`; none if there is no such. */
void segments_read(const void *address, struct segments *ret_segments);

void segments_read_program(struct segments *ret_segments);

/* Finds text among the program's constants, which it reads up to there; or returns NULL. */
const char *segments_find_text(const char *text);

/* Of the page at `address`; PROT_NONE if it is outside them. */
int segments_protection(const struct segments *segments, const void *address);

/* Writes within one page that has this protection, and leaves it with that. */
bool segments_write(void *address, const void *data, size_t size, int protection);

/* Where a C++ class has a virtual method in its vtable, both by their symbols; or -1. */
int segments_find_slot(const char *vtable, const char *method);

/* Returns the method that was there, or NULL if it changed nothing. */
void *segments_override(const char *vtable, int slot, void *replacement);
