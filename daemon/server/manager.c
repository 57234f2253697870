/* SPDX-License-Identifier: MIT */
#include "server/manager.h"

#include <inttypes.h>
#include <limits.h>
#include <systemd/sd-daemon.h>

#include "server/client.h"
#include "server/closer.h"
#include "server/follower.h"
#include "server/marker.h"
#include "server/stream.h"
#include "server/turn.h"

/* Each is a message to PID 1, which no user should be able to keep busy through us. */
#define STORES_PER_TICK 500

/* The unit's FileDescriptorStoreMax=. systemd does not tell us when it refuses one. */
#define STORE_SIZE 3500

#define CLIENT_PREFIX "connection-"
#define SOURCE_PREFIX "ring-" /* with a size of 0, it is a dump to follow */

struct name {
        char text[64];
};

static struct name client_name(const struct client *client)
{
        struct name name;

        snprintf(name.text, sizeof(name.text), CLIENT_PREFIX "%" PRIx64, client->peer.inode);
        return name;
}

/* Not by its capture, since a stream may pass to a successor. */
static struct name source_name(const struct stream *stream)
{
        struct name name;

        snprintf(name.text, sizeof(name.text), SOURCE_PREFIX "%x-%" PRIx64 "-%" PRIx32,
                 (unsigned)stream->capture->process.pid, stream->cursor.stream,
                 stream->follower ? 0 : stream->ring.size);
        return name;
}

static bool has_prefix(const char *text, const char *prefix)
{
        return strncmp(text, prefix, strlen(prefix)) == 0;
}

int manager_init(struct manager *manager)
{
        *manager = (struct manager){ .budget = STORES_PER_TICK };

        int r = sd_listen_fds_with_names(true, &manager->names);
        if (r < 0)
                return log_errno(r, "cannot take the descriptors that systemd passed: %m");
        manager->n_passed = r;
        manager->n_stored = (unsigned)r;
        manager->has_store = r > 0 && getenv("NOTIFY_SOCKET");
        return 0;
}

void manager_deinit(struct manager *manager)
{
        for (int i = 0; i < manager->n_passed; i++)
                free(manager->names[i]);
        free(STEAL(manager->names));
        manager->n_passed = 0;
}

int manager_take_listener(struct manager *manager, const char *name)
{
        for (int i = 0; i < manager->n_passed; i++) {
                if (manager->names[i] && strcmp(manager->names[i], name) == 0) {
                        free(STEAL(manager->names[i]));
                        manager->n_stored--;
                        return SD_LISTEN_FDS_START + i;
                }
        }
        return -1;
}

static bool keep(struct manager *manager, int fd, struct name name)
{
        char message[sizeof(name.text) + 32];

        if (!manager->has_store || manager->budget == 0)
                return false;
        if (manager->n_stored >= STORE_SIZE) {
                if (!manager->was_full)
                        log_warning("the descriptor store is full, so further clients must outlive "
                                    "a restart");
                manager->was_full = true;
                return false;
        }
        manager->budget--;

        /* systemd would otherwise drop a connection that hangs up, with the records still in it. */
        snprintf(message, sizeof(message), "FDSTORE=1\nFDPOLL=0\nFDNAME=%s", name.text);
        bool stored = sd_pid_notify_with_fds(0, false, message, &fd, 1) > 0;
        manager->n_stored += stored;
        return stored;
}

static void drop(struct manager *manager, const char *name)
{
        manager->n_stored--;
        sd_notifyf(false, "FDSTOREREMOVE=1\nFDNAME=%s", name);
}

void manager_keep_client(struct client *client)
{
        if (!client->peer.stored)
                client->peer.stored =
                        keep(&client->peer.server->manager, client->peer.fd, client_name(client));
}

void manager_keep_source(struct stream *stream)
{
        int fd = stream->follower ? follower_fd(stream->follower) : stream->ring.fd;

        if (stream_has_source(stream) && !stream->source_stored)
                stream->source_stored =
                        keep(&stream->capture->server->manager, fd, source_name(stream));
}

void manager_drop_client(struct client *client)
{
        if (client->peer.stored && !client->peer.server->stopping)
                drop(&client->peer.server->manager, client_name(client).text);
}

void manager_drop_source(struct stream *stream)
{
        if (stream->source_stored && !stream->capture->server->stopping)
                drop(&stream->capture->server->manager, source_name(stream).text);
        stream->source_stored = false;
}

static struct stream *find_sourceless(struct server *server, pid_t pid, uint64_t id)
{
        struct stream *found = NULL;

        for (struct capture *capture = capture_first_of(server, pid); capture;
             capture = capture_next_of(capture)) {
                struct stream *stream = stream_find(capture, id);

                if (stream && stream->open && !stream_has_source(stream) &&
                    (!found || capture->identity.begin > found->capture->identity.begin))
                        found = stream;
        }
        return found;
}

static bool restore_source(struct server *server, int fd, char *numbers)
{
        pid_t pid = (pid_t)(strtoul(numbers, &numbers, 16) & INT_MAX);
        uint64_t id = *numbers == '-' ? strtoull(numbers + 1, &numbers, 16) : 0;
        uint32_t size = *numbers == '-' ? (uint32_t)strtoul(numbers + 1, NULL, 16) : 0;
        struct stream *stream = find_sourceless(server, pid, id);

        if (!stream ||
            (size == 0 ? follower_check(fd) || follower_attach(stream, &fd) < 0
                       : ring_check(fd, size) || stream_attach_ring(stream, &fd, size) < 0))
                return false;

        struct capture *capture = stream->capture;
        stream->source_stored = true;
        if (marker_is_gone(capture))
                capture_end(capture, END_EXEC, capture_now(capture));
        turn_schedule(capture);
        return true;
}

void manager_restore(struct server *server)
{
        struct manager *manager = &server->manager;

        for (int i = 0; i < manager->n_passed; i++) {
                char *name = manager->names[i];
                int fd = SD_LISTEN_FDS_START + i;

                if (!name || has_prefix(name, CLIENT_PREFIX) ||
                    (has_prefix(name, SOURCE_PREFIX) &&
                     restore_source(server, fd, name + strlen(SOURCE_PREFIX))))
                        continue;
                drop(manager, name);
                closer_close(server->jobs, fd, -1, &(struct charge){ 0 });
        }

        /* After the rings, which tell a connection what kind it is. */
        for (int i = 0; i < manager->n_passed; i++)
                if (manager->names[i] && has_prefix(manager->names[i], CLIENT_PREFIX))
                        client_restore(server, SD_LISTEN_FDS_START + i);
        manager_deinit(manager);
}

static void keep_waiting(struct server *server)
{
        struct capture *capture;
        struct stream *stream;
        struct client *client;

        if (!server->manager.has_store)
                return;
        TAILQ_FOREACH(capture, &server->captures, link)
                TAILQ_FOREACH(stream, &capture->streams, link)
                        manager_keep_source(stream);
        TAILQ_FOREACH(client, &server->clients, link)
                manager_keep_client(client);
        TAILQ_FOREACH(client, &server->newcomers, link)
                manager_keep_client(client);
}

static void update_status(struct server *server)
{
        char status[sizeof(server->manager.status)];
        const struct capture *capture;
        size_t n_captures = 0;

        TAILQ_FOREACH(capture, &server->captures, link)
                n_captures++;
        snprintf(status, sizeof(status),
                 "Live captures: %zu, on the %s clock; records stored: %" PRIu64 ", lost: %" PRIu64,
                 n_captures, clock_kind_name(server->timekeeper.dump_clock), server->records_stored,
                 losses_total(&server->losses));
        if (strcmp(status, server->manager.status) != 0)
                sd_notifyf(false, "STATUS=%s", status);
        memcpy(server->manager.status, status, sizeof(status));
}

void manager_tick(struct server *server)
{
        server->manager.budget = STORES_PER_TICK;
        keep_waiting(server);
        if (server->manager.has_store)
                update_status(server);
}

void manager_hand_over(struct server *server)
{
        server->manager.budget = UINT_MAX;
        keep_waiting(server);
}
