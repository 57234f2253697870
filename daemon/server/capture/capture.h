/* SPDX-License-Identifier: MIT */
/*
 * A capture that is being written. Ending only marks it: a later turn drains and frees it, so a
 * pointer to it stays good until control is back in the loop.
 */
#pragma once

#include "server/capture/backlog.h"
#include "server/capture/code.h"
#include "server/capture/process.h"
#include "server/capture/regions.h"
#include "server/capture/source.h"
#include "server/tracker/tracker.h"

#define CAPTURES_PID_BUCKETS 1024

struct captures {
        struct loop *loop;
        struct journals journals;
        struct tracker *tracker; /* NULL if it is off or was refused */
        const char *socket;      /* that their clients connect to */

        void (*take_turn)(struct capture *capture, void *userdata);
        void *userdata;

        struct rangemap pools; /* see pool.h */
        uint64_t n_made;
        TAILQ_HEAD(, capture) all;
        LIST_HEAD(, capture) by_pid[CAPTURES_PID_BUCKETS];
};

/* How its records are put in order; see intake/turn.h. Times are CLOCK_MONOTONIC. */
struct schedule {
        sd_event_source *timer;
        struct backlog backlog;
        uint64_t round;     /* when the one under way began, or 0 */
        uint64_t horizon;   /* the same, on the timeline */
        uint64_t caught_up; /* all that was reported by then is stored or counted */
};

struct lineage {
        struct sidecar_parent parent;    /* its id is "" if there is none */
        bool forked;                     /* it began with a fork that BPF saw */
        bool large;                      /* too much to copy for a young process */
        bool inherited;                  /* the copy is over */
        struct inheritance *inheritance; /* while the parent's code is being copied */
};

#define SHARING_UNMAPS 16

/* See pool.h and sharing.h. Times are on the timeline. */
struct sharing {
        struct rangemap views;    /* that are open, as its values */
        LIST_HEAD(, view) closed; /* those that may yet get facts from before their end */
        size_t n_active;          /* of both, how many are in pools that are active */
        bool unrecorded;          /* the sidecar lacks a change to those */
        bool awaited;             /* all its own is stored, and it ends when its pools allow */

        /* What got no view. Values are objects, and times are where offset 0 would lie. */
        struct rangemap refused;

        struct range unmaps[SHARING_UNMAPS]; /* the latest, in a ring */
        size_t n_unmaps;
        uint64_t earlier_unmaps; /* all others were over by then */

        bool listed;       /* this daemon has had a listing of the process's memory */
        uint64_t verified; /* when the views were last known to be right */
        uint64_t wanted;   /* if that is earlier, another listing is due */
        struct survey *survey;
};

/* See upkeep.h. Times are CLOCK_MONOTONIC, and sizes those of both files. */
struct upkeep {
        struct task *task;
        int error; /* of the latest */
        uint64_t retry;

        /* Of the latest checkpoint. */
        uint64_t checkpointed;
        uint64_t condensed_bytes, condensed_functions, condensed_bytecode;
        uint64_t size_at_checkpoint;
        uint64_t overhead; /* what it keeps besides the live functions */
        bool cut_made;     /* it is for a roll that found none to cut at */

        /* Of a roll, through both halves. */
        uint64_t roll_began; /* 0 without one */
        uint64_t roll_drops; /* what it will free, and has not yet */
        bool durable;
};

struct capture {
        struct captures *captures;
        TAILQ_ENTRY(capture) link;
        LIST_ENTRY(capture) pid_link;
        struct charge charge;
        uint64_t serial; /* counts the daemon's captures from 1 */

        struct identity identity;
        struct process process;
        uint64_t era; /* the timekeeper's, when it began; 0 for one that is over */
        struct {
                uint64_t token;     /* of its clients; 0 until one gives it */
                bool begin_guessed; /* its hello had no time */
                bool marker_mapped; /* by a client that no longer says so itself */
        } image;
        struct {
                sd_event_source *watch;
                enum end_reason reason;
                uint64_t time;
                uint64_t noticed; /* CLOCK_MONOTONIC */
                bool recorded;    /* only observers can add to it now */
        } end;

        struct journal journal;
        struct code code;
        struct regions regions;
        struct lineage lineage;
        struct sharing sharing;
        struct schedule schedule;
        struct upkeep upkeep;
        TAILQ_HEAD(, stream) streams;
};

/* Both take the process over. `begin` is on `timeline`. -EDQUOT: the user is at a limit. */
int capture_create(struct captures *captures, struct process *process, bool private,
                   enum clock_kind timeline, uint64_t begin, struct capture **ret_capture);
int capture_resume(struct captures *captures, struct process *process,
                   const struct history *history, struct capture **ret_capture);

/* Leaves the files as they are, for a later daemon. It must have no streams, inheritance, views
 * or task left. */
void capture_free(struct capture *capture);

/* The captures of one pid, newest first. At most one has not ended. */
struct capture *capture_first_of(struct captures *captures, pid_t pid);
struct capture *capture_next_of(struct capture *capture);
struct capture *capture_find_live(struct captures *captures, pid_t pid);
struct capture *capture_find_by_id(struct captures *captures, const char *id);

static inline struct timekeeper *capture_timekeeper(const struct capture *capture)
{
        return capture->captures->journals.timekeeper;
}

static inline uint64_t capture_time(struct capture *capture, uint64_t time, enum clock_kind from)
{
        return timekeeper_convert(capture_timekeeper(capture), time, from,
                                  capture->identity.timeline);
}

static inline uint64_t capture_now(struct capture *capture)
{
        return timekeeper_now(capture_timekeeper(capture), capture->identity.timeline);
}

/* Whether stamps from now have no place on its timeline. */
static inline bool capture_has_lost_clock(const struct capture *capture)
{
        return capture->era != capture_timekeeper(capture)->era;
}

static inline bool capture_has_ended(const struct capture *capture)
{
        return capture->end.reason != END_NONE;
}

/* Whether the round under way is its last, which gets what was there at its end. */
static inline bool capture_is_ending(const struct capture *capture)
{
        return capture_has_ended(capture) && capture->schedule.round >= capture->end.noticed;
}

static inline bool capture_has_dump(const struct capture *capture)
{
        return capture->journal.dump_clock != CLOCK_KIND_NONE;
}

static inline bool capture_has_parent(const struct capture *capture)
{
        return capture->lineage.parent.id[0] != '\0';
}

/* Of one of its functions. NULL if its user is at the limit. */
static inline struct parcel *capture_pack(const struct capture *capture,
                                          const struct function *function)
{
        return parcel_new(capture->captures->loop, audience_of(&capture->identity),
                          capture->journal.dump_clock, function);
}

void capture_set_image(struct capture *capture, uint64_t token);

/* Has the tracker watch the process. */
void capture_hold(struct capture *capture);

/* Gives the capture a turn within so many nanoseconds. */
void capture_schedule(struct capture *capture, uint64_t delay);

/* What the dump gets from now on is dated no earlier. */
void capture_advance(struct capture *capture, uint64_t time, enum clock_kind clock);

/* Whether any record or deferred fact waits. */
bool capture_has_unread(const struct capture *capture);

/* Whether a turn has anything to do. */
bool capture_has_work(const struct capture *capture);

/* Whether all up to that CLOCK_MONOTONIC time is stored or counted. If not, it will be. */
bool capture_catch_up(struct capture *capture, uint64_t time);

/* Writes what is pending, and tells the streams. Records that cannot be written count as lost. */
int capture_commit(struct capture *capture);

/* Whether a client that has not called since an earlier daemon died still has its ring to itself.
 */
bool capture_lacks_source(const struct capture *capture);

/* Commits the time alone, if all is stored. Should the daemon die, only what follows is in doubt.
 */
void capture_confirm(struct capture *capture);

/* `time` is on the capture's timeline. Only the first end counts. */
void capture_end(struct capture *capture, enum end_reason reason, uint64_t time);

/* Ends it if it has lost its clock. Its clients then connect again, and get a new one. */
void capture_check_clock(struct capture *capture);

/* Whether an observer is connected, and may send more. */
bool capture_is_observed(const struct capture *capture);

/* Only the first success counts. On failure it is to be tried again. */
int capture_record_end(struct capture *capture);

/* Once the end is recorded. Afterwards the capture is to be freed. */
void capture_finish(struct capture *capture);

#define capture_warn(capture, ...)                                                                 \
        loop_warn_about((capture)->captures->loop,                                                 \
                        (&(struct log_subject){ (capture)->process.pid, (capture)->identity.uid,   \
                                                (capture)->identity.id }),                         \
                        __VA_ARGS__)
