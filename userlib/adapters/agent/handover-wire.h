/* SPDX-License-Identifier: MIT */
/*
 * What `jitdumpctl attach` and an agent say on their SOCK_SEQPACKET socket: an offer, then an
 * answer. An agent outlives the tool that loaded it, so both messages may only grow at the end.
 */
#pragma once

#include <stdint.h>

/* The agent's option that names the socket. */
#define HANDOVER_OPTION "handover="

/* Comes with an O_PATH descriptor of the daemon's socket. */
struct handover_offer {
        uint32_t reserved;
        char path[108]; /* of that socket, as the tool sees it; or "" */
};

struct handover_answer {
        uint32_t capturing; /* 1 or 0 */
        int32_t error;      /* of the flush: a negative errno value, or 0 */
        uint64_t lost;
        char capture[32];
        char message[512];
};
