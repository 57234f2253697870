/* SPDX-License-Identifier: MIT */
/* A seccomp filter may answer a system call by killing the process, and cannot be read. */
#pragma once

/*
 * Returns 0 if this thread is known to survive the calls by which a client connects, -ENOENT if
 * there is no socket worth the risk of finding out, and otherwise -EPERM.
 */
int seccomp_check_connect(const char *socket_path);
