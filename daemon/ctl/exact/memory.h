/* SPDX-License-Identifier: MIT */
/*
 * Polls the JIT memory of one process image, and keeps a snapshot of each change. A sweep reads all
 * of it, a slice at a time. Pages that changed of late are read with every slice, since code is
 * mostly patched soon after it was written. Nothing here logs.
 */
#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "base/rangemap.h"
#include "ctl/exact/page.h"

struct addresses {
        uint64_t *all; /* of pages, rising */
        size_t count;
};

struct memory {
        pid_t pid;

        /* These stay with the address space, even after the main thread has exited. */
        int mem_fd, pagemap_fd;
        FILE *maps;
        bool forked; /* it had made no exec when they were opened */

        struct rangemap pages; /* with their struct page as values */
        uint64_t n_snapshots;

        /* The sweep that is under way. */
        struct addresses present, lively;
        size_t n_read;
        struct anchor began;

        struct anchor covered; /* when the last whole one began; at first, when it had no code */
};

/* As the daemon would read the clocks. */
struct anchor memory_now(void);

/* Whether the kernel lets the caller read the process's memory. */
int memory_check_rights(pid_t pid);

/* 1 if the process has any JIT memory, else 0. That takes fewer rights. */
int memory_has_code(pid_t pid);

int memory_init(struct memory *memory, pid_t pid, struct anchor since);
void memory_deinit(struct memory *memory);

/* False after the process's exit or exec. */
bool memory_is_current(const struct memory *memory);

/* Reads one slice. Returns 1 if that ends a sweep. Fails with -ESRCH or -ENOMEM. */
int memory_poll(struct memory *memory);

/* The first page at or above an address, or NULL. */
struct page *memory_next_page(const struct memory *memory, uint64_t address);

/* Frees what the capture has by now: older snapshots, and the page itself if it is gone. */
void memory_release(struct memory *memory, struct page *page, enum clock_kind timeline);
