/* SPDX-License-Identifier: MIT */
/*
 * Which capture and stream a hello belongs to. The socket's credentials say who is speaking. What
 * the message adds can only keep it out of a capture of that same process, or prove its descent.
 */
#pragma once

#include <sys/socket.h>

#include "server/capture/stream.h"
#include "wire.h"

struct admission {
        struct stream *stream;
        bool continues; /* the capture has the stream's past, or its parent's */
};

/*
 * -EAGAIN: the client is to connect again. -EDQUOT: its user has too many captures. -EKEYREJECTED:
 * it needs an image token. -EEXIST: its stream is an observer's.
 */
int admit(struct captures *captures, const struct ucred *peer, const struct wire_hello *hello,
          struct admission *ret_admission);

/* Unless the capture has one. `time` is that of the hello, as CLOCK_MONOTONIC. */
int admit_give_dump(struct capture *capture, const struct wire_hello *hello, uint64_t time);
