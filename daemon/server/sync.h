/* SPDX-License-Identifier: MIT */
/* Waits, in the loop, until what clients and BPF have reported so far is in the files. */
#pragma once

#include "server/server.h"

/* `done` is called once, after two seconds at the latest, and may free the sync. */
int sync_new(struct server *server, void (*done)(void *userdata), void *userdata,
             struct sync **ret_sync);
void sync_free(struct sync *sync);
