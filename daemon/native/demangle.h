/* SPDX-License-Identifier: MIT */
#pragma once

/* A new string, or NULL: a name of C++ or Rust without parameters or hash, and any other as it is.
 */
char *demangle(const char *name);
