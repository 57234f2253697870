/* SPDX-License-Identifier: MIT */
/*
 * The JVMTI agent's life. It prints nothing, and whatever fails in it, the JVM runs on. The handle
 * is never closed, since events may arrive until the process ends.
 */
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <unistd.h>

#include "adapters/agent/handover.h"
#include "adapters/agent/replay.h"
#include "adapters/agent/thread.h"
#include "adapters/runtimes.h"
#include "classes.h"
#include "layout.h"
#include "report.h"
#include "system.h"

#define POLL_INTERVAL_US 500000
#define EXIT_FLUSH_MS 100

static struct {
        atomic_bool started;
        JavaVM *vm;
        jvmtiEnv *jvmti;
        struct jitdump *_Atomic jitdump;
        bool redirectable;         /* the handle goes by handover_socket_path() */
        pthread_mutex_t send_lock; /* held from a poll until the code that it asks for is sent */
        pthread_mutex_t life_lock; /* holds off the JVM's death while a thread joins it */
        bool dead;
        atomic_bool call_stacks; /* are wanted */
        bool follows_classes;    /* under send_lock */
} agent = { .send_lock = PTHREAD_MUTEX_INITIALIZER, .life_lock = PTHREAD_MUTEX_INITIALIZER };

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

static JNIEnv *current_jni(void)
{
        void *jni;

        return (*agent.vm)->GetEnv(agent.vm, &jni, JNI_VERSION_1_6) == JNI_OK ? jni : NULL;
}

static bool send_classes(void)
{
        JNIEnv *jni = current_jni();

        return !agent.follows_classes || (jni && classes_report_all(agent.jvmti, jni));
}

static bool send_redefined_classes(void)
{
        return classes_report_redefined(agent.jvmti, current_jni());
}

static bool send_all(void)
{
        bool complete = report_existing_code(agent.jvmti);

        return send_classes() && complete;
}

/* Begins to, if call stacks are wanted. Returns whether it has just begun. */
static bool follow_classes(void)
{
        if (!agent.call_stacks || agent.follows_classes || !layout_is_known())
                return false;

        agent.follows_classes = (*agent.jvmti)
                                        ->SetEventNotificationMode(agent.jvmti, JVMTI_ENABLE,
                                                                   JVMTI_EVENT_CLASS_PREPARE,
                                                                   NULL) == JVMTI_ERROR_NONE;
        return agent.follows_classes;
}

static bool send_in_jvm(bool (*send)(void))
{
        if (!join_jvm())
                return false;

        bool complete = send();
        (*agent.vm)->DetachCurrentThread(agent.vm);
        return complete;
}

/* A warm JVM has no events to poll from. Java sees this thread only while it sends code again. */
static void *watch_for_daemon(void *unused)
{
        struct replay replay = { 0 };

        pthread_setname_np(pthread_self(), "jitdump");
        for (;;) {
                pthread_mutex_lock(&agent.send_lock);
                handover_follow_daemon();
                if (replay_poll(&replay, agent.jitdump) && !send_in_jvm(send_all))
                        replay_owe(&replay);
                if (classes_poll() && !send_in_jvm(send_redefined_classes))
                        replay_owe(&replay);
                pthread_mutex_unlock(&agent.send_lock);
                usleep(POLL_INTERVAL_US);
        }
        return NULL;
}

static void heed_call_stacks(void)
{
        pthread_mutex_lock(&agent.send_lock);
        if (follow_classes())
                send_classes();
        pthread_mutex_unlock(&agent.send_lock);
}

static void JNICALL on_vm_init(jvmtiEnv *jvmti, JNIEnv *jni, jthread thread)
{
        /* Stubs are reported from the very start, but not the methods compiled while booting. */
        report_existing_methods(jvmti);
        heed_call_stacks();
        thread_start(watch_for_daemon);
}

static void JNICALL on_vm_death(jvmtiEnv *jvmti, JNIEnv *jni)
{
        pthread_mutex_lock(&agent.life_lock);
        agent.dead = true;
        pthread_mutex_unlock(&agent.life_lock);

        /* samply reads a dump for the last time when the process exits. */
        jitdump_flush(agent.jitdump, EXIT_FLUSH_MS);
}

static bool open_handle(void)
{
        struct jitdump_options options = { .size = sizeof(options),
                                           .runtime = "jvm",
                                           .socket_path = handover_socket_path() };
        struct jitdump *handle;

        if (jitdump_open(&options, &handle) < 0)
                return false;
        agent.jitdump = handle;
        agent.redirectable = options.socket_path != NULL;
        report_to(handle);
        return true;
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
        jvmtiCapabilities wanted = { .can_get_source_file_name = 1,
                                     .can_get_line_numbers = 1,
                                     .can_get_bytecodes = 1 };
        jvmtiEventCallbacks callbacks = { .VMInit = on_vm_init,
                                          .VMDeath = on_vm_death,
                                          .ClassPrepare = classes_on_prepare };

        if ((*jvmti)->AddCapabilities(jvmti, &needed) != JVMTI_ERROR_NONE ||
            (!agent.jitdump && !open_handle()))
                return false;
        (*jvmti)->AddCapabilities(jvmti, &wanted);

        layout_init(jvmti);
        report_init(&callbacks);
        jvmtiError error = (*jvmti)->SetEventCallbacks(jvmti, &callbacks, sizeof(callbacks));
        for (size_t i = 0; i < N_ELEMENTS(events) && error == JVMTI_ERROR_NONE; i++)
                error = (*jvmti)->SetEventNotificationMode(jvmti, JVMTI_ENABLE, events[i], NULL);
        return error == JVMTI_ERROR_NONE;
}

static bool has_option(const char *options, const char *name)
{
        size_t length = strlen(name);

        for (const char *at = options; at && (at = strstr(at, name)); at += length)
                if ((at == options || at[-1] == ',') && (!at[length] || at[length] == ','))
                        return true;
        return false;
}

static jint start(JavaVM *vm, const char *options, bool running)
{
        if (variable_is_on(CALL_STACKS_VARIABLE) || has_option(options, JVM_CALL_STACKS_OPTION))
                agent.call_stacks = true;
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
                thread_start(watch_for_daemon);
        }
        return result;
}

/* An agent that was loaded some other way keeps its own daemon for as long as it has one. */
static bool adopt_handed_daemon(void)
{
        struct jitdump_status status = { .size = sizeof(status) };

        if (agent.redirectable || jitdump_get_status(agent.jitdump, &status) < 0)
                return false;

        bool orphaned = status.state == JITDUMP_STATE_NO_DAEMON ||
                        (status.state == JITDUMP_STATE_WAITING &&
                         (status.error == -ENOENT || status.error == -ECONNREFUSED));
        return orphaned && open_handle();
}

/* All earlier code is sent by the time this returns. */
static void catch_up(struct handover *handover)
{
        pthread_mutex_lock(&agent.send_lock);
        bool adopted = adopt_handed_daemon();
        if (handover_await_daemon(handover, agent.jitdump) || adopted) {
                follow_classes();
                send_all();
        }
        pthread_mutex_unlock(&agent.send_lock);
}

JNIEXPORT jint JNICALL Agent_OnLoad(JavaVM *vm, char *options, void *reserved)
{
        /* Any other answer would end the JVM. */
        start(vm, options, false);
        return JNI_OK;
}

JNIEXPORT jint JNICALL Agent_OnAttach(JavaVM *vm, char *options, void *reserved)
{
        struct handover handover;

        int offered = handover_begin(&handover, options);
        if (offered < 0)
                return JNI_ERR;

        jint result = start(vm, options, true);
        if (offered && result == JNI_OK)
                catch_up(&handover);
        if (result == JNI_OK)
                heed_call_stacks();
        handover_finish(&handover, result == JNI_OK ? agent.jitdump : NULL);
        return result;
}
