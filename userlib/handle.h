/* SPDX-License-Identifier: MIT */
/* What a struct jitdump holds. */
#pragma once

#include <sys/un.h>

#include "jitdump.h"
#include "ring.h"

#define PUBLIC __attribute__((visibility("default")))

/* A ring is replaced only if the runtime closed its descriptor and the daemon lost its own too. */
#define RINGS_MAX 8

/*
 * The state of one process. It lies in a page that the kernel zeroes in a forked child, which thus
 * starts unconnected and unlocked however it was forked, with no handler run.
 */
struct session {
        struct ring *_Atomic accepting; /* NULL while notifications are turned down */
        struct ring *_Atomic ring;      /* the latest, or NULL */
        _Atomic bool welcomed;          /* the connection is up, as far as we know */
        _Atomic uint64_t next_look;     /* on the coarse clock */
        _Atomic uint64_t pause;         /* notifications that are turned down wait so much longer */
        _Atomic int refusal;            /* the daemon's, as a negative errno value */

        _Atomic uint32_t lock; /* guards the rest, and the handle's `link` */
        _Atomic uint32_t requests;

        bool begun;
        int connect_error;
        int ring_error;
        int marker_error;
        char reason[sizeof(((struct wire_goodbye *)0)->reason)];
        char capture[WIRE_CAPTURE_ID_SIZE];

        /* Other threads may still be writing to the earlier ones. */
        struct ring rings[RINGS_MAX];
        unsigned n_rings;

        /* Of the timers, and not under the lock. */
        _Atomic uint64_t stops_reported;
        _Atomic uint64_t next_report; /* on the coarse clock */
        _Atomic unsigned report_doublings;

        /* What a child dropped before it had a ring, which may have replaced inherited code. */
        struct wire_ring early;
};

/* What a forked child needs to know of its parent's session. */
struct link {
        struct descriptor socket;
        struct descriptor ring_file;
        char capture[WIRE_CAPTURE_ID_SIZE]; /* the latest that had this handle's code */
        bool has_past;                      /* of which the next capture may know nothing */
};

struct jitdump {
        struct session *session;
        _Atomic uint8_t stamp_clock;
        _Atomic bool must_resend;
        _Atomic bool had_ring;     /* in this process, or in one that it was forked from */
        _Atomic bool takes_timers; /* by the latest welcome, which may be the parent's */
        _Atomic uint32_t largest;  /* spares most loads a look at drops_largest_function */
        uint64_t wait;

        /* The latest stamp on each clock. In a child, it dates the code that came with the fork. */
        _Atomic uint64_t latest[WIRE_CLOCK_COUNTER + 1];

        struct link link;

        uint32_t ring_size;
        uint8_t dump_clock;
        int address_error;
        struct sockaddr_un address;
        char runtime[WIRE_RUNTIME_SIZE];
};
