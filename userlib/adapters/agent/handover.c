/* SPDX-License-Identifier: MIT */
#include "handover.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "handover-wire.h"
#include "handshake.h"

#define OFFER_TIMEOUT_S 5
#define FLUSH_TIMEOUT_MS 5000
/* Longer than the library stays away from a daemon that has refused it. */
#define DAEMON_TIMEOUT (2 * NS_PER_S)
#define DAEMON_NAP_US 10000

static pthread_mutex_t socket_lock = PTHREAD_MUTEX_INITIALIZER;
static struct descriptor daemon_socket;
static char daemon_path[32];
static struct handover_offer latest_offer;

static int find_address(const char *argument, struct sockaddr_un *ret_address)
{
        while (argument && strncmp(argument, HANDOVER_OPTION, strlen(HANDOVER_OPTION)) != 0) {
                argument = strchr(argument, ',');
                argument = argument ? argument + 1 : NULL;
        }
        if (!argument)
                return 0;

        char path[sizeof(ret_address->sun_path) + 1];
        argument += strlen(HANDOVER_OPTION);
        snprintf(path, sizeof(path), "%.*s", (int)strcspn(argument, ","), argument);
        return hello_find_address(path, ret_address) ?: 1;
}

/* Takes `fd` over. The number never changes, as a handle keeps the path that it was opened with. */
static int keep_daemon_socket(int fd)
{
        if (!daemon_path[0]) {
                int r = descriptor_adopt(&daemon_socket, fd);

                if (r == 0)
                        snprintf(daemon_path, sizeof(daemon_path), "/proc/self/fd/%d",
                                 daemon_socket.fd);
                return r;
        }

        /* If the program has closed ours, the number may be one of its own files by now. */
        int number = descriptor_get(&daemon_socket);
        int r = number < 0 ? -EBADF : dup3(fd, number, O_CLOEXEC) < 0 ? -errno : 0;

        close(fd);
        return r < 0 ? r : descriptor_adopt(&daemon_socket, number);
}

static int take_offer(int fd, const struct sockaddr_un *address)
{
        struct timeval timeout = { .tv_sec = OFFER_TIMEOUT_S };
        struct pollfd event = { .fd = fd, .events = POLLIN };
        struct reply offer;

        if (setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) < 0 ||
            TEMP_FAILURE_RETRY(connect(fd, (const struct sockaddr *)address, sizeof(*address))) <
                    0 ||
            TEMP_FAILURE_RETRY(poll(&event, 1, OFFER_TIMEOUT_S * 1000)) < 0)
                return -errno;

        if (reply_receive(&offer, fd) > 0 && offer.n_fds == 1) {
                pthread_mutex_lock(&socket_lock);
                int r = keep_daemon_socket(offer.fds[0]);
                memcpy(&latest_offer, &offer, sizeof(latest_offer) - 1);
                pthread_mutex_unlock(&socket_lock);
                return r;
        }
        reply_deinit(&offer);
        return -EPROTO;
}

int handover_begin(struct handover *handover, const char *argument)
{
        struct sockaddr_un address;

        handover->fd = -1;
        int r = find_address(argument, &address);
        if (r <= 0)
                return r;

        int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
        if (fd < 0)
                return -errno;

        r = take_offer(fd, &address);
        if (r < 0) {
                close(fd);
                return r;
        }
        handover->fd = fd;
        return 1;
}

const char *handover_socket_path(void)
{
        return daemon_path[0] ? daemon_path : NULL;
}

/* Another user may have taken the path of a private daemon that has ended. */
static int open_successor(void)
{
        struct stat old, new;

        if (fstat(descriptor_get(&daemon_socket), &old) < 0 || old.st_nlink > 0)
                return -1;

        int fd = open(latest_offer.path, O_PATH | O_CLOEXEC | O_NOFOLLOW);
        if (fd < 0 || (fstat(fd, &new) == 0 && S_ISSOCK(new.st_mode) && new.st_uid == old.st_uid))
                return fd;
        close(fd);
        return -1;
}

void handover_follow_daemon(void)
{
        pthread_mutex_lock(&socket_lock);
        int fd = daemon_socket.open ? open_successor() : -1;
        if (fd >= 0)
                keep_daemon_socket(fd);
        pthread_mutex_unlock(&socket_lock);
}

int handover_await_daemon(struct handover *handover, struct jitdump *handle)
{
        struct jitdump_status status = { .size = sizeof(status) };
        struct patience patience = { .duration = DAEMON_TIMEOUT };
        int due = 0;

        if (handover->fd < 0 || !handle)
                return 0;

        /* The status may be that of a daemon which has gone, until a poll has looked again. */
        do {
                usleep(DAEMON_NAP_US);
                due |= jitdump_poll(handle) == 1;
                jitdump_get_status(handle, &status);
        } while (status.state != JITDUMP_STATE_CAPTURING && patience_left(&patience) > 0);
        return due | (jitdump_poll(handle) == 1);
}

void handover_finish(struct handover *handover, struct jitdump *handle)
{
        struct jitdump_status status = { .size = sizeof(status) };
        struct handover_answer answer = { .message = "the runtime gives the agent no code events" };

        if (handover->fd < 0)
                return;

        answer.error = jitdump_flush(handle, FLUSH_TIMEOUT_MS);
        if (handle && jitdump_get_status(handle, &status) == 0) {
                answer.capturing = status.state == JITDUMP_STATE_CAPTURING ||
                                   status.state == JITDUMP_STATE_NO_MARKER;
                answer.lost = status.lost;
                memcpy(answer.capture, status.capture, sizeof(answer.capture));
                memcpy(answer.message, status.message, sizeof(answer.message));
        }
        send(handover->fd, &answer, sizeof(answer), MSG_NOSIGNAL);
        close(handover->fd);
        handover->fd = -1;
}
