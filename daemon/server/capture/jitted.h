/* SPDX-License-Identifier: MIT */
/* Removes the ELF files that stock `perf inject` has left in a live capture's directory. */
#pragma once

#include "server/capture/capture.h"

/* As the capture's task. Fails as task_new() does. */
int jitted_start_removal(struct capture *capture);
