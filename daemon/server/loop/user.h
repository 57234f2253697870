/* SPDX-License-Identifier: MIT */
/* What each uid makes the daemon hold. A user exists while anything is charged to it. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

enum resource {
        RESOURCE_CONNECTIONS,
        RESOURCE_CONTROLS,
        RESOURCE_SOURCES,
        RESOURCE_CAPTURES,
        RESOURCE_FRAGMENT_BYTES,
        RESOURCE_INHERITANCES,
        RESOURCE_TASKS,
        RESOURCE_HOLDS,
        RESOURCE_SHARED_BYTES,
        RESOURCE_SURVEYS,
        RESOURCE_VIEWS,
        RESOURCE_COUNT,
};

/* A zeroed registry is empty. */
struct users {
        void *tree;
};

/* A zeroed charge holds nothing. */
struct charge {
        struct user *user;
        enum resource resource;
        uint64_t amount;
};

/* Fails with -EDQUOT if the user would then hold more than `limit`. */
int charge_init(struct charge *charge, struct users *users, uid_t uid, enum resource resource,
                uint64_t amount, uint64_t limit);
void charge_deinit(struct charge *charge);

/* For one that holds something. The first fails as charge_init() does. */
int charge_grow(struct charge *charge, uint64_t amount, uint64_t limit);
void charge_shrink(struct charge *charge, uint64_t amount);

uint64_t user_held(const struct users *users, uid_t uid, enum resource resource);

static inline struct charge charge_steal(struct charge *charge)
{
        struct charge stolen = *charge;

        *charge = (struct charge){ 0 };
        return stolen;
}
