/* SPDX-License-Identifier: MIT */
/*
 * When and how a capture's sources are read. A turn does a bounded amount of work. Turns follow
 * each other by timer while records keep coming, so that clients need make no system call, and then
 * stop.
 */
#pragma once

#include "server/capture.h"

/* A turn, or the reading of a socket, takes up no further record after this long. */
#define TURN_TIME (5 * NS_PER_MS)

int turn_init(struct capture *capture);

/* Gives the capture a turn as soon as the loop gets to it. */
void turn_schedule(struct capture *capture);

/* Does so if there is work that nothing else would bring up. */
void turn_tick(struct capture *capture);

/* Whether all up to that CLOCK_MONOTONIC time is stored or counted. If not, it will be. */
bool turn_catch_up(struct capture *capture, uint64_t time);
