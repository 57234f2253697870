/* SPDX-License-Identifier: MIT */
/* Takes what a process reports about shared memory to its pools. */
#pragma once

#include "server/capture/capture.h"

/* For a fact that the process has reported, after code_store(). */
void publish_fact(struct capture *capture, const struct fact *fact,
                  const struct function *function);

/* For one that it has lost, or a gap. */
void publish_loss(struct capture *capture, const struct fact *fact);
