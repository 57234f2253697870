/* SPDX-License-Identifier: MIT */
/* The replies of the control socket. Each returns a new object. */
#pragma once

#include <json-c/json.h>

#include "server/peer.h"
#include "server/vacuum.h"

json_object *report_status(struct server *server, const struct peer *asker, bool caught_up);
json_object *report_vacuum(struct server *server, const struct peer *asker,
                           struct removals removed);
json_object *report_error(const char *cause);
