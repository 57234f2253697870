/* SPDX-License-Identifier: MIT */
/*
 * Puts a capture's facts in time order. They wait in several places: the sources of its streams,
 * and the backlog that has what BPF saw and what clients dropped.
 *
 * A round takes the time, its horizon, and only then looks at those places. Whatever had been
 * reported before a fact within the horizon was made is therefore in sight, and the round merges
 * them all by time. It may take several turns, each of which does a bounded amount of work. Rounds
 * follow each other by timer while records keep coming, so that clients need make no system call.
 */
#pragma once

#include "server/capture/capture.h"

/* For `take_turn`; `userdata` is the clients. */
void turn_take(struct capture *capture, void *userdata);

/* Gives the capture a turn if there is work that nothing else would bring up. */
void turn_tick(struct capture *capture);
