/* SPDX-License-Identifier: MIT */
/* Julia gives its JIT LLVM's jitdump writer if a variable is set as it starts. */
#include <dlfcn.h>
#include <fnmatch.h>
#include <string.h>

#include "daemon.h"
#include "libraries.h"
#include "llvm-writer.h"
#include "loaded.h"
#include "pcre2.h"
#include "records.h"
#include "runtime.h"

#define SWITCH "ENABLE_JITPROFILING"

/* llvm::sys::Memory::InvalidateInstructionCache(const void *, size_t) */
#define FLUSH_CACHE "_ZN4llvm3sys6Memory26InvalidateInstructionCacheEPKvm"

/* Each release changes the ends of their names. */
static const char *compiler_path, *core_path;
static void (*llvm_flush_cache)(const void *address, size_t size);

/* libjulia has loaded its compiler by now. */
static void switch_on(struct command *command)
{
        if (command_variable(SWITCH) || !daemon_may_serve())
                return;
        llvm_writer_claim_dump();
        command_feign_variable(NULL, SWITCH);
}

static void note_path(const struct loaded_object *object)
{
        if (fnmatch("libjulia-codegen*", object->name, 0) == 0)
                compiler_path = object->info->dlpi_name;
        if (fnmatch("libjulia-internal*", object->name, 0) == 0)
                core_path = object->info->dlpi_name;
}

static void flush_cache(const void *address, size_t size)
{
        llvm_flush_cache(address, size);
        records_look_for_code();
}

/*
 * Julia 1.12 links in a buffer, and copies a function into place only with the last of those that
 * are linked together. LLVM's writer has read it by then. The flush follows the copy.
 */
static void await_copies(void)
{
        void *compiler = dlopen(compiler_path, RTLD_LAZY | RTLD_NOLOAD);

        llvm_flush_cache = compiler ? dlsym(compiler, FLUSH_CACHE) : NULL;
        dlerror();
        if (llvm_flush_cache &&
            loaded_redirect_imports(basename(compiler_path), FLUSH_CACHE, flush_cache))
                records_await_code();
}

static void on_diversion(const char *path)
{
        llvm_writer_on_diversion(path);
        loaded_visit(note_path);
        if (compiler_path)
                await_copies();

        /* That is how ccall finds PCRE2. */
        if (core_path)
                libraries_watch_lookups(basename(core_path));
}

const struct runtime preload_julia = {
        .symbol = "jl_eval_string",
        .switch_on = switch_on,
        .on_diversion = on_diversion,
        .stand_in = pcre2_stand_in,
        .header_flags = llvm_writer_header_flags,
};
