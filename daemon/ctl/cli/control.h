/* SPDX-License-Identifier: MIT */
/* The client of the control socket (docs/internals/control.md). */
#pragma once

#include "ctl/cli/json.h"
#include "store/capture-types.h"
#include "store/clock.h"

/* Logs every failure but -ESRCH, which means that no daemon is there. `ret_reply` may be NULL. */
int control_request(const char *request, json_object **ret_reply);
int control_request_within(const char *request, int seconds, json_object **ret_reply);

/*
 * Asks the daemon to keep the caller's history for as long as the returned descriptor is open,
 * which may be -1. Whatever is dropped all the same shows in the captures.
 */
int control_hold(void);

/* From a reply to `status`, or NULL: whether some of what was sent had yet to be stored. */
bool control_is_behind(const json_object *status);
void control_warn_if_behind(const json_object *status);

/* Gives the daemon ten seconds to store what it has been sent. Fails as a request does. */
int control_await_stored(void);

/* The clock of new dumps, from a reply to `status`. */
enum clock_kind control_clock(const json_object *status);

/* From an object of counts by reason, or NULL. */
struct losses control_losses(const json_object *counts);
