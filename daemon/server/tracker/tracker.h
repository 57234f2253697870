/* SPDX-License-Identifier: MIT */
/*
 * What BPF knows and clients cannot tell: the JIT memory of processes, and when they unmap it,
 * fork, exec and exit. Tracepoints give timed events, and snapshots of the address space the
 * regions.
 */
#pragma once

#include "server/loop/loop.h"
#include "server/tracker/observer.h"

struct tracker;

/* Not for TRACK_OFF. Does not log. On failure `reason` tells the user the cause and the remedy. */
int tracker_new(enum track_mode mode, struct loop *loop, const struct tracker_observer *observer,
                char *reason, size_t reason_size, struct tracker **ret_tracker);

/* Call jobs_free() first. */
void tracker_free(struct tracker *tracker);

/* Watches a process and its future descendants. This and the next may be called from the observer.
 */
int tracker_follow(struct tracker *tracker, pid_t pid);

/* The same, for an image with a capture: its forks and unmaps matter, and a snapshot is taken. */
int tracker_hold(struct tracker *tracker, pid_t pid);

/* Hands over the events that the kernel has queued. Not to be called from the observer. */
void tracker_drain(struct tracker *tracker);

/* Hurries pending snapshots. Returns a ticket. */
uint64_t tracker_sync(struct tracker *tracker);

/* Whether all that happened before the tracker_sync() with this ticket has been handed over. */
bool tracker_is_synced(const struct tracker *tracker, uint64_t ticket);

/* Events that did not fit the kernel's buffer, and were made up for by snapshots. */
uint64_t tracker_events_dropped(const struct tracker *tracker);
