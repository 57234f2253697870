/* SPDX-License-Identifier: MIT */
#include "server/control/control.h"

#include "base/io.h"
#include "base/now.h"
#include "server/control/removal.h"
#include "server/control/sync.h"

#define REQUEST_TIMEOUT (5 * NS_PER_S)

struct control {
        struct controls *controls;
        struct peer peer;
        TAILQ_ENTRY(control) link;
        struct sync *sync;
        struct vacuum_request vacuum;
        struct removal *removal;
        struct charge hold;
        bool asked;
};

static struct disk *disk_of(const struct control *control)
{
        return control->controls->clients->captures->journals.disk;
}

static void control_free(struct control *control)
{
        TAILQ_REMOVE(&control->controls->all, control, link);
        sync_free(control->sync);
        vacuum_cancel(&control->vacuum);
        removal_free(control->removal);
        charge_deinit(&control->hold);
        peer_deinit(&control->peer);
        free(control);
}

/* Takes the reply, and ends the connection. */
static void answer(struct control *control, json_object *reply)
{
        size_t size;
        const char *text =
                reply ? json_object_to_json_string_length(reply, JSON_C_TO_STRING_PLAIN, &size)
                      : NULL;

        if (text)
                io_send(control->peer.fd, text, size, NULL, 0);
        json_object_put(reply);
        control_free(control);
}

static void on_synced(void *userdata, bool caught_up)
{
        struct control *control = userdata;

        answer(control, report_status(control->controls->daemon, control->controls->clients,
                                      &control->peer, caught_up));
}

static void on_vacuumed(void *userdata, struct removals removed)
{
        struct control *control = userdata;

        answer(control, report_vacuum(disk_of(control), &control->peer, removed));
}

static void on_synced_for_vacuum(void *userdata, bool caught_up)
{
        struct control *control = userdata;

        sync_free(STEAL(control->sync));
        vacuum_request(&disk_of(control)->vacuum, &control->vacuum, true, on_vacuumed, control);
}

static void on_removed(void *userdata, json_object *reply)
{
        answer(userdata, reply);
}

static void on_synced_for_removal(void *userdata, bool caught_up)
{
        struct control *control = userdata;

        sync_free(STEAL(control->sync));
        removal_start(control->removal, on_removed, control);
}

/* These answer in time, or fail. */

static int on_status(struct control *control, struct bytes operands)
{
        return sync_new(control->controls->clients, &control->peer, on_synced, control,
                        &control->sync);
}

static int on_vacuum(struct control *control, struct bytes operands)
{
        return sync_new(control->controls->clients, NULL, on_synced_for_vacuum, control,
                        &control->sync);
}

static int on_remove(struct control *control, struct bytes operands)
{
        return removal_new(disk_of(control), &control->peer, operands, &control->removal)
                       ?: sync_new(control->controls->clients, &control->peer,
                                   on_synced_for_removal, control, &control->sync);
}

/* The reply is all that a launch needs to know, and waits for nobody's backlog. */
static int on_track(struct control *control, struct bytes operands)
{
        struct tracker *tracker = control->controls->clients->captures->tracker;
        pid_t pid = control->peer.credentials.pid;

        int r = tracker && pid > 0 ? tracker_follow(tracker, pid) : 0;
        if (r == 0)
                on_synced(control, false);
        return r;
}

/* It lasts as long as the connection. */
static int on_hold(struct control *control, struct bytes operands)
{
        return charge_init(&control->hold, &control->peer.loop->users,
                           control->peer.credentials.uid, RESOURCE_HOLDS, 1, UINT64_MAX)
                       ?: sd_event_source_set_enabled(control->peer.source, SD_EVENT_ON)
                       ?: io_send(control->peer.fd, "{}", 2, NULL, 0);
}

static const struct request {
        const char *name; /* with a space at its end if operands follow */
        int (*handle)(struct control *control, struct bytes operands);
} requests[] = {
        { "hold", on_hold },   { "remove ", on_remove }, { "status", on_status },
        { "track", on_track }, { "vacuum", on_vacuum },
};

/* Leaves the operands in `message`. */
static const struct request *take_request(struct bytes *message)
{
        const uint8_t *space = memchr(message->data, ' ', message->size);
        size_t size = space ? (size_t)(space - message->data) + 1 : message->size;

        for (size_t i = 0; i < N_ELEMENTS(requests); i++)
                if (size == strlen(requests[i].name) &&
                    memcmp(message->data, requests[i].name, size) == 0 && bytes_skip(message, size))
                        return &requests[i];
        return NULL;
}

static int on_readable(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
        struct control *control = userdata;
        struct bytes message;

        int r = peer_peek(&control->peer, &message);
        if (r == -EAGAIN)
                return 0;
        if (control->asked) {
                control_free(control);
                return 0;
        }

        /* With the request unread, the peer would see a reset in place of the reply. */
        bool welcome = r == 0 && control->peer.received_fd < 0;
        if (welcome)
                peer_consume(&control->peer);

        const struct request *request = welcome ? take_request(&message) : NULL;
        if (!request) {
                answer(control, report_error("unknown request"));
                return 0;
        }

        sd_event_source_set_enabled(source, SD_EVENT_OFF);
        control->asked = true;
        r = request->handle(control, message);
        if (r < 0)
                answer(control, report_error(strerror(-r)));
        return 0;
}

static void on_accepted(void *userdata, int fd)
{
        struct controls *controls = userdata;
        struct control *control = calloc(1, sizeof(*control));

        if (!control) {
                close(fd);
                return;
        }
        control->controls = controls;
        TAILQ_INSERT_TAIL(&controls->all, control, link);

        int r = peer_init(&control->peer, controls->clients->captures->loop, fd, RESOURCE_CONTROLS,
                          on_readable, control);
        if (r < 0)
                answer(control, report_error(r == -EDQUOT ? "your user has too many connections"
                                                          : strerror(-r)));
}

int controls_init(struct controls *controls, const struct daemon_status *daemon,
                  struct clients *clients, int passed_fd)
{
        controls->daemon = daemon;
        controls->clients = clients;
        TAILQ_INIT(&controls->all);
        return listener_init(&controls->listener, clients->captures->loop->event, passed_fd,
                             daemon->settings.control, on_accepted, controls);
}

void controls_tick(struct controls *controls)
{
        uint64_t now = now_ns(CLOCK_MONOTONIC);
        struct control *control, *next;

        TAILQ_FOREACH_SAFE(control, &controls->all, link, next)
                if (!control->asked && now - control->peer.connected > REQUEST_TIMEOUT)
                        control_free(control);
        listener_accept_all(&controls->listener);
}

void controls_free(struct controls *controls)
{
        struct control *control, *next;

        TAILQ_FOREACH_SAFE(control, &controls->all, link, next)
                control_free(control);
}
