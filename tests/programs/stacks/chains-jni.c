/* SPDX-License-Identifier: MIT */
/* The native method of Chains.java, which works a little and then calls back. */
#include <jni.h>

JNIEXPORT jlong JNICALL Java_Chains_down(JNIEnv *jni, jclass class, jlong x);

static __attribute__((noinline)) jlong native_spin(jlong x)
{
        for (volatile int i = 0; i < 20; i++)
                x ^= i;
        return x;
}

JNIEXPORT jlong JNICALL Java_Chains_down(JNIEnv *jni, jclass class, jlong x)
{
        static jmethodID up;

        if (!up)
                up = (*jni)->GetStaticMethodID(jni, class, "up", "(J)J");
        return (*jni)->CallStaticLongMethod(jni, class, up, native_spin(x)) + 1;
}
