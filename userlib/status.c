/* SPDX-License-Identifier: MIT */
/* Says why nothing is being captured, since the library itself never prints. */
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#include "daemon-link.h"

/* %m is `error`. A caller that has no room for the words may be in a signal handler. */
__attribute__((format(printf, 4, 5))) static void set_state(struct jitdump_status *status,
                                                            enum jitdump_state state, int error,
                                                            const char *format, ...)
{
        va_list arguments;

        status->state = state;
        status->error = error;
        if (status->size <= offsetof(struct jitdump_status, message))
                return;
        errno = -error;
        va_start(arguments, format);
        vsnprintf(status->message, sizeof(status->message), format, arguments);
        va_end(arguments);
}

static const char *connect_remedy(int error)
{
        switch (error) {
        case -EACCES:
                return "let this user reach the socket";
        case -EPERM:
                return "let its seccomp filter or other sandbox allow fork and Unix sockets, "
                       "and install a filter of its own only after jitdump_open";
        case -ENAMETOOLONG:
                return "set JITDUMP_SOCKET to a path of at most 107 bytes";
        case -ENOSYS:
                return "the library needs Linux 4.14 or later";
        case -EPROTOTYPE:
        case -ENOTDIR:
                return "set JITDUMP_SOCKET to the socket of jitdumpd";
        case -EMFILE:
        case -EFBIG:
                return "raise this process's resource limits";
        default:
                return "start jitdumpd, set JITDUMP_SOCKET, or use `jitdumpctl run`";
        }
}

static void describe_connected(const struct session *session, const struct ring *ring,
                               struct jitdump_status *status)
{
        if (!session->welcomed || ring_is_stalled(ring))
                set_state(status, JITDUMP_STATE_WAITING, -ENOBUFS,
                          "jitdumpd does not answer; see `jitdumpctl status`");
        else if (ring->shared->refusal != 0)
                set_state(status, JITDUMP_STATE_REFUSED, -EDQUOT,
                          "a limit on disk use is reached; see `jitdumpctl status`");
        else if (session->marker_error < 0)
                set_state(status, JITDUMP_STATE_NO_MARKER, session->marker_error,
                          "code is stored, but perf will not find it: mapping the dump failed "
                          "(%m); jitdumpd's state directory must not be mounted noexec");
        else
                set_state(status, JITDUMP_STATE_CAPTURING, 0, "capturing as %s", session->capture);
}

static void describe(struct jitdump *handle, struct jitdump_status *status)
{
        struct session *session = handle->session;
        const struct ring *ring = session->ring;
        int error = session->connect_error;

        memcpy(status->capture, session->capture, sizeof(status->capture));
        for (unsigned i = 0; i < session->n_rings; i++) {
                const struct wire_ring *shared = session->rings[i].shared;

                status->lost +=
                        shared->dropped_stalled + shared->dropped_refused + shared->discarded;
        }

        if (session->ring_error < 0)
                set_state(status, JITDUMP_STATE_NO_DAEMON, session->ring_error,
                          "cannot create the memory shared with jitdumpd (%m); allow memfd_create, "
                          "or raise this process's resource limits");
        else if (error < 0 || !ring)
                set_state(status,
                          session->accepting ? JITDUMP_STATE_WAITING : JITDUMP_STATE_NO_DAEMON,
                          error, "cannot reach jitdumpd at %s (%m); %s", handle->address.sun_path,
                          connect_remedy(error));
        else if (session->refusal < 0)
                set_state(status, JITDUMP_STATE_REFUSED, session->refusal, "jitdumpd refused: %s",
                          session->reason);
        else
                describe_connected(session, ring, status);
}

static void inquire(struct jitdump *handle, struct jitdump_status *status)
{
        struct patience patience = { .duration = handle->wait };

        link_request(handle, LINK_LOOK, &patience);
        if (!link_lock(handle, &patience)) {
                set_state(status, JITDUMP_STATE_WAITING, -EBUSY,
                          "another thread is talking to jitdumpd; ask again");
                return;
        }
        describe(handle, status);
        link_unlock(handle, &patience);
}

PUBLIC int jitdump_get_status(struct jitdump *handle, struct jitdump_status *status)
{
        UNNOTICED;

        if (!status || status->size < sizeof(status->size))
                return -EINVAL;

        /* The size that goes back tells a newer caller how much is filled in. */
        struct jitdump_status whole = {
                .size = status->size < sizeof(whole) ? status->size : sizeof(whole),
        };
        if (handle)
                inquire(handle, &whole);
        else
                set_state(&whole, JITDUMP_STATE_NO_DAEMON, -ENOTCONN,
                          "there is no handle; call jitdump_open()");
        memcpy(status, &whole, whole.size);
        return 0;
}
