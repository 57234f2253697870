/* SPDX-License-Identifier: MIT */
/* A user's request to delete finished captures. */
#pragma once

#include <json-c/json.h>

#include "server/loop/peer.h"
#include "server/space/disk.h"

struct removal;

/* It is called once, takes the reply, which is NULL without memory, and may free the removal. */
typedef void (*removal_handler)(void *userdata, json_object *reply);

/* `ids` are separated by spaces. Fails with -EINVAL if one is no id, and -E2BIG for too many. */
int removal_new(struct disk *disk, const struct peer *asker, struct bytes ids,
                struct removal **ret_removal);
void removal_start(struct removal *removal, removal_handler done, void *userdata);
void removal_free(struct removal *removal);
