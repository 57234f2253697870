/* SPDX-License-Identifier: MIT */
/* Gives LLVM's jitdump writer to a program that links with JITLink, and never asks for one. */
#pragma once

/* Call it before the program links anything. Versions that we do not know are left alone. */
void jitlink_add_writer(void);
