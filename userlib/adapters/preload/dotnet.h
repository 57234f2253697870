/* SPDX-License-Identifier: MIT */
#pragma once

#include <sys/uio.h>

#include "command.h"

void dotnet_switch_on(struct command *command);

/*
 * Stands in for writev() on the dump, which .NET calls once for each record, under a lock. Corrects
 * two kinds of stub, whose bytes there are not those that run, and adds a method's statistics.
 */
ssize_t dotnet_write_record(int fd, const struct iovec *parts, int n_parts);
