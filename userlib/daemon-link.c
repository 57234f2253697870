/* SPDX-License-Identifier: MIT */
#include "daemon-link.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "drops.h"
#include "handshake.h"
#include "seccomp.h"

#define RETRY_AFTER_REFUSAL NS_PER_S

static void disconnect(struct jitdump *handle, int error)
{
        descriptor_close(&handle->link.socket);
        handle->session->connect_error = error;
        atomic_store(&handle->session->welcomed, false);
}

/* In a forked child, the link is still the parent's. */
static void begin_session(struct jitdump *handle)
{
        descriptor_close(&handle->link.socket);
        descriptor_close(&handle->link.ring_file);
        handle->link.has_past = load_relaxed(&handle->latest[WIRE_CLOCK_MONOTONIC]) != 0 ||
                                load_relaxed(&handle->latest[WIRE_CLOCK_COUNTER]) != 0;
        handle->session->begun = true;
}

static int add_ring(struct jitdump *handle)
{
        struct session *session = handle->session;

        if (session->n_rings == RINGS_MAX)
                return -EMFILE;

        int r = ring_init(&session->rings[session->n_rings], handle->ring_size);
        if (r < 0)
                return r;
        session->ring = &session->rings[session->n_rings++];
        handle->link.ring_file = session->ring->file;
        if (atomic_exchange(&handle->had_ring, true) && session->n_rings == 1)
                drops_copy(session->ring->shared, &session->early);
        return 0;
}

static int send_hello(struct jitdump *handle, const struct ring *ring)
{
        uint8_t clock = load_relaxed(&handle->stamp_clock);
        struct wire_hello hello = hello_make(WIRE_HELLO_RING, ring->stream, clock);

        hello.ring_size = ring->size;
        hello.dump_clock = handle->dump_clock;
        memcpy(hello.runtime, handle->runtime, sizeof(hello.runtime));
        if (!handle->session->capture[0] && handle->link.has_past) {
                memcpy(hello.parent, handle->link.capture, sizeof(hello.parent));
                hello.fork_clock = clock;
                hello.fork_time = load_relaxed(&handle->latest[clock]);
        }
        return hello_send(&hello, handle->link.socket.fd, descriptor_get(&ring->file));
}

static int open_socket(struct jitdump *handle)
{
        struct descriptor *socket_file = &handle->link.socket;

        if (handle->address_error < 0)
                return handle->address_error;
        /* Far cheaper than the socket that a failed connect() would waste. */
        if (!handle->session->n_rings && handle->session->connect_error == -ENOENT &&
            access(handle->address.sun_path, F_OK) < 0 && errno == ENOENT)
                return -ENOENT;

        int r = seccomp_check_connect(handle->address.sun_path);
        if (r < 0)
                return r;

        r = descriptor_adopt(socket_file,
                             socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
        if (r < 0)
                return r;
        if (connect(socket_file->fd, (struct sockaddr *)&handle->address, sizeof(handle->address)))
                return -errno;
        return 0;
}

static bool dial(struct jitdump *handle)
{
        struct session *session = handle->session;

        int r = open_socket(handle);
        if (r == 0 && (session->n_rings == 0 || session->refusal == -ESTALE)) {
                r = session->ring_error = add_ring(handle);
                session->refusal = 0;
        }
        if (r < 0) {
                disconnect(handle, r);
                return false;
        }

        /* A daemon that refuses at once makes this fail. Its reason is then there to be read. */
        session->connect_error = 0;
        if (send_hello(handle, session->ring) == 0 && session->refusal == 0)
                atomic_store(&session->accepting, session->ring);
        return true;
}

static void on_welcome(struct jitdump *handle, struct reply *reply)
{
        const struct wire_welcome *welcome = &reply->welcome;
        struct session *session = handle->session;
        struct ring *ring = session->ring;

        session->marker_error = reply_map_markers(reply);
        if (session->marker_error == 0)
                atomic_fetch_or(&ring->shared->flags, WIRE_RING_MARKED);

        if ((welcome->flags & WIRE_WELCOME_RING) && reply->n_fds > welcome->n_markers &&
            descriptor_adopt(&ring->file, reply->fds[--reply->n_fds]) == 0)
                handle->link.ring_file = ring->file;

        if (welcome->stamp_clock == WIRE_CLOCK_MONOTONIC &&
            atomic_exchange(&handle->stamp_clock, WIRE_CLOCK_MONOTONIC) != WIRE_CLOCK_MONOTONIC) {
                store_relaxed(&handle->latest[WIRE_CLOCK_MONOTONIC], clock_ns(CLOCK_MONOTONIC));
                atomic_store(&ring->shared->wake_time, 0);
        }
        if (handle->link.has_past && !(welcome->flags & WIRE_WELCOME_CONTINUES))
                atomic_store(&handle->must_resend, true);

        store_relaxed(&handle->takes_timers, (welcome->offers & WIRE_OFFER_TIMERS) != 0);
        store_relaxed(&session->stops_reported, 0);
        store_relaxed(&session->next_report, 0);
        store_relaxed(&session->report_doublings, 0);
        memcpy(session->capture, welcome->capture, sizeof(session->capture) - 1);
        memcpy(handle->link.capture, session->capture, sizeof(session->capture));
        handle->link.has_past = true;
        session->refusal = 0;
        atomic_store(&session->accepting, ring);
        atomic_store(&session->welcomed, true);
}

static void on_goodbye(struct jitdump *handle, const struct wire_goodbye *goodbye)
{
        struct session *session = handle->session;

        /* The capture has a successor, which a new connection joins. */
        if (goodbye->error == EAGAIN) {
                disconnect(handle, -ECONNRESET);
                return;
        }

        atomic_store(&session->accepting, NULL);
        session->refusal =
                goodbye->error > 0 && goodbye->error < 4096 ? -(int)goodbye->error : -EPROTO;
        memcpy(session->reason, goodbye->reason, sizeof(session->reason) - 1);
        if (session->refusal != -ESTALE)
                store_relaxed(&session->next_look,
                              clock_ns(CLOCK_MONOTONIC_COARSE) + RETRY_AFTER_REFUSAL);
        disconnect(handle, 0);
}

static void read_replies(struct jitdump *handle)
{
        while (handle->link.socket.open) {
                struct reply reply;
                ssize_t n = reply_receive(&reply, handle->link.socket.fd);

                if (n == -EAGAIN)
                        return;
                /* A reset is reported ahead of the messages that came before it. */
                if (n == -ECONNRESET)
                        continue;

                if (n <= 0)
                        disconnect(handle, n < 0 ? (int)n : -ECONNRESET);
                else if (reply.type == WIRE_WELCOME)
                        on_welcome(handle, &reply);
                else if (reply.type == WIRE_GOODBYE)
                        on_goodbye(handle, &reply.goodbye);
                reply_deinit(&reply);
        }
}

/* The marker should be mapped before the caller goes on to make code. */
static void await_welcome(struct jitdump *handle, struct patience *patience)
{
        struct pollfd readable = { .fd = handle->link.socket.fd, .events = POLLIN };

        do {
                uint64_t left = patience_left(patience);
                struct timespec timeout = { (time_t)(left / NS_PER_S), (long)(left % NS_PER_S) };

                if (left > 0)
                        ppoll(&readable, 1, &timeout, NULL);
                if (descriptor_get(&handle->link.socket) < 0)
                        disconnect(handle, -EBADF);
                read_replies(handle);
        } while (handle->link.socket.open && !handle->session->welcomed &&
                 patience_left(patience) > 0);
}

static void serve(struct jitdump *handle, unsigned requests, struct patience *patience)
{
        struct session *session = handle->session;
        uint64_t now = clock_ns(CLOCK_MONOTONIC_COARSE);

        if (!session->begun)
                begin_session(handle);
        if (now >= load_relaxed(&session->next_look))
                store_relaxed(&session->next_look, now + 1);

        /* Without the ring's descriptor, reconnect to get it back while the daemon has one. */
        if (handle->link.socket.open &&
            (descriptor_get(&handle->link.socket) < 0 ||
             (session->welcomed && descriptor_get(&session->ring->file) < 0)))
                disconnect(handle, -EBADF);

        if (handle->link.socket.open && (requests & LINK_WAKE))
                send(handle->link.socket.fd, &(uint32_t){ WIRE_WAKE }, sizeof(uint32_t),
                     MSG_NOSIGNAL);
        read_replies(handle);

        bool backing_off = load_relaxed(&session->next_look) > now + 1;
        if (!handle->link.socket.open && !backing_off && dial(handle)) {
                await_welcome(handle, patience);
                if (session->refusal == -ESTALE && dial(handle))
                        await_welcome(handle, patience);
        }
        if (session->n_rings > 0)
                ring_trim_spill(session->ring);
}

static bool try_lock(struct session *session)
{
        return atomic_exchange(&session->lock, 1) == 0;
}

/* Whoever holds the lock serves the requests that were left meanwhile. */
void link_unlock(struct jitdump *handle, struct patience *patience)
{
        UNNOTICED;
        struct session *session = handle->session;

        do {
                unsigned requests = atomic_exchange(&session->requests, 0);

                if (requests != 0)
                        serve(handle, requests, patience);
                atomic_store(&session->lock, 0);
        } while (atomic_load(&session->requests) != 0 && try_lock(session));
}

void link_request(struct jitdump *handle, unsigned requests, struct patience *patience)
{
        atomic_fetch_or(&handle->session->requests, requests);
        if (try_lock(handle->session))
                link_unlock(handle, patience);
}

/* Contention is rare and brief, so waiters poll, and spare each unlock a system call. */
static bool nap_on_lock(struct session *session, struct patience *patience)
{
        UNNOTICED;
        const uint64_t nap = NS_PER_MS / 10;
        uint64_t left = patience_left(patience);

        if (left > 0)
                futex_nap(&session->lock, left < nap ? left : nap);
        return left > 0;
}

bool link_lock(struct jitdump *handle, struct patience *patience)
{
        while (!try_lock(handle->session))
                if (!nap_on_lock(handle->session, patience))
                        return false;
        return true;
}

void link_await(struct jitdump *handle, struct patience *patience)
{
        struct session *session = handle->session;

        while (atomic_load(&session->lock) && !atomic_load(&session->accepting) &&
               nap_on_lock(session, patience))
                continue;
}
