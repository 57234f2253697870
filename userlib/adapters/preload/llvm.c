/* SPDX-License-Identifier: MIT */
/*
 * lli gives LLVM's jitdump writer to its engine only under MCJIT, which cannot run all that the
 * default, ORC, can. So where lli gives ORC its listener for GDB, we add the writer.
 */
#include <fnmatch.h>
#include <limits.h>
#include <unistd.h>

#include "adapters/runtimes.h"
#include "daemon.h"
#include "loaded.h"
#include "runtime.h"

#define GET_WRITER "LLVMCreatePerfJITEventListener"
/* llvm::orc::RTDyldObjectLinkingLayer::registerJITEventListener(JITEventListener &) */
#define REGISTER_LISTENER                                                                          \
        "_ZN4llvm3orc24RTDyldObjectLinkingLayer24registerJITEventListenerERNS_16JITEventListenerE"

static void (*register_listener)(void *layer, void *listener);
static void *(*get_writer)(void); /* one for the process; NULL if LLVM was built without */

static char own_directory[PATH_MAX];

static void register_with_writer(void *layer, void *listener)
{
        static const void *served;

        daemon_claim_dump();
        void *writer = get_writer();
        if (listener != writer)
                register_listener(layer, listener);
        if (writer && layer != served)
                register_listener(layer, writer);
        served = layer;
}

static void switch_on(struct command *command)
{
        if (!command_is(command, PATTERNS(LLI_PROGRAMS)) || !daemon_may_serve())
                return;

        register_listener = loaded_symbol(REGISTER_LISTENER);
        get_writer = loaded_symbol(GET_WRITER);
        if (register_listener && get_writer)
                loaded_redirect_import(REGISTER_LISTENER, register_with_writer);

        /* LLVM makes this, and three levels below it, before it opens the dump. */
        if (!command_variable("JITDUMPDIR")) {
                snprintf(own_directory, sizeof(own_directory), "%s/jitdump-%d",
                         command_variable("TMPDIR") ?: "/tmp", getpid());
                daemon_claim_dump();
                command_lend_variable("JITDUMPDIR", "%s", own_directory);
        }
}

static void remove_directories(const char *path)
{
        size_t own = strlen(own_directory);
        bool is_ours = own > 0 && strncmp(path, own_directory, own) == 0;
        char directory[PATH_MAX];

        snprintf(directory, sizeof(directory), "%s", path);
        for (char *slash; (slash = strrchr(directory, '/'));) {
                *slash = '\0';
                if (is_ours ? strlen(directory) < own
                            : fnmatch("llvm-IR-jit-*", basename(directory), 0) != 0)
                        break;
                rmdir(directory);
        }
}

const struct runtime preload_llvm = {
        .symbol = GET_WRITER,
        .switch_on = switch_on,
        .on_diversion = remove_directories,
};
