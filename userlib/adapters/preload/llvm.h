/* SPDX-License-Identifier: MIT */
#pragma once

#include "command.h"

void llvm_switch_on(struct command *command);

/* Removes the directories that LLVM has made for a dump at this path. */
void llvm_tidy(const char *path);
