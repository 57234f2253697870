/* SPDX-License-Identifier: MIT */
/* The process images that the tracker holds, and what each event and listing does to them. */
#pragma once

#include "server/tracker/queue.h"

#define IMAGE_BUCKETS 1024

struct images {
        struct queue queue; /* first, for its callback */
        struct tracker_observer observer;
        struct tracker_bpf *bpf;
        LIST_HEAD(, image) by_pid[IMAGE_BUCKETS];
};

void images_deinit(struct images *images);

void images_take_event(struct images *images, const struct tracker_event *event);

/*
 * `watch` is the process's, or NULL if it has none. It must have been read before the events that
 * were taken last: if it shows that the image has ended, that event was then taken or dropped.
 */
void images_take_listing(struct images *images, const struct queue_job *job,
                         const struct tracker_watch *watch);

/* Lists each process that ran before the daemon, to see whether it has JIT memory. */
int images_list_host(struct images *images);

/* Makes up for dropped events: fetches the unmaps among them, and asks for listings. */
int images_recover(struct images *images);
