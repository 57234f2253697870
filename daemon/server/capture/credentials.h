/* SPDX-License-Identifier: MIT */
/*
 * A capture is readable by the user that its process ran as. When that changes the capture ends,
 * and a successor gets its live code and its streams.
 */
#pragma once

#include "server/capture/capture.h"

/* Call it before storing anything new of the process. It may dismiss the capture's clients. */
void credentials_check(struct capture *capture);

/* For a process of root's that has become non-dumpable, which /proc does not show. */
void credentials_make_private(struct capture *capture);
