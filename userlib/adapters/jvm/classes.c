/* SPDX-License-Identifier: MIT */
/*
 * JVMTI tells of a redefinition only before it happens, and only for capabilities that change how
 * the JVM loads and compiles. But all methods of the class move, so we watch one of each class.
 *
 * An unloaded class needs no report: nothing runs there until another class has its addresses.
 */
#include "classes.h"

#include <stdlib.h>

#include "layout.h"
#include "names.h"
#include "report.h"
#include "system.h"

struct witness {
        jmethodID id;
        uintptr_t method; /* as it was reported */
};

struct witnesses {
        struct witness *items;
        size_t count, capacity;
};

static pthread_mutex_t watched_lock = PTHREAD_MUTEX_INITIALIZER;
static struct witnesses watched, redefined;
static uint64_t last_poll, redefined_after;

static void witnesses_add(struct witnesses *list, struct witness witness)
{
        if (list->count == list->capacity) {
                size_t capacity = 2 * list->capacity + 64;
                struct witness *items = reallocarray(list->items, capacity, sizeof(*items));

                if (!items)
                        return;
                list->items = items;
                list->capacity = capacity;
        }
        list->items[list->count++] = witness;
}

static int witness_compare(const void *a, const void *b)
{
        uintptr_t left = (uintptr_t)((const struct witness *)a)->id;
        uintptr_t right = (uintptr_t)((const struct witness *)b)->id;

        return (left > right) - (left < right);
}

static struct jitdump_line *read_lines(jvmtiEnv *jvmti, jmethodID id, const char *file,
                                       size_t *ret_count)
{
        jvmtiLineNumberEntry *table;
        jint count;

        *ret_count = 0;
        if (!file || (*jvmti)->GetLineNumberTable(jvmti, id, &count, &table) != JVMTI_ERROR_NONE)
                return NULL;

        struct jitdump_line *lines = calloc((size_t)count, sizeof(*lines));
        for (jint i = 0; lines && i < count; i++)
                lines[(*ret_count)++] = (struct jitdump_line){
                        .file = file,
                        .offset = (uint32_t)table[i].start_location,
                        .line = (uint32_t)table[i].line_number,
                };
        (*jvmti)->Deallocate(jvmti, (unsigned char *)table);
        return lines;
}

static void report_method(jvmtiEnv *jvmti, jmethodID id, const char *class_signature,
                          const char *file, uint64_t time)
{
        struct hotspot_frame frame = { .kind = HOTSPOT_BYTECODE, .method = layout_method(id) };
        struct jitdump_code load = { .size = sizeof(load),
                                     .clock = time ? JITDUMP_CLOCK_MONOTONIC : 0,
                                     .timestamp = time };
        jlocation first, last;

        if (!frame.method)
                return;

        jvmtiError error = (*jvmti)->GetMethodLocation(jvmti, id, &first, &last);
        if (error == JVMTI_ERROR_NATIVE_METHOD) {
                load.address = (const void *)(uintptr_t)frame.method;
                load.code_size = sizeof(void *);
        } else if (error == JVMTI_ERROR_NONE && first == 0) {
                load.code_size = (size_t)last + 1;
                load.address = layout_bytecodes(id, frame.method, load.code_size);
        }
        if (!load.address)
                return;

        char *name = names_member(jvmti, class_signature, id);
        struct jitdump_line *lines = read_lines(jvmti, id, file, &load.n_lines);

        load.name = name ?: UNKNOWN_METHOD;
        load.lines = lines;
        if (layout_method(id) == frame.method)
                report_load(&load, &frame);
        free(lines);
        free(name);
}

static void report_methods(jvmtiEnv *jvmti, jclass class, const jmethodID *ids, jint count,
                           uint64_t time)
{
        struct witness witness = { ids[0], layout_method(ids[0]) };
        char *signature;

        if ((*jvmti)->GetClassSignature(jvmti, class, &signature, NULL) != JVMTI_ERROR_NONE)
                return;

        char *file = names_class_file(jvmti, class, signature);
        for (jint i = 0; i < count; i++)
                report_method(jvmti, ids[i], signature, file, time);
        free(file);
        (*jvmti)->Deallocate(jvmti, (unsigned char *)signature);

        pthread_mutex_lock(&watched_lock);
        witnesses_add(&watched, witness);
        pthread_mutex_unlock(&watched_lock);
}

/* With `only`, which is sorted, just if it has one of those methods. */
static void report_class(jvmtiEnv *jvmti, jclass class, const struct witnesses *only)
{
        jmethodID *ids;
        jint count;

        /* This fails for a class that is not prepared yet, whose event is still to come. */
        if ((*jvmti)->GetClassMethods(jvmti, class, &count, &ids) != JVMTI_ERROR_NONE)
                return;

        bool wanted = !only && count > 0;
        for (jint i = 0; only && i < count && !wanted; i++)
                wanted = bsearch(&(struct witness){ .id = ids[i] }, only->items, only->count,
                                 sizeof(*only->items), witness_compare);
        if (wanted)
                report_methods(jvmti, class, ids, count, only ? redefined_after : 0);
        (*jvmti)->Deallocate(jvmti, (unsigned char *)ids);
}

void JNICALL classes_on_prepare(jvmtiEnv *jvmti, JNIEnv *jni, jthread thread, jclass class)
{
        if (report_is_heard())
                report_class(jvmti, class, NULL);
}

/* The references keep the classes from being unloaded meanwhile, and the frame lets go of them. */
static bool report_loaded(jvmtiEnv *jvmti, JNIEnv *jni, const struct witnesses *only)
{
        jclass *classes;
        jint count;

        if ((*jni)->PushLocalFrame(jni, 1) != JNI_OK) {
                (*jni)->ExceptionClear(jni);
                return false;
        }

        bool listed = (*jvmti)->GetLoadedClasses(jvmti, &count, &classes) == JVMTI_ERROR_NONE;
        if (listed) {
                for (jint i = 0; i < count && report_is_heard(); i++)
                        report_class(jvmti, classes[i], only);
                (*jvmti)->Deallocate(jvmti, (unsigned char *)classes);
        }
        (*jni)->PopLocalFrame(jni, NULL);
        return listed;
}

bool classes_report_all(jvmtiEnv *jvmti, JNIEnv *jni)
{
        pthread_mutex_lock(&watched_lock);
        watched.count = redefined.count = 0;
        pthread_mutex_unlock(&watched_lock);

        last_poll = clock_ns(CLOCK_MONOTONIC);
        return report_loaded(jvmti, jni, NULL);
}

bool classes_report_redefined(jvmtiEnv *jvmti, JNIEnv *jni)
{
        qsort(redefined.items, redefined.count, sizeof(*redefined.items), witness_compare);
        return report_loaded(jvmti, jni, &redefined);
}

bool classes_poll(void)
{
        size_t kept = 0;

        /* The new methods are dated back to when all was still in place, to cover their first run.
         */
        redefined_after = last_poll;
        last_poll = clock_ns(CLOCK_MONOTONIC);
        redefined.count = 0;

        pthread_mutex_lock(&watched_lock);
        for (size_t i = 0; i < watched.count; i++) {
                struct witness witness = watched.items[i];
                uintptr_t method = layout_method(witness.id);

                if (method && method == witness.method)
                        watched.items[kept++] = witness;
                else if (method)
                        witnesses_add(&redefined, witness);
        }
        watched.count = kept;
        pthread_mutex_unlock(&watched_lock);
        return redefined.count > 0;
}
