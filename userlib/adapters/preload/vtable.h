/* SPDX-License-Identifier: MIT */
/* The virtual methods of a runtime's C++ classes. Vtables and methods go by their symbols. */
#pragma once

/* -1 if it has no such method. */
int vtable_find_slot(const char *vtable, const char *method);

/* Returns the method that was there, or NULL if it changed nothing. */
void *vtable_override(const char *vtable, int slot, void *replacement);
