/* SPDX-License-Identifier: MIT */
/*
 * The writer is a plugin, and the call that adds one is inline C++. But each linker of an LLJIT has
 * the plugin that registers unwind tables, so we take that one's method and run both.
 */
#include "llvm-jitlink.h"

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

#include "llvm-object.h"
#include "llvm-writer.h"
#include "loaded.h"
#include "system.h"
#include "vtable.h"

#define FIRST_VERSION 19
#define LAST_VERSION 22

/* CLASS::modifyPassConfig(MaterializationResponsibility &, LinkGraph &, PassConfiguration &) */
#define ADD_PASSES(class)                                                                          \
        "_ZN4llvm3orc" class "16modifyPassConfigERNS0_29MaterializationResponsibilityERNS_"        \
                             "7jitlink9LinkGraphERNS4_17PassConfigurationE"
/* CLASS::notifyMaterializing(MaterializationResponsibility &, LinkGraph &, JITLinkContext &,
 *                            MemoryBufferRef) */
#define SEE_OBJECT(class)                                                                          \
        "_ZN4llvm3orc" class "19notifyMaterializingERNS0_29MaterializationResponsibilityERNS_"     \
                             "7jitlink9LinkGraphERNS4_14JITLinkContextENS_15MemoryBufferRefE"
#define TABLE(class) "_ZTVN4llvm3orc" class "E"
#define LOCAL_EXECUTOR "26SelfExecutorProcessControl"
#define DEBUGGER_PLUGIN "24DebugObjectManagerPlugin"
#define DEBUGGER_PLUGIN_FROM_22 "20ELFDebugObjectPlugin"
#define UNWIND_PLUGIN "25EHFrameRegistrationPlugin"
#define WRITER_PLUGIN "17PerfSupportPlugin"
#define CONSTRUCT_WRITER                                                                           \
        "_ZN4llvm3orc" WRITER_PLUGIN "C1ERNS0_22ExecutorProcessControlENS0_12ExecutorAddrES4_S4_"  \
        "bb"
#define KEEP_NAMES "_ZN4llvm7jitlink18markAllSymbolsLiveERNS0_9LinkGraphE"
#define KEEP_LINES "_ZN4llvm3orc21preserveDebugSectionsERNS_7jitlink9LinkGraphE"

/* In a class's table, the methods follow an offset and the type. */
#define FIRST_METHOD 2

/* The start of an ExecutionSession. */
struct session {
        pthread_mutex_t mutex;
        bool is_open;
        struct {
                void **methods;
        } * executor;
};

/* An llvm::Error is returned in memory, as a structure of this size is on every machine. */
struct error {
        void *payload, *padding[2];
};

/* A MemoryBufferRef. */
struct buffer {
        const char *data;
        size_t size;
        const char *name;
        size_t name_length;
};

typedef void add_passes_function(void *plugin, void *responsibility, void *graph, void *passes);

static struct {
        add_passes_function *add_unwind_passes, *add_writer_passes;
        void (*construct_writer)(void *plugin, void *executor, void *start, void *end, void *write,
                                 bool lines, bool unwind_tables);
        void *start, *end, *write;
        struct error (*keep_names)(void *graph), (*keep_lines)(void *graph);
        const struct session *(*get_session)(void *responsibility);
        void **local_executor_table;
} llvm;

/* It is never destroyed, so it serves until the process exits. NULL for code in another process. */
static void *get_writer(const struct session *session)
{
        static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
        static max_align_t plugin[16]; /* it takes 56 bytes */
        static const struct session *served;

        pthread_mutex_lock(&mutex);
        if (!served && session->executor->methods == llvm.local_executor_table + FIRST_METHOD) {
                llvm_writer_claim_dump();
                /* Its unwind tables are not in the form that anything reads. */
                llvm.construct_writer(plugin, session->executor, llvm.start, llvm.end, llvm.write,
                                      true, false);
                served = session;
        }
        bool is_served = session == served;
        pthread_mutex_unlock(&mutex);
        return is_served ? plugin : NULL;
}

static void add_passes(void *plugin, void *responsibility, void *graph, void *passes)
{
        void *writer = get_writer(llvm.get_session(responsibility));

        llvm.add_unwind_passes(plugin, responsibility, graph, passes);
        if (writer)
                llvm.add_writer_passes(writer, responsibility, graph, passes);
}

/*
 * The linker would drop the lines, and the name of a static function that only its neighbours call.
 * To keep those is to keep all that is unused, whose imports would then have to exist.
 */
static void see_object(void *plugin, void *responsibility, void *graph, void *context,
                       struct buffer object)
{
        if (get_writer(llvm.get_session(responsibility)) &&
            llvm_object_can_be_kept_whole(object.data, object.size) &&
            !llvm.keep_names(graph).payload)
                llvm.keep_lines(graph);
}

static bool is_known_version(void)
{
        void (*get_version)(unsigned *major, unsigned *minor, unsigned *patch) =
                loaded_symbol("LLVMGetVersion");
        unsigned major = 0, minor, patch;

        if (get_version)
                get_version(&major, &minor, &patch);
        return major >= FIRST_VERSION && major <= LAST_VERSION;
}

static bool find_symbols(void)
{
        llvm.add_unwind_passes = loaded_symbol(ADD_PASSES(UNWIND_PLUGIN));
        llvm.add_writer_passes = loaded_symbol(ADD_PASSES(WRITER_PLUGIN));
        llvm.construct_writer = loaded_symbol(CONSTRUCT_WRITER);
        llvm.start = loaded_symbol("llvm_orc_registerJITLoaderPerfStart");
        llvm.end = loaded_symbol("llvm_orc_registerJITLoaderPerfEnd");
        llvm.write = loaded_symbol("llvm_orc_registerJITLoaderPerfImpl");
        llvm.keep_names = loaded_symbol(KEEP_NAMES);
        llvm.keep_lines = loaded_symbol(KEEP_LINES);
        llvm.get_session = loaded_symbol("LLVMOrcMaterializationResponsibilityGetExecutionSession");
        llvm.local_executor_table = loaded_symbol(TABLE(LOCAL_EXECUTOR));
        return llvm.add_unwind_passes && llvm.add_writer_passes && llvm.construct_writer &&
               llvm.start && llvm.end && llvm.write && llvm.keep_names && llvm.keep_lines &&
               llvm.get_session && llvm.local_executor_table;
}

void jitlink_add_writer(void)
{
        if (!is_known_version() || !find_symbols())
                return;

        /* The unwind plugin leaves notifyMaterializing() empty. One that has it shows its slot. */
        int slot = vtable_find_slot(TABLE(DEBUGGER_PLUGIN), SEE_OBJECT(DEBUGGER_PLUGIN));
        if (slot < 0)
                slot = vtable_find_slot(TABLE(DEBUGGER_PLUGIN_FROM_22),
                                        SEE_OBJECT(DEBUGGER_PLUGIN_FROM_22));
        vtable_override(TABLE(UNWIND_PLUGIN), slot, see_object);
        loaded_redirect_pointers(llvm.add_unwind_passes, add_passes);
}
