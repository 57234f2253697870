/* SPDX-License-Identifier: MIT */
/* A stream in place of PHP's perf map. Each line becomes a load at once, with its bytes. */
#pragma once

#include <stdio.h>

/* The text also goes to a file at `users_path`, unless that is NULL. */
FILE *php_map_open(const char *users_path);
