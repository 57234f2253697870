/* SPDX-License-Identifier: MIT */
/*
 * A listener of our own for an MCJIT whose LLVM has none that serves. LLVM's jitdump writer would
 * compete with CPython's for the process's one dump, and lose its children's code.
 */
#pragma once

/* `library` is a handle through which dlsym() finds LLVM. Without that, this does nothing. */
void llvm_listener_add(void *library, void *engine);
