/* SPDX-License-Identifier: MIT */
/* Brings the daemon's model of a capture's code in line with files that it has not just written. */
#pragma once

#include "server/capture/code.h"
#include "store/roll.h"

/* Takes up what an earlier daemon knew. */
int restore_code(struct code *code, const struct history *history);

/* Follows a roll's switch, and takes the relocation's names. */
void restore_after_roll(struct code *code, struct relocation *relocation);
