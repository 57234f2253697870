/* SPDX-License-Identifier: MIT */
#include "server/intake/hello.h"

#include <inttypes.h>
#include <systemd/sd-id128.h>

#include "base/io.h"
#include "server/capture/marker.h"
#include "server/intake/admit-observer.h"
#include "server/intake/follower.h"
#include "server/intake/ring-source.h"
#include "server/intake/ring.h"
#include "server/intake/socket-source.h"
#include "server/loop/closer.h"

_Static_assert(CAPTURE_ID_SIZE == WIRE_CAPTURE_ID_SIZE, "ids go on the wire as they are");

/* Sidecars can be read by others than the process, so only a one-way digest is kept. */
static int digest_image(uint64_t *image)
{
        sd_id128_t digest;

        if (*image == 0)
                return 0;

        int r = sd_id128_get_boot_app_specific((sd_id128_t){ .qwords = { *image } }, &digest);
        if (r >= 0)
                *image = digest.qwords[0];
        return r;
}

static int parse_hello(struct client *client, struct bytes message, struct wire_hello *hello)
{
        bytes_read_padded(message, hello, sizeof(*hello));
        hello->parent[sizeof(hello->parent) - 1] = '\0';
        hello->runtime[sizeof(hello->runtime) - 1] = '\0';

        if (hello->version != WIRE_VERSION)
                return client_fail(client, -EPROTONOSUPPORT,
                                   "protocol version %" PRIu32 " is unknown; this daemon speaks %u",
                                   hello->version, WIRE_VERSION);
        if (message.size < sizeof(*hello))
                return client_fail(client, -EBADMSG, "a hello that is cut short");
        if (hello->dump_clock > WIRE_CLOCK_COUNTER)
                return client_fail(client, -EBADMSG, "a hello with an unknown clock");

        client->lane = hello->flags & WIRE_HELLO_RING   ? LANE_RING
                       : hello->flags & WIRE_HELLO_DUMP ? LANE_DUMP
                                                        : LANE_SOCKET;
        if (hello->flags & WIRE_HELLO_OBSERVER)
                return client->lane == LANE_SOCKET && !(hello->flags & WIRE_HELLO_PRIVATE)
                               ? 0
                               : client_fail(client, -EBADMSG,
                                             "an observer's hello with other flags");
        if (client->peer.received_fd >= 0 && client->lane == LANE_SOCKET)
                return client_fail(client, -EBADMSG, "an unexpected descriptor");
        if (client->peer.credentials.pid <= 0)
                return client_fail(
                        client, -ESRCH,
                        "it is outside the daemon's pid namespace; run jitdumpd on the host");

        /* Before anything is created for it. */
        int fd = client->peer.received_fd;
        const char *cause = client->lane == LANE_DUMP ? follower_check(fd)
                            : fd >= 0                 ? ring_check(fd, hello->ring_size)
                                                      : NULL;
        return cause ? client_fail(client, -EBADMSG, "%s", cause) : 0;
}

static int fail_to_admit(struct client *client, int error)
{
        if (error == -EAGAIN)
                return client_fail(client, error, "credentials changed; connect again");
        if (error == -EEXIST)
                return client_fail(client, -EBADMSG,
                                   "the process and an observer cannot share a stream");
        if (error == -EKEYREJECTED)
                return client_fail(
                        client, error,
                        "in a non-dumpable process, it needs the image token of the other clients");
        if (error == -EDQUOT)
                return client_fail(client, error,
                                   "its user has too many live captures or rings, or they fill the "
                                   "disk space allowed");
        return client_fail(client, error, "cannot create a capture in %s: %s; %s",
                           client->clients->captures->journals.disk->directory.path,
                           strerror(-error), directory_remedy(error));
}

static int take_dump(struct client *client, struct stream *stream)
{
        int r = follower_attach(stream, &client->peer.received_fd);

        return r < 0 ? fail_to_admit(client, r) : 0;
}

static int take_ring(struct client *client, struct stream *stream, const struct wire_hello *hello)
{
        struct peer *peer = &client->peer;

        if (peer->received_fd < 0)
                return client_fail(client, -ESTALE, "the daemon does not have its ring");

        int r = ring_source_attach(stream, &peer->received_fd, hello->ring_size);
        if (r == -EDQUOT)
                return fail_to_admit(client, r);
        if (r < 0)
                return client_fail(client, r, "cannot map its ring: %s", strerror(-r));

        /* It may have been another capture's marker. The welcome has it set again. */
        stream->source->ops->forget_marker(stream);
        return 0;
}

static int take_source(struct client *client, struct stream *stream, const struct wire_hello *hello)
{
        bool has_dump = stream_has_memfd(stream) && stream->source->size == 0;
        struct peer *peer = &client->peer;

        /* The connection was its source, and is about to lose it. */
        if (stream->source && !stream_has_memfd(stream))
                stream->connection->dismiss(stream->connection, -EAGAIN,
                                            "a newer connection has its stream");
        if (client->lane == LANE_SOCKET ? stream->open
                                        : stream->source && has_dump != (client->lane == LANE_DUMP))
                return client_fail(client, -EBADMSG, "its stream has a %s",
                                   has_dump ? "dump" : "ring");
        if (client->lane == LANE_SOCKET)
                return 0;

        /* We hold it already. */
        if (stream->source) {
                closer_close(peer->loop->jobs, steal_fd(&peer->received_fd), -1,
                             &(struct charge){ 0 });
                return 0;
        }

        int r = client->lane == LANE_RING ? take_ring(client, stream, hello)
                                          : take_dump(client, stream);
        if (r == 0)
                stream_store_source(stream);
        return r;
}

/* An emulator such as qemu-user gives its guest a counter of its own, far ahead of the real one. */
static bool shares_counter(struct timekeeper *keeper, const struct wire_hello *hello)
{
        uint64_t time = hello->time;

        return hello->time_clock != WIRE_CLOCK_COUNTER ||
               timekeeper_admit(keeper, &time, CLOCK_KIND_COUNTER, 0);
}

static int send_welcome(struct client *client, bool continues, bool return_ring)
{
        const struct stream *stream = client->stream;
        const struct capture *capture = stream->capture;
        int fds[MARKERS_MAX + 1];

        int n_markers = stream->observer ? 0 : marker_open(capture, fds);
        if (n_markers < 0)
                return fail_to_admit(client, n_markers);

        struct wire_welcome welcome = {
                .type = WIRE_WELCOME,
                .version = WIRE_VERSION,
                .flags = (continues ? WIRE_WELCOME_CONTINUES : 0) |
                         (return_ring ? WIRE_WELCOME_RING : 0),
                .offers = stream->observer ? 0 : WIRE_OFFER_TIMERS,
                .stamp_clock = (uint8_t)stream->stamp_clock,
                .dump_clock = (uint8_t)capture->journal.dump_clock,
                .n_markers = (uint8_t)n_markers,
                .position = stream->cursor.position,
        };
        memcpy(welcome.capture, capture->identity.id, sizeof(welcome.capture));
        fds[n_markers] = stream->source->fd;

        /* One that has hung up may have left records all the same. */
        int r = io_send(client->peer.fd, &welcome, sizeof(welcome), fds,
                        (size_t)n_markers + return_ring);
        while (n_markers > 0)
                close(fds[--n_markers]);
        if (r < 0 && r != -EPIPE && r != -ECONNRESET)
                return client_fail(client, r, "cannot send it the marker: %s", strerror(-r));
        return 0;
}

int hello_take(struct client *client, struct bytes message)
{
        bool brought_ring = client->peer.received_fd >= 0;
        struct admission admission;
        struct wire_hello hello;

        int r = parse_hello(client, message, &hello);
        if (r < 0)
                return r;
        if (hello.flags & WIRE_HELLO_OBSERVER)
                r = admit_observer(client, &hello, &admission);
        else if ((r = digest_image(&hello.image)) >= 0)
                r = admit(client->clients->captures, &client->peer.credentials, &hello, &admission);
        if (r < 0)
                return client->fault[0] ? r : fail_to_admit(client, r);

        struct stream *stream = admission.stream;
        uint64_t position = stream->cursor.position;
        capture_schedule(stream->capture, 0);
        r = take_source(client, stream, &hello);
        if (r < 0)
                return r;
        /* The capture lacks whatever records had to be skipped. */
        admission.continues &= stream->cursor.position == position;

        /* A later daemon must know of the dump and the stream before the client relies on them. */
        client_attach(client, stream);
        r = client->lane == LANE_SOCKET ? socket_source_attach(client) : 0;
        if (r < 0)
                return r;
        if (!shares_counter(capture_timekeeper(stream->capture), &hello))
                stream->stamp_clock = CLOCK_KIND_MONOTONIC;
        stream->dirty = true;
        capture_commit(stream->capture);
        return send_welcome(client, admission.continues,
                            client->lane == LANE_RING && !brought_ring);
}
