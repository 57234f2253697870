/* SPDX-License-Identifier: MIT */
/* The memory of the loaded programs and libraries, for a runtime that offers no hook. */
#pragma once

#include <link.h>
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

struct segments segments_of(const struct dl_phdr_info *object);

/* Those of the program or library that holds `address`; none if there is no such. */
void segments_read(const void *address, struct segments *ret_segments);

void segments_read_program(struct segments *ret_segments);

/* Finds text among the program's constants, which it reads up to there; or returns NULL. */
const char *segments_find_text(const char *text);

/* Of the page at `address`; PROT_NONE if it is outside them. */
int segments_protection(const struct segments *segments, const void *address);

/* Writes within one page that has this protection, and leaves it with that. */
bool segments_write(void *address, const void *data, size_t size, int protection);

/* The same in one store, as other threads may be calling through it. */
bool segments_store_pointer(const struct segments *segments, void **place, void *value);
