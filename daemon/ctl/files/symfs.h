/* SPDX-License-Identifier: MIT */
/* The part of an archive that perf reads with --symfs and --kallsyms. Failures are logged. */
#pragma once

#include "ctl/files/tar.h"
#include "perfdata/buildids.h"
#include "symbolize/binaries.h"

/* Warns of each binary that is needed but cannot be had as it was recorded. */
int symfs_pack(struct tar *tar, const struct binaries *binaries, bool *ret_has_kallsyms);
