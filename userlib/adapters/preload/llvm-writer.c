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

static _Atomic bool claimed, diverted;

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
        if (!claimed && fnmatch(OWN_DIRECTORY, directory, 0) == 0)
                rmdir(directory);
}

uint64_t llvm_writer_header_flags(void)
{
        return DUMP_FLAG_LINES_SHIFTED;
}
