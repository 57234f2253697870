/* SPDX-License-Identifier: MIT */
/*
 * Finds each module's PDB, and keeps it. Only the process itself opens these paths, so they are
 * those of its root, and are opened with its rights.
 */
#pragma once

#include "clr.h"
#include "pdb.h"

/* As pdb_read_method(). The module must stay loaded meanwhile. */
bool symbols_read_method(struct clr_info *runtime, uintptr_t module, uint32_t token,
                         struct sequence_points *ret);
