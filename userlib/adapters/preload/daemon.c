/* SPDX-License-Identifier: MIT */
#include "daemon.h"

#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "handshake.h"
#include "seccomp.h"

#define REFUSAL_DOUBLINGS_MAX 5

static bool claimed, has_dialled;

/* On the coarse clock. Until there is a dump, nothing is due. */
static _Atomic uint64_t next_look = UINT64_MAX, next_look_in_passing = UINT64_MAX;
static _Atomic pid_t owner; /* tells a child of vfork(), which runs no fork handler */

static _Atomic bool locked;
static struct {
        struct sockaddr_un address;
        struct descriptor socket, dump;
        uint64_t stream;
        const char *runtime;
        bool welcomed; /* on this socket, or on the last if the program has closed that */

        uint64_t refused_until;
        unsigned refusals;

        /* Both are 0 from the first welcome on. Until then, a child has its parent's capture. */
        uint64_t begin, fork_time;
        char capture[WIRE_CAPTURE_ID_SIZE];
} session;

static bool may_use_sockets(void)
{
        return seccomp_check_connect(session.address.sun_path) == 0;
}

bool daemon_may_serve(void)
{
        UNNOTICED;

        /* The program may clear its environment. */
        if (!session.address.sun_family && hello_find_address(NULL, &session.address) < 0)
                session.address.sun_path[0] = '\0';
        return session.address.sun_path[0] && may_use_sockets();
}

void daemon_claim_dump(void)
{
        claimed = true;
}

bool daemon_dump_is_claimed(void)
{
        return claimed;
}

static void hang_up(void)
{
        descriptor_close(&session.socket);
        session.welcomed = false;
}

static struct wire_hello make_hello(void)
{
        struct wire_hello hello = hello_make(WIRE_HELLO_DUMP, session.stream, WIRE_CLOCK_MONOTONIC);

        hello.time = session.begin ?: hello.time;
        hello.dump_clock = hello_choose_dump_clock();
        memcpy(hello.runtime, session.runtime, strnlen(session.runtime, sizeof(hello.runtime) - 1));
        if (session.fork_time != 0) {
                memcpy(hello.parent, session.capture, sizeof(hello.parent));
                hello.fork_clock = WIRE_CLOCK_MONOTONIC;
                hello.fork_time = session.fork_time;
        }
        return hello;
}

static bool dial(void)
{
        int dump_fd = descriptor_get(&session.dump);

        if (dump_fd < 0 || !may_use_sockets())
                return false;

        hang_up();
        if (descriptor_adopt(&session.socket,
                             socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) <
                    0 ||
            connect(session.socket.fd, (struct sockaddr *)&session.address,
                    sizeof(session.address)) < 0) {
                hang_up();
                return false;
        }

        /* A daemon that refuses at once makes this fail. Its reason can still be read. */
        struct wire_hello hello = make_hello();
        hello_send(&hello, session.socket.fd, dump_fd);
        return true;
}

static void wake_daemon(void)
{
        send(session.socket.fd, &(uint32_t){ WIRE_WAKE }, sizeof(uint32_t), MSG_NOSIGNAL);
}

static void read_answer(void)
{
        struct reply reply;
        ssize_t n = reply_receive(&reply, session.socket.fd);

        /* A reset is reported ahead of the messages that came before it. */
        if (n == -ECONNRESET)
                n = reply_receive(&reply, session.socket.fd);

        /* Without a marker, `jitdumpctl inject` still finds the capture. */
        if (reply.type == WIRE_WELCOME)
                reply_map_markers(&reply);
        reply_deinit(&reply);

        if (reply.type == WIRE_WELCOME) {
                memcpy(session.capture, reply.welcome.capture, sizeof(session.capture) - 1);
                session.begin = session.fork_time = session.refusals = 0;
                session.welcomed = true;
                wake_daemon();
        } else if (reply.type == WIRE_GOODBYE && reply.goodbye.error != EAGAIN) {
                session.refused_until =
                        clock_ns(CLOCK_MONOTONIC_COARSE) + (NS_PER_S << session.refusals);
                session.refusals += session.refusals < REFUSAL_DOUBLINGS_MAX;
                hang_up();
        } else if (reply.type == WIRE_GOODBYE || (n <= 0 && n != -EAGAIN)) {
                hang_up();
        }
}

static bool awaits_answer(void)
{
        return session.socket.open && !session.welcomed;
}

static void await_answer(uint64_t duration)
{
        struct patience patience = { .duration = duration };

        for (uint64_t left; awaits_answer() && (left = patience_left(&patience)) > 0;) {
                poll(&(struct pollfd){ .fd = session.socket.fd, .events = POLLIN }, 1,
                     (int)(left / NS_PER_MS) + 1);
                read_answer();
        }
}

/* Unlike the calls for sockets, read() needs no leave of a filter that the program has added. */
static bool has_hung_up(void)
{
        uint32_t type = 0;
        ssize_t n = read(session.socket.fd, &type, sizeof(type));

        return n > 0 ? type == WIRE_GOODBYE : n == 0 || errno != EAGAIN;
}

static void look(enum daemon_occasion occasion)
{
        if (descriptor_get(&session.socket) < 0)
                session.socket.open = false;
        else if (!session.welcomed && may_use_sockets())
                read_answer();
        else if (session.welcomed && has_hung_up())
                hang_up();

        if (occasion >= DAEMON_OLD_CREDENTIALS) {
                if (occasion == DAEMON_NEW_CREDENTIALS ? dial()
                                                       : awaits_answer() && may_use_sockets())
                        await_answer(DAEMON_WELCOME_WAIT);
        } else if (!session.socket.open) {
                if (clock_ns(CLOCK_MONOTONIC_COARSE) >= session.refused_until && dial() &&
                    occasion == DAEMON_LAST_CHANCE)
                        await_answer(DAEMON_LAST_WELCOME_WAIT);
        } else if (occasion == DAEMON_BACKLOG && session.welcomed && may_use_sockets()) {
                wake_daemon();
        }
}

static void unlock(void)
{
        uint64_t now = clock_ns(CLOCK_MONOTONIC_COARSE);

        store_relaxed(&next_look, now + 1);
        store_relaxed(&next_look_in_passing, now + (awaits_answer() ? 1 : DAEMON_PASSING_INTERVAL));
        atomic_store(&locked, false);
}

bool daemon_hand_over(const struct descriptor *dump, const char *runtime)
{
        while (atomic_exchange(&locked, true))
                sched_yield();

        hang_up();
        session.dump = *dump;
        session.runtime = runtime;
        session.begin = clock_ns(CLOCK_MONOTONIC);
        session.stream = image_hash(session.begin, (uint64_t)getpid());
        store_relaxed(&owner, getpid());

        has_dialled |= dial();
        /* CPython opens its dump within fork(). */
        await_answer(session.fork_time == 0 ? DAEMON_WELCOME_WAIT : 0);
        unlock();
        return claimed || has_dialled;
}

bool daemon_is_following(void)
{
        return session.welcomed;
}

void daemon_tend(enum daemon_occasion occasion)
{
        uint64_t due =
                load_relaxed(occasion == DAEMON_IN_PASSING ? &next_look_in_passing : &next_look);

        if (due == UINT64_MAX || (occasion < DAEMON_FORK && clock_ns(CLOCK_MONOTONIC_COARSE) < due))
                return;

        UNNOTICED;
        if (getpid() != load_relaxed(&owner) || atomic_exchange(&locked, true))
                return;
        look(occasion);
        unlock();
}

/* A child needs the id of our capture. */
void daemon_before_fork(void)
{
        if (awaits_answer())
                daemon_tend(DAEMON_FORK);
}

void daemon_in_child(void)
{
        store_relaxed(&next_look, UINT64_MAX);
        store_relaxed(&next_look_in_passing, UINT64_MAX);
        store_relaxed(&locked, false);
        hang_up();
        session.refused_until = session.refusals = 0;
        session.fork_time = session.fork_time ?: clock_ns(CLOCK_MONOTONIC);
}
