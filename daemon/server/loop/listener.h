/* SPDX-License-Identifier: MIT */
/* A listening SOCK_SEQPACKET socket that any user may connect to. */
#pragma once

#include "server/loop/job.h"

/* A zeroed listener is closed. */
struct listener {
        char *path; /* absolute */
        bool owns_path;
        sd_event_source *source;
        void (*accepted)(void *userdata, int fd);
        void *userdata;
};

/*
 * Logs. Takes the socket that systemd passed, or if that is -1 listens at `path`, where it replaces
 * a socket that a dead daemon left, but nothing else.
 */
int listener_init(struct listener *listener, sd_event *event, int passed_fd, const char *path,
                  void (*accepted)(void *userdata, int fd), void *userdata);
void listener_deinit(struct listener *listener, struct jobs *jobs);

/* Accepts the first few who wait now. */
void listener_accept_some(struct listener *listener);

/* Accepts whoever waits now. It also resumes a listener that had run out of descriptors. */
void listener_accept_all(struct listener *listener);
