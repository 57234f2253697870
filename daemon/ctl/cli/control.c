/* SPDX-License-Identifier: MIT */
#include "ctl/cli/control.h"

#include <string.h>
#include <sys/socket.h>

#include "base/io.h"
#include "base/log.h"
#include "base/paths.h"

#define REPLY_SIZE_MAX (64 * KIB)
#define TIMEOUT_S 5 /* the daemon takes two at most */
#define SYNCS_MAX 5

/* Returns the size of the reply. */
static int exchange(const char *path, const char *request, int seconds, char *reply, int *ret_fd)
{
        const struct timeval timeout = { .tv_sec = seconds };
        struct sockaddr_un address;
        ssize_t size;

        int r = io_socket_address(path, &address);
        if (r < 0)
                return r;

        CLEANUP(closep) int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
        if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) < 0 ||
            setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) < 0 ||
            connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
            send(fd, request, strlen(request), MSG_NOSIGNAL) < 0)
                return negative_errno();

        /* With a timeout set, even being stopped and continued interrupts the call. */
        size = TEMP_FAILURE_RETRY(recv(fd, reply, REPLY_SIZE_MAX, 0));
        if (size <= 0)
                return size < 0 ? negative_errno() : -ECONNRESET;
        *ret_fd = steal_fd(&fd);
        return (int)size;
}

int control_request(const char *request, json_object **ret_reply)
{
        return control_request_within(request, TIMEOUT_S, ret_reply);
}

int control_request_within(const char *request, int seconds, json_object **ret_reply)
{
        char text[REPLY_SIZE_MAX + 1];
        const char *path = paths_control();
        CLEANUP(closep) int fd = -1;

        int r = exchange(path, request, seconds, text, &fd);
        if (r == -ENOENT || r == -ECONNREFUSED)
                return -ESRCH;
        if (r == -EAGAIN)
                return log_errno(r,
                                 "the daemon at %s did not answer in %d seconds; "
                                 "if it is stopped or hung, restart it",
                                 path, seconds);
        if (r < 0)
                return log_errno(r, "cannot reach the daemon at %s: %m; check JITDUMP_CONTROL",
                                 path);

        text[r] = '\0';
        CLEANUP(json_object_putp) json_object *reply = json_tokener_parse(text);
        if (!json_object_is_type(reply, json_type_object))
                return log_errno(-EBADMSG,
                                 "%s is not jitdumpd's control socket; check JITDUMP_CONTROL",
                                 path);
        if (json_text(reply, "error"))
                return log_errno(-EREMOTEIO, "the daemon refused '%.*s': %s",
                                 (int)strcspn(request, " "), request, json_text(reply, "error"));

        if (ret_reply)
                *ret_reply = STEAL(reply);
        return 0;
}

int control_hold(void)
{
        char reply[REPLY_SIZE_MAX];
        int fd = -1;

        (void)exchange(paths_control(), "hold", TIMEOUT_S, reply, &fd);
        return fd;
}

bool control_is_behind(const json_object *status)
{
        return status && !json_flag(status, "caught_up");
}

void control_warn_if_behind(const json_object *status)
{
        static bool warned;

        if (warned || !control_is_behind(status))
                return;
        log_warning("the daemon has yet to store all that it was sent, so the latest code may be "
                    "missing");
        warned = true;
}

int control_await_stored(void)
{
        for (int n_syncs = 1;; n_syncs++) {
                CLEANUP(json_object_putp) json_object *status = NULL;

                int r = control_request("status", &status);
                if (!control_is_behind(status) || n_syncs == SYNCS_MAX) {
                        control_warn_if_behind(status);
                        return r;
                }
        }
}

enum clock_kind control_clock(const json_object *status)
{
        const char *name = json_text(status, "clock");

        return name && strcmp(name, "tsc") == 0 ? CLOCK_KIND_COUNTER : CLOCK_KIND_MONOTONIC;
}

struct losses control_losses(const json_object *counts)
{
        struct losses losses = { 0 };

        for (enum loss_reason reason = 0; reason < LOSS_REASON_COUNT; reason++)
                losses.counts[reason] = json_count(counts, loss_reason_name(reason));
        return losses;
}
