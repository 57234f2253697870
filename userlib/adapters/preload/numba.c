/* SPDX-License-Identifier: MIT */
/*
 * numba's own switch for profilers also turns on debug information, which changes what it compiles.
 * So we add a listener to each engine that its binding for LLVM, llvmlite, makes through ctypes.
 */
#include <dlfcn.h>

#include "adapters/runtimes.h"
#include "daemon.h"
#include "llvm-listener.h"
#include "llvm-writer.h"
#include "runtime.h"

#define CREATE_ENGINE "LLVMPY_CreateMCJITCompiler"
#define ADD_INTEL_LISTENER "LLVMPY_EnableJITEvents"

/* It has three or four arguments, by the version, and none is a float. */
typedef void *create_function(void *, void *, void *, void *, void *, void *);

static void *llvmlite;
static create_function *llvmlite_create_engine;
static bool (*llvmlite_add_intel_listener)(void *engine); /* false if LLVM was built without */
static bool is_intel_api_ours;
static void *_Atomic served;

static void *create_engine(void *a, void *b, void *c, void *d, void *e, void *f)
{
        void *engine = llvmlite_create_engine(a, b, c, d, e, f);

        if (engine && is_intel_api_ours && llvmlite_add_intel_listener(engine))
                served = engine;
        else if (engine)
                llvm_listener_add(llvmlite, engine);
        return engine;
}

/* With its own switch, numba asks right after it has made the engine. */
static bool add_intel_listener(void *engine)
{
        return engine == served || llvmlite_add_intel_listener(engine);
}

static void *stand_in(void *library, const char *name)
{
        bool creates = strcmp(name, CREATE_ENGINE) == 0;

        if ((!creates && strcmp(name, ADD_INTEL_LISTENER) != 0) || !daemon_may_serve())
                return NULL;

        llvmlite = library;
        llvmlite_create_engine = dlsym(library, CREATE_ENGINE);
        llvmlite_add_intel_listener = dlsym(library, ADD_INTEL_LISTENER);
        if (!llvmlite_create_engine || !llvmlite_add_intel_listener)
                return NULL;
        return creates ? (void *)create_engine : (void *)add_intel_listener;
}

static void switch_on(struct command *command)
{
        is_intel_api_ours = llvm_writer_use_intel_api(NUMBA_LIBRARY);
}

const struct runtime preload_numba = {
        .library = NUMBA_LIBRARY,
        .switch_on = switch_on,
        .stand_in = stand_in,
        .never_flushes = true, /* a dump in this process is CPython's */
};
