/* SPDX-License-Identifier: MIT */
/*
 * LLVM's jitdump writers, which several runtimes have. Before they open their dump, they make
 * ~/.debug/jit/llvm-IR-jit-DATE-RANDOM/ for it, or the same under $JITDUMPDIR.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Returns the process's listener for RuntimeDyld, or NULL if LLVM was built without. */
#define LLVM_GET_WRITER "LLVMCreatePerfJITEventListener"

/* For a dump that only we have asked for. Its directories are then never made. */
void llvm_writer_claim_dump(void);
bool llvm_writer_can_spare(const char *directory);

/* Has the listener for Intel's JIT Profiling API in that library report to our collector. */
bool llvm_writer_use_intel_api(const char *library);

/* These two are for a struct runtime. */
void llvm_writer_on_diversion(const char *path);
uint64_t llvm_writer_header_flags(void);
