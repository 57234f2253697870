/* SPDX-License-Identifier: MIT */
/* Waits, in the loop, until what clients and BPF have reported so far is in the files. */
#pragma once

#include "server/intake/clients.h"

/* It is called once, after two seconds at the latest, and may free the sync. */
typedef void (*sync_handler)(void *userdata, bool caught_up);

struct sync;

/* With an `asker`, it waits only for the captures that the asker may read. */
int sync_new(struct clients *clients, const struct peer *asker, sync_handler done, void *userdata,
             struct sync **ret_sync);
void sync_free(struct sync *sync);
