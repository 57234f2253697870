/* SPDX-License-Identifier: MIT */
/*
 * lli gives LLVM's jitdump writer to its engine only under MCJIT, which cannot run all that the
 * default, ORC, can. So where lli gives ORC its listener for GDB, we add the writer. That
 * is with RuntimeDyld; JITLink takes no listeners.
 */
#include "adapters/runtimes.h"
#include "daemon.h"
#include "llvm-jitlink.h"
#include "llvm-writer.h"
#include "loaded.h"
#include "runtime.h"

/* Only a build with the writer has this. conda-forge's has Intel's listener instead. */
#define CREATE_WRITER "_ZN4llvm16JITEventListener26createPerfJITEventListenerEv"
/* llvm::orc::RTDyldObjectLinkingLayer::registerJITEventListener(JITEventListener &) */
#define REGISTER_LISTENER                                                                          \
        "_ZN4llvm3orc24RTDyldObjectLinkingLayer24registerJITEventListenerERNS_16JITEventListenerE"

static void (*register_listener)(void *layer, void *listener);
static void *(*get_writer)(void); /* one for the process; NULL if LLVM was built without */

static void register_with_writer(void *layer, void *listener)
{
        static const void *served;

        llvm_writer_claim_dump();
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
        get_writer = loaded_symbol(LLVM_GET_WRITER);
        if (register_listener && get_writer)
                loaded_redirect_imports(LOADED_PROGRAM, REGISTER_LISTENER, register_with_writer);
        if (!loaded_symbol(CREATE_WRITER))
                llvm_writer_use_intel_api(loaded_library_at(get_writer));
        jitlink_add_writer();

        /* MCJIT writes a dump unasked. Only a user who names a place for it wants it. */
        if (!command_variable("JITDUMPDIR"))
                llvm_writer_claim_dump();
}

const struct runtime preload_llvm = {
        .symbol = LLVM_GET_WRITER,
        .switch_on = switch_on,
        .on_diversion = llvm_writer_on_diversion,
        .header_flags = llvm_writer_header_flags,
};
