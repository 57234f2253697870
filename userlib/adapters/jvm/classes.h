/* SPDX-License-Identifier: MIT */
/* Reports every Java method's bytecodes, by which the unwinder names the interpreter's frames. */
#pragma once

#include <jvmti.h>
#include <stdbool.h>

void JNICALL classes_on_prepare(jvmtiEnv *jvmti, JNIEnv *jni, jthread thread, jclass class);

/* The caller serialises the rest. These two need the live phase, and a thread of the JVM. */
bool classes_report_all(jvmtiEnv *jvmti, JNIEnv *jni);
bool classes_report_redefined(jvmtiEnv *jvmti, JNIEnv *jni);

/* Whether a class has been redefined since it was reported. Any thread may ask. */
bool classes_poll(void);
