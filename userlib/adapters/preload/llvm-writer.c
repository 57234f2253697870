/* SPDX-License-Identifier: MIT */
#include "llvm-writer.h"

#include <fnmatch.h>
#include <libgen.h>
#include <string.h>
#include <unistd.h>

#include "adapters/runtimes.h"
#include "command.h"
#include "daemon.h"
#include "dump.h"

#define PARENT_DIRECTORY "*.debug/jit/"
#define OWN_DIRECTORY PARENT_DIRECTORY "llvm-IR-jit-*"

static _Atomic bool claimed, diverted, is_llvms;

void llvm_writer_claim_dump(void)
{
        daemon_claim_dump();
        claimed = true;
}

bool llvm_writer_can_spare(const char *directory)
{
        return claimed && !diverted &&
               (fnmatch(PARENT_DIRECTORY, directory, 0) == 0 ||
                fnmatch(OWN_DIRECTORY, directory, 0) == 0) &&
               daemon_may_serve();
}

/* Without the variable, it speaks another of Intel's APIs. */
bool llvm_writer_use_intel_api(const char *library)
{
        if (!itt_collector_is_ours())
                return false;
        command_feign_variable(library, "INTEL_JIT_BACKWARD_COMPATIBILITY");
        return true;
}

void llvm_writer_on_diversion(const char *path)
{
        const char *directory = dirname(strdupa(path));

        diverted = true;
        is_llvms = fnmatch(OWN_DIRECTORY, directory, 0) == 0;
        if (!claimed && is_llvms)
                rmdir(directory);
}

/*
 * Its clock is always the monotonic one, but for JITLink in LLVM 19 it leaves the flags undefined.
 * A program that has LLVM may also have a writer of its own.
 */
uint64_t llvm_writer_header_flags(void)
{
        return is_llvms ? DUMP_FLAG_LINES_SHIFTED : 0;
}
