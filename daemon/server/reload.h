/* SPDX-License-Identifier: MIT */
#pragma once

#include "server/server.h"

/* Reads the configuration file again. Logs; if a line is wrong, all the old settings stay. */
void reload_settings(struct server *server);
