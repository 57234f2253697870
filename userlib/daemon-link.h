/* SPDX-License-Identifier: MIT */
/*
 * The connection to the daemon. The library has no thread, so it is tended from within calls. A
 * call that finds another doing so leaves its request with that one, and goes on.
 */
#pragma once

#include "handle.h"

#define LINK_LOOK 1U /* connect if need be, and read what the daemon sent */
#define LINK_WAKE 2U /* also tell it to read the ring */

void link_request(struct jitdump *handle, unsigned requests, struct patience *patience);

/* A look costs system calls, so they are kept a tick of the coarse clock apart. */
static inline void link_look_if_due(struct jitdump *handle, struct patience *patience)
{
        if (clock_ns(CLOCK_MONOTONIC_COARSE) >= load_relaxed(&handle->session->next_look))
                link_request(handle, LINK_LOOK, patience);
}

/* Waits while another thread is connecting. */
void link_await(struct jitdump *handle, struct patience *patience);

/* For reading what the session's lock guards. False if patience ran out. */
bool link_lock(struct jitdump *handle, struct patience *patience);
void link_unlock(struct jitdump *handle, struct patience *patience);
