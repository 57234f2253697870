/* SPDX-License-Identifier: MIT */
/* The replies of the control socket. Each returns a new object. */
#pragma once

#include <json-c/json.h>

#include "server/intake/client.h"

/* What only the daemon as a whole knows. */
struct daemon_status {
        struct settings settings;
        bool config_is_wrong;     /* the latest reload failed */
        char tracker_reason[256]; /* why there is none */
};

json_object *report_status(const struct daemon_status *daemon, const struct clients *clients,
                           const struct peer *asker, bool caught_up);
json_object *report_vacuum(struct disk *disk, const struct peer *asker, struct removals removed);
json_object *report_error(const char *cause);
