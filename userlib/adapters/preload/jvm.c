/* SPDX-License-Identifier: MIT */
/*
 * Starts the JVMTI agent as soon as JNI_CreateJavaVM() has made a JVM, and before the program runs
 * in it. An option would not do: a JVM announces those from its environment, shows all of them to
 * the program, and refuses to start with an agent while it archives classes.
 */
#include <dlfcn.h>
#include <limits.h>
#include <stdint.h>

#include "adapters/runtimes.h"
#include "libraries.h"
#include "loaded.h"
#include "runtime.h"
#include "system.h"

#define LIBRARY "libjvm.so"
#define CREATE "JNI_CreateJavaVM"
#define ON_LOAD "Agent_OnLoad"
#define FRAME_POINTER_FLAG "PreserveFramePointer"

/* JavaVMOption and JavaVMInitArgs of the JNI specification, so that this builds without a JDK. */
struct option {
        const char *text;
        void *extra;
};

struct arguments {
        int32_t version;
        int32_t n_options;
        struct option *options;
        uint8_t ignore_unrecognized;
};

typedef int32_t create_function(void **vm, void **jni, struct arguments *arguments);
typedef int32_t agent_function(void *vm, char *options, void *reserved);

static create_function *_Atomic jvm_create;
static agent_function *_Atomic other_on_load;
static atomic_bool created;

/* If the agent cannot be loaded, the JVM runs without. */
static void start_agent(const char *entry, void *vm)
{
        UNNOTICED;
        char path[PATH_MAX];

        if (!loaded_path_beside_us(JVM_AGENT, path))
                return;

        /* A copy that the user's own option has loaded counts, or code would be reported twice. */
        void *agent = dlopen(JVM_AGENT, RTLD_NOW | RTLD_NOLOAD) ?: dlopen(path, RTLD_NOW);
        agent_function *start = agent ? dlsym(agent, entry) : NULL;

        dlerror();
        if (start)
                start(vm, NULL, NULL);
}

/*
 * A Java agent runs inside JNI_CreateJavaVM(), and what is compiled for it stays in use. That code
 * has exact lines only if our agent is there already, so it starts along with the user's first.
 */
static int32_t on_load(void *vm, char *options, void *reserved)
{
        start_agent(ON_LOAD, vm);
        return other_on_load(vm, options, reserved);
}

/* The user's choice wins: ours is the first argument, and only this variable comes earlier. */
static int32_t create_with_frame_pointers(void **vm, void **jni, struct arguments *theirs)
{
        bool chosen = strstr(getenv("JAVA_TOOL_OPTIONS") ?: "", FRAME_POINTER_FLAG);
        struct arguments ours = *theirs;

        ours.n_options++;
        ours.options = chosen ? NULL : calloc((size_t)ours.n_options, sizeof(*ours.options));
        if (!ours.options)
                return jvm_create(vm, jni, theirs);

        ours.options[0].text = "-XX:+" FRAME_POINTER_FLAG;
        for (int32_t i = 0; i < theirs->n_options; i++)
                ours.options[i + 1] = theirs->options[i];

        int32_t result = jvm_create(vm, jni, &ours);
        free(ours.options);
        return result;
}

static int32_t create(void **vm, void **jni, struct arguments *arguments)
{
        created = true;
        if (!jvm_create)
                jvm_create = dlsym(dlopen(LIBRARY, RTLD_LAZY | RTLD_NOLOAD), CREATE);

        int32_t result = variable_is_on(CALL_STACKS_VARIABLE)
                                 ? create_with_frame_pointers(vm, jni, arguments)
                                 : jvm_create(vm, jni, arguments);
        if (result == 0)
                start_agent("Agent_OnAttach", *vm);
        return result;
}

/* For a function of the JVM or of an agent. */
static void *stand_in(void *library, const char *name)
{
        void *found;

        if (!created && strcmp(name, CREATE) == 0 && (found = dlsym(library, name))) {
                jvm_create = found;
                return create;
        }
        if (created && !other_on_load && strcmp(name, ON_LOAD) == 0 &&
            (found = dlsym(library, name))) {
                other_on_load = found;
                return on_load;
        }
        return NULL;
}

static void watch_libraries(void)
{
        if (created || !loaded_has_library(LIBRARY))
                return;

        UNNOTICED;
        loaded_redirect_imports(NULL, CREATE, create);
        libraries_watch_lookups(NULL);
}

/* The agent reports by itself, so nothing here identifies a JVM. */
const struct runtime preload_jvm = {
        .watch_libraries = watch_libraries,
        .stand_in = stand_in,
};
