/* SPDX-License-Identifier: MIT */
/*
 * A capture that is being written. Whatever is added to its writer must be committed before another
 * capture's is used, since they share one batch. Ending only marks it: its next turn drains and
 * frees it, so a pointer to it stays good until control is back in the loop.
 */
#pragma once

#include "base/rangemap.h"
#include "server/process.h"
#include "server/recent.h"
#include "server/server.h"

struct capture {
        struct server *server;
        TAILQ_ENTRY(capture) link;
        LIST_ENTRY(capture) pid_link;
        struct charge charge;
        sd_event_source *turn_source;
        sd_event_source *exit_source;

        struct identity identity;
        struct process process;
        char *path;
        uint64_t image; /* the token of its clients; 0 until one gives it */

        struct writer writer;
        enum clock_kind dump_clock; /* none until the first client */
        int write_error;            /* of the latest commit */
        uint64_t caught_up;         /* all up to this CLOCK_MONOTONIC time is stored or counted */
        uint64_t size_at_tick;      /* of the sidecar */
        uint64_t next_perf_anchor;
        struct losses unwritten;
        struct allowance allowance;
        uint64_t latest;    /* no event is later */
        bool begin_guessed; /* its hello had no time */

        TAILQ_HEAD(, stream) streams; /* in the order of their turns */
        bool marker_mapped;           /* by a stream that has closed */

        struct rangemap functions; /* the live ones: their times, and their locators as values */
        struct range batch_span;   /* covers those that are not committed */
        struct recent tails;       /* what perf maps for unwind tables, by the dump's clock */
        struct recent ended;       /* functions, once there are tails */

        struct rangemap regions;
        uint64_t regions_time;
        bool regions_known; /* from a snapshot */
        bool tracked;

        bool forked;                  /* it began with a fork that BPF saw */
        struct sidecar_parent parent; /* its id is "" if there is none */
        bool inherited;
        struct inheritance *inheritance; /* while the parent's code is being copied */

        enum end_reason end_reason;
        uint64_t end;
        uint64_t end_noticed; /* CLOCK_MONOTONIC */
};

/* Both take the process over. `begin` is on `timeline`. -EDQUOT: the user is at a limit. */
int capture_create(struct server *server, struct process *process, bool private,
                   enum clock_kind timeline, uint64_t begin, struct capture **ret_capture);
int capture_resume(struct server *server, struct process *process, const struct history *history,
                   struct capture **ret_capture);

/* Leaves the files as they are, for a later daemon to go on with. */
void capture_free(struct capture *capture);

/* The captures of one pid, newest first. At most one has not ended. */
struct capture *capture_first_of(struct server *server, pid_t pid);
struct capture *capture_next_of(struct capture *capture);
struct capture *capture_find_live(struct server *server, pid_t pid);
struct capture *capture_find_by_id(struct server *server, const char *id);

static inline uint64_t capture_time(struct capture *capture, uint64_t time, enum clock_kind from)
{
        return timekeeper_convert(&capture->server->timekeeper, time, from,
                                  capture->identity.timeline);
}

static inline uint64_t capture_now(struct capture *capture)
{
        return timekeeper_now(&capture->server->timekeeper, capture->identity.timeline);
}

static inline bool capture_has_ended(const struct capture *capture)
{
        return capture->end_reason != END_NONE;
}

static inline bool capture_has_dump(const struct capture *capture)
{
        return capture->dump_clock != CLOCK_KIND_NONE;
}

void capture_note_text(struct capture *capture, enum sidecar_text key, const char *text);
void capture_set_image(struct capture *capture, uint64_t image);
int capture_create_dump(struct capture *capture, enum clock_kind clock);

void capture_count_loss(struct capture *capture, enum loss_reason reason, uint64_t count);
void capture_suspect_loss(struct capture *capture);

bool capture_is_dirty(const struct capture *capture);

/* Writes what is pending, and tells the streams. Records that cannot be written count as lost. */
int capture_commit(struct capture *capture);

/* `time` is on the capture's timeline. Only the first end counts. */
void capture_end(struct capture *capture, enum end_reason reason, uint64_t time);

/* Records the end and frees the capture, or fails and is to be tried again. */
int capture_finish(struct capture *capture);

#define capture_warn(capture, ...)                                                                 \
        server_warn_about((capture)->server,                                                       \
                          (&(struct log_subject){ (capture)->process.pid, (capture)->identity.uid, \
                                                  (capture)->identity.id }),                       \
                          __VA_ARGS__)
