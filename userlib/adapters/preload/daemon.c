/* SPDX-License-Identifier: MIT */
#include "daemon.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "handshake.h"
#include "seccomp.h"

/* Longer than the library waits, as there is no later call in which to map the marker. */
#define WELCOME_WAIT NS_PER_S

static bool asked, found;

static int dial(void)
{
        struct sockaddr_un address;

        asked = true;
        if (hello_find_address(NULL, &address) < 0 || !seccomp_lets_connect())
                return -1;

        int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
        if (fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0) {
                close(fd);
                return -1;
        }
        found |= fd >= 0;
        return fd;
}

bool daemon_is_there(void)
{
        UNNOTICED;
        int fd = asked ? -1 : dial();

        if (fd >= 0)
                close(fd);
        return found;
}

static int await_answer(int fd, char ret_capture[WIRE_CAPTURE_ID_SIZE])
{
        struct patience patience = { .duration = WELCOME_WAIT };

        for (uint64_t left; (left = patience_left(&patience)) > 0;) {
                struct reply reply;

                poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1,
                     (int)(left / NS_PER_MS) + 1);
                if (reply_receive(&reply, fd) == 0)
                        return -ECONNRESET;

                /* Without a marker, `jitdumpctl inject` still finds the capture. */
                if (reply.type == WIRE_WELCOME)
                        reply_map_markers(&reply);
                reply_deinit(&reply);

                if (reply.type == WIRE_GOODBYE)
                        return reply.goodbye.error == EDQUOT ? -EDQUOT : -ECONNREFUSED;
                if (reply.type == WIRE_WELCOME) {
                        memcpy(ret_capture, reply.welcome.capture, WIRE_CAPTURE_ID_SIZE - 1);
                        break;
                }
        }
        return 0;
}

int daemon_hand_over(const struct wire_hello *hello, int dump_fd,
                     char ret_capture[WIRE_CAPTURE_ID_SIZE])
{
        int fd = dial();

        if (fd < 0)
                return found ? -ECONNREFUSED : -ENOTCONN;

        /* A daemon that refuses at once makes the sending fail. Its reason can still be read. */
        memset(ret_capture, 0, WIRE_CAPTURE_ID_SIZE);
        int sent = hello_send(hello, fd, dump_fd);
        int r = await_answer(fd, ret_capture);
        close(fd);
        return r ?: sent;
}
