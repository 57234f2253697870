/* SPDX-License-Identifier: MIT */
/*
 * Which capture an observer's hello is about, and whether it may add to it. The socket says who is
 * speaking, and the pidfd of whom.
 */
#pragma once

#include "server/intake/admit.h"
#include "server/intake/client.h"

/* Fails with client_fail(), or as admit() does and with no fault noted. */
int admit_observer(struct client *client, const struct wire_hello *hello,
                   struct admission *ret_admission);
