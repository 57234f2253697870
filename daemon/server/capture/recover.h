/* SPDX-License-Identifier: MIT */
/* Takes up the captures that an earlier daemon on the same socket left unfinished. */
#pragma once

#include "server/capture/capture.h"

/* Logs. A capture that cannot be taken up stays readable as it is. */
void recover_captures(struct captures *captures);
