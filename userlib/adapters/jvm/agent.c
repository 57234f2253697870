/* SPDX-License-Identifier: MIT */
/*
 * The JVMTI agent's life. It prints nothing, and whatever fails in it, the JVM runs on. The handle
 * is never closed, since events may arrive until the process ends.
 */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <unistd.h>

#include "report.h"

#define POLL_INTERVAL_US 500000
#define EXIT_FLUSH_MS 100

static struct {
        atomic_bool started;
        JavaVM *vm;
        jvmtiEnv *jvmti;
        struct jitdump *jitdump;
        pthread_mutex_t life_lock; /* holds off the JVM's death while a thread joins it */
        bool dead;
} agent = { .life_lock = PTHREAD_MUTEX_INITIALIZER };

static bool join_jvm(void)
{
        JavaVMAttachArgs arguments = { .version = JNI_VERSION_1_6, .name = (char *)"jitdump" };
        void *jni;

        pthread_mutex_lock(&agent.life_lock);
        bool joined = !agent.dead && (*agent.vm)->AttachCurrentThreadAsDaemon(agent.vm, &jni,
                                                                              &arguments) == JNI_OK;
        pthread_mutex_unlock(&agent.life_lock);
        return joined;
}

/* A warm JVM has no events to poll from. Java sees this thread only while it sends code again. */
static void *watch_for_daemon(void *unused)
{
        bool due = false;

        pthread_setname_np(pthread_self(), "jitdump");
        for (;;) {
                due |= jitdump_poll(agent.jitdump) == 1;
                if (due && join_jvm()) {
                        report_existing_code(agent.jvmti);
                        (*agent.vm)->DetachCurrentThread(agent.vm);
                        due = false;
                }
                usleep(POLL_INTERVAL_US);
        }
        return NULL;
}

static void start_watching(void)
{
        sigset_t all, before;
        pthread_t thread;

        /* Signals are the JVM's business. It unblocks those that it needs when a thread joins. */
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &before);
        if (pthread_create(&thread, NULL, watch_for_daemon, NULL) == 0)
                pthread_detach(thread);
        pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void JNICALL on_vm_init(jvmtiEnv *jvmti, JNIEnv *jni, jthread thread)
{
        /* Stubs are reported from the very start, but not the methods compiled while booting. */
        report_existing_methods(jvmti);
        start_watching();
}

static void JNICALL on_vm_death(jvmtiEnv *jvmti, JNIEnv *jni)
{
        pthread_mutex_lock(&agent.life_lock);
        agent.dead = true;
        pthread_mutex_unlock(&agent.life_lock);

        /* samply reads a dump for the last time when the process exits. */
        jitdump_flush(agent.jitdump, EXIT_FLUSH_MS);
}

static bool subscribe(jvmtiEnv *jvmti)
{
        static const jvmtiEvent events[] = {
                JVMTI_EVENT_VM_INIT,
                JVMTI_EVENT_VM_DEATH,
                JVMTI_EVENT_DYNAMIC_CODE_GENERATED,
                JVMTI_EVENT_COMPILED_METHOD_UNLOAD,
                JVMTI_EVENT_COMPILED_METHOD_LOAD,
        };
        jvmtiCapabilities needed = { .can_generate_compiled_method_load_events = 1 };
        jvmtiCapabilities wanted = { .can_get_source_file_name = 1, .can_get_line_numbers = 1 };
        jvmtiEventCallbacks callbacks = { .VMInit = on_vm_init, .VMDeath = on_vm_death };
        struct jitdump_options options = { .size = sizeof(options), .runtime = "jvm" };

        if ((*jvmti)->AddCapabilities(jvmti, &needed) != JVMTI_ERROR_NONE ||
            (!agent.jitdump && jitdump_open(&options, &agent.jitdump) < 0))
                return false;
        (*jvmti)->AddCapabilities(jvmti, &wanted);

        report_init(agent.jitdump, &callbacks);
        jvmtiError error = (*jvmti)->SetEventCallbacks(jvmti, &callbacks, sizeof(callbacks));
        for (size_t i = 0; i < sizeof(events) / sizeof(*events) && error == JVMTI_ERROR_NONE; i++)
                error = (*jvmti)->SetEventNotificationMode(jvmti, JVMTI_ENABLE, events[i], NULL);
        return error == JVMTI_ERROR_NONE;
}

static jint start(JavaVM *vm, bool running)
{
        if (atomic_exchange(&agent.started, true))
                return JNI_OK;

        agent.vm = vm;
        jint result = (*vm)->GetEnv(vm, (void **)&agent.jvmti, JVMTI_VERSION_1_0);
        if (result == JNI_OK && !subscribe(agent.jvmti)) {
                (*agent.jvmti)->DisposeEnvironment(agent.jvmti);
                result = JNI_ERR;
        }

        if (result != JNI_OK) {
                atomic_store(&agent.started, false);
        } else if (running) {
                report_existing_code(agent.jvmti);
                start_watching();
        }
        return result;
}

JNIEXPORT jint JNICALL Agent_OnLoad(JavaVM *vm, char *options, void *reserved)
{
        /* Any other answer would end the JVM. */
        start(vm, false);
        return JNI_OK;
}

JNIEXPORT jint JNICALL Agent_OnAttach(JavaVM *vm, char *options, void *reserved)
{
        return start(vm, true);
}
