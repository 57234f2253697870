/* SPDX-License-Identifier: MIT */
#include "server/reload.h"

#include <systemd/sd-daemon.h>

#include "server/config.h"

static void warn_if_changed(const char *name, const char *old, const char *wanted)
{
        if (strcmp(old, wanted) != 0)
                log_warning("%s stays %s until the daemon is restarted", name, old);
}

static void apply(struct server *server, const struct settings *wanted)
{
        struct settings *settings = &server->settings;

        warn_if_changed("socket", settings->socket, wanted->socket);
        warn_if_changed("control", settings->control, wanted->control);
        warn_if_changed("state-dir", settings->state_dir, wanted->state_dir);
        warn_if_changed("track", track_mode_name(settings->track), track_mode_name(wanted->track));

        settings->clock = wanted->clock;
        settings->quiet = wanted->quiet;
        settings->limits = wanted->limits;
        log_set_level(settings->quiet ? LOG_WARNING : LOG_INFO);
        timekeeper_choose_clock(&server->timekeeper, settings->clock);
        disk_enforce_all(server);
}

void reload_settings(struct server *server)
{
        CLEANUP(config_deinit) struct config config = { 0 };
        const char *path = server->settings.config;

        if (!path) {
                log_warning("there is nothing to reload without --config");
                return;
        }

        sd_notify(false, "RELOADING=1");
        server->config_is_wrong = config_init(&config, &server->settings) < 0;
        if (server->config_is_wrong) {
                log_warning("%s was not reloaded, and the old settings stay", path);
        } else {
                apply(server, &config.settings);
                log_info("reloaded %s", path);
        }
        sd_notify(false, "READY=1");
}
