/* SPDX-License-Identifier: MIT */
#include "handshake.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

static const char *environment(const char *name)
{
        const char *value = secure_getenv(name);

        return value && *value ? value : NULL;
}

int hello_find_address(const char *path, struct sockaddr_un *ret_address)
{
        path = path ?: environment("JITDUMP_SOCKET") ?: WIRE_DEFAULT_SOCKET;

        size_t length = strnlen(path, sizeof(ret_address->sun_path) - 1);
        *ret_address = (struct sockaddr_un){ .sun_family = AF_UNIX };
        memcpy(ret_address->sun_path, path, length);
        if (length == 0)
                return -ENOENT;
        return path[length] ? -ENAMETOOLONG : 0;
}

uint8_t hello_choose_dump_clock(void)
{
        const char *value = environment("JITDUMP_USE_ARCH_TIMESTAMP");

        if (!value)
                return 0;
        return strcmp(value, "0") == 0 ? WIRE_CLOCK_MONOTONIC : WIRE_CLOCK_COUNTER;
}

struct wire_hello hello_make(uint32_t flags, uint64_t stream, enum wire_clock clock)
{
        return (struct wire_hello){
                .type = WIRE_HELLO,
                .version = WIRE_VERSION,
                .flags = flags | (prctl(PR_GET_DUMPABLE) == 1 ? 0 : WIRE_HELLO_PRIVATE),
                .stream = stream,
                .image = image_hash(0, 0),
                .time = stamp_now(clock),
                .time_clock = clock,
        };
}

int hello_send(const struct wire_hello *hello, int socket_fd, int attached_fd)
{
        _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = { 0 };
        struct msghdr message = { .msg_iov = &(struct iovec){ (void *)hello, sizeof(*hello) },
                                  .msg_iovlen = 1 };

        if (attached_fd >= 0) {
                message.msg_control = control;
                message.msg_controllen = sizeof(control);
                *(struct cmsghdr *)control = (struct cmsghdr){ .cmsg_len = CMSG_LEN(sizeof(int)),
                                                               .cmsg_level = SOL_SOCKET,
                                                               .cmsg_type = SCM_RIGHTS };
                memcpy(control + CMSG_LEN(0), &attached_fd, sizeof(int));
        }
        return sendmsg(socket_fd, &message, MSG_NOSIGNAL) < 0 ? -errno : 0;
}

ssize_t reply_receive(struct reply *reply, int socket_fd)
{
        _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(reply->fds))];
        struct msghdr message = {
                .msg_iov = &(struct iovec){ reply, sizeof(reply->goodbye) },
                .msg_iovlen = 1,
                .msg_control = control,
                .msg_controllen = CMSG_LEN(sizeof(reply->fds)),
        };

        memset(reply, 0, sizeof(*reply));
        ssize_t n = recvmsg(socket_fd, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
        if (n < 0)
                return -errno;

        const struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
        if (rights && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS) {
                reply->n_fds = (rights->cmsg_len - CMSG_LEN(0)) / sizeof(int);
                memcpy(reply->fds, control + CMSG_LEN(0), reply->n_fds * sizeof(int));
        }
        return n;
}

void reply_deinit(struct reply *reply)
{
        while (reply->n_fds > 0)
                close(reply->fds[--reply->n_fds]);
}

int reply_map_markers(const struct reply *reply)
{
        static _Atomic uint64_t mapped_capture;
        size_t n_markers = reply->welcome.n_markers;
        uint64_t id[2];

        if (n_markers > reply->n_fds)
                return -EMFILE;

        /* A restarted daemon offers them again, and perf would convert the dump once more. */
        memcpy(id, reply->welcome.capture, sizeof(id));
        uint64_t capture = image_hash(id[0], id[1]);
        if (atomic_exchange(&mapped_capture, capture) == capture)
                return 0;

        for (size_t i = 0; i < n_markers; i++) {
                void *marker = mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, reply->fds[i], 0);

                if (marker == MAP_FAILED) {
                        atomic_store(&mapped_capture, 0);
                        return -errno;
                }
                madvise(marker, 1, MADV_DONTFORK);
        }
        return 0;
}
