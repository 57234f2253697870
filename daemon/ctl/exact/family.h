/* SPDX-License-Identifier: MIT */
/* Some processes, and the descendants that they have from now on. A zeroed family is empty. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "ctl/process/tree.h"
#include "store/clock.h"

struct member {
        pid_t pid;
        int pidfd;

        /* The observer's. */
        struct subject *subject; /* or NULL */
        struct anchor looked;    /* when it last had no JIT memory, or was last watched */
        uint64_t rest_until;     /* CLOCK_MONOTONIC */
        bool warned;
};

struct family {
        struct member *members;
        size_t n_members;
        struct tree all; /* the processes that there were at the last look */
        struct anchor looked;
        bool closed; /* to new children */
};

void family_deinit(struct family *family);

/* Fails with -ESRCH. */
int family_add(struct family *family, pid_t pid, struct anchor now);

/* Adds new children, and removes the members that have exited and have no subject. */
void family_update(struct family *family, struct anchor now);

struct member *family_find(const struct family *family, pid_t pid);
