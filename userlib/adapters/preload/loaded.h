/* SPDX-License-Identifier: MIT */
/* The program and the libraries that are in this process. */
#pragma once

#include <limits.h>
#include <link.h>
#include <stdbool.h>

/* NULL if none exports it. */
void *loaded_symbol(const char *name);

/* Unlike that, this does not keep the library loaded for good: a web server reloads PHP. */
void *loaded_peek_symbol(const char *name);

/* By the file's name, without its directory. */
bool loaded_has_library(const char *name);

/* The name by which the program itself goes among the libraries. */
#define LOADED_PROGRAM ""

/* The name of the one that has this address. */
const char *loaded_library_at(const void *address);

/* The path that a file of this name has in this adapter's directory. */
bool loaded_path_beside_us(const char *name, char ret_path[PATH_MAX]);

/*
 * Makes a library's calls of an imported function go to `replacement`. NULL stands for the program
 * and every library but this one, and is safe only while no other thread can be in dlopen().
 * Returns whether any imports that name.
 */
bool loaded_redirect_imports(const char *library, const char *name, void *replacement);

/* Replaces each constant pointer to this function in the program or library that defines it. */
void loaded_redirect_pointers(void *function, void *replacement);

/* The program or a library. It is valid during the call of a visitor. */
struct loaded_object {
        const char *name; /* of its file, without the directory; "" for the program */
        const struct dl_phdr_info *info;
};

typedef void loaded_visitor(const struct loaded_object *object);

/* Another thread's dlopen() must not be under way. The second skips most that it has seen. */
void loaded_visit(loaded_visitor *visit);
void loaded_visit_new(loaded_visitor *visit);

bool loaded_needs(const struct loaded_object *object, const char *soname);
bool loaded_imports(const struct loaded_object *object, const char *name);

/* Returns whether it imports that name. */
bool loaded_redirect_in(const struct loaded_object *object, const char *name, void *replacement);

bool loaded_holds(const struct loaded_object *object, const void *address, size_t size);

/* The first match among its initialised data that may have pointers, or NULL. */
const void *loaded_find_constant(const struct loaded_object *object, size_t size,
                                 bool (*matches)(const void *, const struct loaded_object *));

/* Also where that is read-only. */
void loaded_store_pointer(const struct loaded_object *object, const void *place, void *value);
