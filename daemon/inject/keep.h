/* SPDX-License-Identifier: MIT */
/* Keeps the histories beside the ELF files, so that the output needs no capture. */
#pragma once

#include "inject/code.h"

/* The arrays are as for code_place(). The path is the caller's to free, even after a failure. */
int keep_histories(const struct symbolizer *symbolizer, const struct hits *hits,
                   const struct code *code, bool unwound, const struct objects_request *request,
                   char **ret_path, struct error *error);
