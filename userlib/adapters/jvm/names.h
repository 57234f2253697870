/* SPDX-License-Identifier: MIT */
/* The JVM's names as a Java programmer writes them, in UTF-8. Free the result; NULL is failure. */
#pragma once

#include <jvmti.h>

#define UNKNOWN_METHOD "unknown Java method"

/* java.lang.String.indexOf(int, int) */
char *names_method(jvmtiEnv *jvmti, jmethodID method);
char *names_member(jvmtiEnv *jvmti, const char *class_signature, jmethodID method);

/* java/lang/String.java */
char *names_source_file(jvmtiEnv *jvmti, jmethodID method);
char *names_class_file(jvmtiEnv *jvmti, jclass class, const char *signature);
