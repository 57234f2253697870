/* SPDX-License-Identifier: MIT */
#include "server/loop/peer.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/now.h"
#include "server/loop/closer.h"
#include "wire.h"

int peer_init(struct peer *peer, struct loop *loop, int fd, enum resource resource,
              sd_event_io_handler_t on_readable, void *userdata)
{
        socklen_t size = sizeof(peer->credentials);
        struct stat status;

        *peer = (struct peer){
                .loop = loop,
                .fd = fd,
                .received_fd = -1,
                .connected = now_ns(CLOCK_MONOTONIC),
        };
        if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer->credentials, &size) < 0 ||
            fstat(fd, &status) < 0)
                return negative_errno();
        peer->inode = status.st_ino;

        int r = charge_init(&peer->charge, &loop->users, peer->credentials.uid, resource, 1,
                            loop->limits->connections_per_user);
        if (r < 0)
                return r;
        return sd_event_add_io(loop->event, &peer->source, fd, EPOLLIN, on_readable, userdata);
}

void peer_deinit(struct peer *peer)
{
        peer->source = sd_event_source_disable_unref(peer->source);

        /* The connection goes on, with the next daemon. */
        bool handed_over = peer->stored && peer->loop->stopping;
        if (!handed_over)
                shutdown(peer->fd, SHUT_RDWR);
        (peer->stored && !handed_over ? closer_close_last : closer_close)(
                peer->loop->jobs, steal_fd(&peer->fd), steal_fd(&peer->received_fd), &peer->charge);
}

int peer_charge(struct peer *peer, uid_t uid)
{
        struct charge charge;

        if (uid == peer->credentials.uid)
                return 0;

        int r = charge_init(&charge, &peer->loop->users, uid, peer->charge.resource, 1,
                            peer->loop->limits->connections_per_user);
        if (r < 0)
                return r;
        charge_deinit(&peer->charge);
        peer->charge = charge;
        return 0;
}

bool peer_has_hung_up(const struct peer *peer)
{
        return poll(&(struct pollfd){ .fd = peer->fd, .events = POLLRDHUP }, 1, 0) != 0;
}

int peer_peek(struct peer *peer, struct bytes *ret_message)
{
        static uint8_t message[WIRE_MESSAGE_MAX];
        _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
        struct msghdr header = {
                .msg_iov = &(struct iovec){ message, sizeof(message) },
                .msg_iovlen = 1,
                .msg_control = control,
                .msg_controllen = CMSG_LEN(sizeof(int)),
        };

        ssize_t n = recvmsg(peer->fd, &header, MSG_PEEK | MSG_CMSG_CLOEXEC);
        /* A peer that left without reading is reported once, ahead of what it had sent. */
        if (n < 0 && errno == ECONNRESET)
                n = recvmsg(peer->fd, &header, MSG_PEEK | MSG_CMSG_CLOEXEC);
        if (n < 0)
                return negative_errno();

        const struct cmsghdr *rights = CMSG_FIRSTHDR(&header);
        if (rights && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS)
                memcpy(&peer->received_fd, CMSG_DATA(rights), sizeof(int));

        if (header.msg_flags & MSG_CTRUNC)
                return peer->received_fd >= 0 ? -ETOOMANYREFS : -EMFILE;
        if (header.msg_flags & MSG_TRUNC)
                return -EMSGSIZE;
        *ret_message = (struct bytes){ message, (size_t)n };
        /* An empty message reads like the end of the connection. */
        return n == 0 && peer_has_hung_up(peer) ? -EPIPE : 0;
}

void peer_consume(struct peer *peer)
{
        if (recv(peer->fd, NULL, 0, 0) < 0 && errno == ECONNRESET)
                recv(peer->fd, NULL, 0, 0);
}

size_t peer_input_size(const struct peer *peer)
{
        int bytes;

        return ioctl(peer->fd, FIONREAD, &bytes) == 0 ? (size_t)bytes : 0;
}
