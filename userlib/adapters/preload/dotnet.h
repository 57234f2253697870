/* SPDX-License-Identifier: MIT */
/* Corrects the records of two kinds of stub, whose bytes in .NET's dump are not those that run. */
#pragma once

#include <sys/uio.h>

/* Stands in for writev() on the dump, which .NET calls once for each record, under a lock. */
ssize_t dotnet_write_record(int fd, const struct iovec *parts, int n_parts);
