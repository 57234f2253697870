/* SPDX-License-Identifier: MIT */
/* Turns the JVM's code events into notifications. */
#pragma once

#include <jvmti.h>

#include "jitdump.h"

/* Fills in the callbacks for code events. */
void report_init(jvmtiEventCallbacks *callbacks);

/* An earlier handle must stay open, as other threads may be using it. */
void report_to(struct jitdump *handle);

/* These report code that exists already. Call them in the live phase, on a thread of the JVM. */
void report_existing_methods(jvmtiEnv *jvmti);
void report_existing_code(jvmtiEnv *jvmti);
