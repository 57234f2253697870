/* SPDX-License-Identifier: MIT */
/* export --follow: a perf map of a running process's current code. */
#pragma once

/* Returns once the process has ended or a signal asks for that, without the file. Logs failures. */
int export_follow(const char *capture, const char *path);
