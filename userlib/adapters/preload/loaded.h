/* SPDX-License-Identifier: MIT */
/* The program and the libraries that are in this process. */
#pragma once

#include <stdbool.h>

/* NULL if none exports it. */
void *loaded_symbol(const char *name);

/* By the file's name, without its directory. */
bool loaded_has_library(const char *name);

/* The name by which the program itself goes among the libraries. */
#define LOADED_PROGRAM ""

/* The name of the one that has this address. */
const char *loaded_library_at(const void *address);

/* Makes the program's own calls of a library's function go to `replacement`. */
void loaded_redirect_import(const char *name, void *replacement);

/*
 * The same for the calls of the library of that name. NULL stands for the program and every library
 * but this one, and is safe only while no other thread can be in dlopen().
 */
void loaded_redirect_imports(const char *library, const char *name, void *replacement);

/* Replaces each constant pointer to this function in the program or library that defines it. */
void loaded_redirect_pointers(void *function, void *replacement);
