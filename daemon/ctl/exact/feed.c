/* SPDX-License-Identifier: MIT */
#include "ctl/exact/feed.h"

#include <sys/random.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/paths.h"

#define TIMEOUT_S 10

void feed_deinit(struct feed *feed)
{
        closep(&feed->fd);
        buffer_deinit(&feed->records);
}

static int fail(int r, struct error *error)
{
        return error_set(error, r == -EAGAIN ? -ETIMEDOUT : r, "the daemon at %s: %m",
                         paths_socket());
}

/* Passes over messages of other types. */
static int await(struct feed *feed, enum wire_message_type type, void *ret_message, size_t size,
                 struct error *error)
{
        for (;;) {
                struct wire_goodbye message = { 0 }; /* the largest */

                ssize_t got = TEMP_FAILURE_RETRY(recv(feed->fd, &message, sizeof(message) - 1, 0));
                if (got <= 0)
                        return fail(got < 0 ? negative_errno() : -ECONNRESET, error);
                if (message.type == WIRE_GOODBYE)
                        return error_set(error, -(int)message.error ?: -EIO,
                                         "the daemon refused: %s", message.reason);
                if (message.type == type) {
                        memcpy(ret_message, &message, size);
                        return 0;
                }
        }
}

static int send_message(struct feed *feed, const void *message, size_t size, const int *fd,
                        struct error *error)
{
        int r;

        /* With a timeout set, even being stopped and continued interrupts the call. */
        while ((r = io_send(feed->fd, message, size, fd, fd != NULL)) == -EINTR)
                continue;
        return r < 0 ? fail(r, error) : 0;
}

int feed_connect(struct feed *feed, int pidfd, enum clock_kind dump_clock, struct error *error)
{
        struct wire_hello hello = { WIRE_HELLO, WIRE_VERSION, WIRE_HELLO_OBSERVER,
                                    .dump_clock = (uint8_t)dump_clock };
        const struct timeval timeout = { .tv_sec = TIMEOUT_S };
        struct wire_welcome welcome = { 0 };
        struct sockaddr_un address;

        if (feed->proxy_for) {
                hello.flags |= WIRE_HELLO_PROXY;
                snprintf(hello.runtime, sizeof(hello.runtime), "%s", feed->proxy_for);
        }

        int r = io_socket_address(paths_socket(), &address);
        if (r < 0)
                return fail(r, error);

        feed->fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
        if (feed->fd < 0 || getrandom(&hello.stream, sizeof(hello.stream), 0) < 0 ||
            setsockopt(feed->fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) < 0 ||
            setsockopt(feed->fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) < 0 ||
            connect(feed->fd, (struct sockaddr *)&address, sizeof(address)) < 0)
                return fail(negative_errno(), error);

        r = send_message(feed, &hello, sizeof(hello), &pidfd, error)
                    ?: await(feed, WIRE_WELCOME, &welcome, sizeof(welcome), error);
        memcpy(feed->capture, welcome.capture, sizeof(feed->capture) - 1);
        return r;
}

/* The body is to follow. */
static void add_header(struct feed *feed, enum wire_record_type type, uint64_t time,
                       uint64_t address, size_t body_size)
{
        struct wire_record header = { (uint32_t)(sizeof(header) + body_size), (uint16_t)type,
                                      (uint8_t)feed->clock, .time = time, .address = address };

        buffer_append(&feed->records, &header, sizeof(header));
}

static void add_span(struct feed *feed, enum wire_record_type type, uint64_t time, uint64_t address,
                     struct wire_span span)
{
        add_header(feed, type, time, address, sizeof(span));
        buffer_append(&feed->records, &span, sizeof(span));
}

static void add_stub(struct feed *feed, const struct difference *stub)
{
        struct wire_load load = { sizeof(FEED_STUB_NAME) - 1, (uint32_t)stub->code.size };
        struct wire_section section = { WIRE_SECTION_OBSERVED, (uint32_t)stub->overhang.size };

        add_header(feed, WIRE_RECORD_LOAD, stub->time, stub->address,
                   sizeof(load) + load.name_size + load.code_size + sizeof(section) + section.size);
        buffer_append(&feed->records, &load, sizeof(load));
        buffer_append(&feed->records, FEED_STUB_NAME, load.name_size);
        buffer_append(&feed->records, stub->code.data, load.code_size);
        buffer_append(&feed->records, &section, sizeof(section));
        buffer_append(&feed->records, stub->overhang.data, section.size);
}

void feed_add(void *userdata, const struct difference *difference)
{
        struct feed *feed = userdata;
        struct bytes code = difference->code;

        if (difference->until > difference->time)
                add_span(feed, WIRE_RECORD_WINDOW, difference->time, difference->address,
                         (struct wire_span){ code.size, difference->until });
        if (difference->type == FACT_LOAD) {
                add_stub(feed, difference);
                return;
        }
        add_header(feed, difference->type == FACT_PATCH ? WIRE_RECORD_PATCH : WIRE_RECORD_UNLOAD,
                   difference->time, difference->address, code.size);
        buffer_append(&feed->records, code.data, code.size);
}

void feed_add_watched(struct feed *feed, uint64_t since, uint64_t until)
{
        add_span(feed, WIRE_RECORD_WATCHED, since, 0, (struct wire_span){ .until = until });
}

void feed_add_function(struct feed *feed, uint64_t time, uint64_t address, struct bytes name,
                       struct bytes code)
{
        struct wire_load load = { (uint32_t)name.size, (uint32_t)code.size };

        add_header(feed, WIRE_RECORD_LOAD, time, address, sizeof(load) + name.size + code.size);
        buffer_append(&feed->records, &load, sizeof(load));
        buffer_append(&feed->records, name.data, name.size);
        buffer_append(&feed->records, code.data, code.size);
}

void feed_add_gap(struct feed *feed, uint64_t time, uint64_t address, uint64_t size)
{
        add_span(feed, WIRE_RECORD_GAP, time, address, (struct wire_span){ size, time });
}

static int send_record(struct feed *feed, struct bytes record, struct error *error)
{
        struct {
                struct wire_fragment head;
                uint8_t body[WIRE_MESSAGE_MAX - sizeof(struct wire_fragment)];
        } message;
        int r = 0;

        message.head = (struct wire_fragment){ WIRE_FRAGMENT, .sequence = feed->sequence++ };
        while (r == 0 && record.size > 0) {
                size_t size = min_u64(record.size, sizeof(message.body));

                bytes_read(&record, message.body, size);
                r = send_message(feed, &message, sizeof(message.head) + size, NULL, error);
                message.head.offset += (uint32_t)size;
        }
        return r;
}

int feed_send(struct feed *feed, struct error *error)
{
        struct bytes rest = buffer_bytes(&feed->records), record = { 0 };

        int r = feed->records.failed ? error_set(error, -ENOMEM, "%m") : 0;
        while (r == 0 && rest.size > 0) {
                struct wire_record header;

                bytes_read_padded(rest, &header, sizeof(header));
                bytes_take(&rest, header.size, &record);
                r = send_record(feed, record, error);
        }
        feed->records.size = 0;
        return r;
}

int feed_flush(struct feed *feed, struct error *error)
{
        struct wire_flushed flushed = { 0 };

        int r = feed_send(feed, error)
                       ?: send_message(feed, &(uint32_t){ WIRE_FLUSH }, sizeof(uint32_t), NULL, error)
                       ?: await(feed, WIRE_FLUSHED, &flushed, sizeof(flushed), error);
        if (r < 0 || flushed.discarded == 0)
                return r;
        if (flushed.error == EDQUOT)
                return error_set(error, -EDQUOT,
                                 "its capture has no room for more; raise max-capture-size%s",
                                 feed->proxy_for ? "" : ", of which stubs may take a quarter");
        return error_set(error, -(int)flushed.error ?: -EIO,
                         "the daemon could not store all of it: %m");
}
