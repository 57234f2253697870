/* SPDX-License-Identifier: MIT */
/* What HotSpot knows about code and methods, and JVMTI does not tell. */
#pragma once

#include <jvmti.h>
#include <stdbool.h>

#include "relocations.h"

#define TIER_MAX 4

/* Call it before any event is enabled. */
void layout_init(jvmtiEnv *jvmti);
bool layout_is_known(void);

/* Call these two within the code's event. They give HOTSPOT_UNKNOWN rather than a guess. */
struct hotspot_frame layout_compiled(const void *code, jint *announced); /* may add to the size */
struct hotspot_frame layout_stub(const void *code, size_t size);

/* Likewise, for code that is HOTSPOT_COMPILED. The table is empty if it cannot be found. */
struct relocations layout_relocations(const void *code);

/* The rest needs a known layout. This Method * changes at a redefinition, and is 0 once unloaded.
 */
uintptr_t layout_method(jmethodID id);

/* The caller holds a reference to the class. NULL unless the method has `size` bytes of them. */
const void *layout_bytecodes(jmethodID id, uintptr_t method, size_t size);
