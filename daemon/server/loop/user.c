/* SPDX-License-Identifier: MIT */
#include "server/loop/user.h"

#include <search.h>
#include <stdlib.h>

#include "base/macro.h"

struct user {
        uid_t uid;
        struct users *users;
        uint64_t n_charges;
        uint64_t held[RESOURCE_COUNT];
};

DEFINE_COMPARE(compare_users, struct user, uid)

static struct user *user_new(struct users *users, uid_t uid)
{
        struct user *user = malloc(sizeof(*user));

        if (!user)
                return NULL;
        *user = (struct user){ .uid = uid, .users = users };
        if (!tsearch(user, &users->tree, compare_users)) {
                free(user);
                return NULL;
        }
        return user;
}

int charge_init(struct charge *charge, struct users *users, uid_t uid, enum resource resource,
                uint64_t amount, uint64_t limit)
{
        struct user **found = tfind(&(struct user){ .uid = uid }, &users->tree, compare_users);
        uint64_t held = found ? (*found)->held[resource] : 0;

        if (held + amount > limit)
                return -EDQUOT;

        struct user *user = found ? *found : user_new(users, uid);
        if (!user)
                return -ENOMEM;
        user->n_charges++;
        user->held[resource] += amount;
        *charge = (struct charge){ user, resource, amount };
        return 0;
}

int charge_grow(struct charge *charge, uint64_t amount, uint64_t limit)
{
        uint64_t *held = &charge->user->held[charge->resource];

        if (*held + amount > limit)
                return -EDQUOT;
        *held += amount;
        charge->amount += amount;
        return 0;
}

void charge_shrink(struct charge *charge, uint64_t amount)
{
        charge->user->held[charge->resource] -= amount;
        charge->amount -= amount;
}

uint64_t user_held(const struct users *users, uid_t uid, enum resource resource)
{
        struct user **found = tfind(&(struct user){ .uid = uid }, &users->tree, compare_users);

        return found ? (*found)->held[resource] : 0;
}

void charge_deinit(struct charge *charge)
{
        struct user *user = charge->user;

        if (!user)
                return;
        user->held[charge->resource] -= charge->amount;
        if (--user->n_charges == 0) {
                tdelete(user, &user->users->tree, compare_users);
                free(user);
        }
        *charge = (struct charge){ 0 };
}
