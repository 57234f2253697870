/* SPDX-License-Identifier: MIT */
/*
 * A backend gives its JIT LLVM's jitdump writer if jit_profiling_support is on while it makes the
 * JIT. We turn it on for just that call, so the setting keeps its value wherever that came from.
 */
#include <sys/mman.h>

#include "daemon.h"
#include "llvm-writer.h"
#include "loaded.h"
#include "runtime.h"
#include "spool.h"

#define PROVIDER "llvmjit.so"
#define CREATE_JIT "LLVMOrcCreateLLJIT"

static void *(*llvm_create_jit)(void **ret_jit, void *builder);
static void *(*get_writer)(void);
static bool *setting;

static void *create_jit(void **ret_jit, void *builder)
{
        bool users = *setting;

        if (!users) {
                llvm_writer_claim_dump();
                /* The backend would not check that there is one. */
                *setting = get_writer() != NULL;
        }

        void *error = llvm_create_jit(ret_jit, builder);
        *setting = users;
        return error;
}

/* A query's code is unmapped as it ends, which LLVM's writer does not say. There is one thread. */
static int unmap(void *address, size_t size)
{
        int r = munmap(address, size);

        if (r == 0)
                spool_unmap((uintptr_t)address, size, 0);
        return r;
}

static void switch_on(struct command *command)
{
        llvm_create_jit = loaded_symbol(CREATE_JIT);
        get_writer = loaded_symbol(LLVM_GET_WRITER);
        setting = loaded_symbol("jit_profiling_support");
        if (!llvm_create_jit || !get_writer || !setting || !daemon_may_serve())
                return;

        loaded_redirect_imports(PROVIDER, CREATE_JIT, create_jit);
        loaded_redirect_imports(loaded_library_at(llvm_create_jit), "munmap", unmap);
}

const struct runtime preload_postgresql = {
        .library = PROVIDER,
        .cue_suffix = "/llvmjit_types.bc",
        .switch_on = switch_on,
        .on_diversion = llvm_writer_on_diversion,
        .header_flags = llvm_writer_header_flags,
};
