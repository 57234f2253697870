/* SPDX-License-Identifier: MIT */
/* A listening SOCK_SEQPACKET socket that any user may connect to. */
#pragma once

#include "server/job.h"

/* A zeroed listener is closed. */
struct listener {
        char *path; /* absolute */
        sd_event_source *source;
        void (*accepted)(void *userdata, int fd);
        void *userdata;
};

/* Logs. Replaces a socket that a dead daemon left, but nothing else. */
int listener_init(struct listener *listener, sd_event *event, const char *path,
                  void (*accepted)(void *userdata, int fd), void *userdata);
void listener_deinit(struct listener *listener, struct jobs *jobs);

/* Accepts whoever waits now. It also resumes a listener that had run out of descriptors. */
void listener_accept_all(struct listener *listener);
