/* SPDX-License-Identifier: MIT */
/* Turns the JVM's code events into notifications. */
#pragma once

#include <jvmti.h>
#include <stdbool.h>

#include "frame.h"
#include "jitdump.h"

/* Fills in the callbacks for code events. */
void report_init(jvmtiEventCallbacks *callbacks);

/* An earlier handle must stay open, as other threads may be using it. */
void report_to(struct jitdump *handle);

/* False from when a load has found no daemon until report_existing_code(). */
bool report_is_heard(void);
void report_load(const struct jitdump_code *code, const struct hotspot_frame *frame);

/* These report code that exists already. Call them in the live phase, on a thread of the JVM. */
bool report_existing_methods(jvmtiEnv *jvmti);
bool report_existing_code(jvmtiEnv *jvmti);
