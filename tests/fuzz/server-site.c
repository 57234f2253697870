/* SPDX-License-Identifier: MIT */
#include "server-site.h"

#include <sys/socket.h>

#include "fuzz.h"
#include "server/capture/inherit.h"
#include "server/capture/pool.h"
#include "server/capture/survey.h"
#include "server/intake/clients.h"
#include "store/history.h"
#include "store/versions.h"

struct server *fuzz_server(void)
{
        static char program[] = "jitdumpd";
        static struct server *server;
        struct settings settings;

        if (server)
                return server;
        log_set_level(LOG_ERR);
        assert(settings_parse(&settings, 1, (char *[]){ program, NULL }) == 1);
        settings.socket = fuzz_path("socket");
        settings.control = fuzz_path("control");
        settings.state_dir = fuzz_path("state");
        settings.track = TRACK_OFF;
        assert(server_new(&settings, &server) == 0);
        return server;
}

void fuzz_settle(struct server *server)
{
        while (sd_event_run(server->loop.event, 0) > 0)
                continue;
}

static void check_and_remove(struct capture *capture)
{
        CLEANUP(history_freep) struct history *history = NULL;
        CLEANUP(freep) char *path = strdup(capture->journal.path);
        struct function function;

        assert(history_open(path, &history) == 0);
        for (size_t i = 0; i < history->timeline.n_versions; i++) {
                assert(history_read(history, &history->timeline.versions[i], &function) == 0);
                fuzz_assert_safe_text((const char *)function.name.data);
        }
        inherit_cancel(capture);
        streams_free(capture);
        survey_cancel(capture);
        pools_leave(capture);
        capture_free(capture);
        fuzz_remove_tree(path);
}

void fuzz_check_and_empty(struct server *server)
{
        fuzz_settle(server);
        clients_free(&server->clients);
        while (!TAILQ_EMPTY(&server->captures.all))
                check_and_remove(TAILQ_FIRST(&server->captures.all));
}

int fuzz_connect(struct server *server)
{
        int ends[2];

        assert(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0);
        clients_accept(&server->clients, ends[0]);
        return ends[1];
}
