/* SPDX-License-Identifier: MIT */
/*
 * The collector's side of Intel's JIT Profiling API, whose numbers and layouts are fixed by
 * jitprofiling.h. A runtime loads the library that INTEL_JIT_PROFILER64 names, and calls these two.
 */
#pragma once

#define ITT_EXPORT __attribute__((visibility("default")))

enum itt_mode {
        ITT_NOTHING_RUNNING,
        ITT_SAMPLING_ON,
};

enum itt_event {
        ITT_SHUTDOWN = 2,
        ITT_LOAD = 13,
        ITT_UNLOAD = 14,
        ITT_UPDATE = 15,
        ITT_INLINE_LOAD = 16,
        ITT_UPDATE_V2 = 17,
        ITT_LOAD_V2 = 21,
        ITT_LOAD_V3 = 22,
};

/* It describes the code up to `end`, from the end of the entry before it. */
struct itt_line {
        unsigned end;
        unsigned line;
};

/* How the data of a load of any version, of ITT_UNLOAD and of ITT_UPDATE begins. */
struct itt_method {
        unsigned id;
        const char *name;
        const void *address;
        unsigned size;
        unsigned n_lines;
        const struct itt_line *lines;
};

struct itt_load {
        struct itt_method method;
        unsigned class_id;
        const char *class_name;
        const char *file;
};

/* Version 3 only adds to its end. */
struct itt_load_v2 {
        struct itt_method method;
        const char *class_name;
        const char *file;
        const char *module;
};

struct itt_update_v2 {
        const void *address;
        unsigned size;
        unsigned type;
        const char *data_format;
};

/* Returns an enum itt_mode. */
ITT_EXPORT unsigned Initialize(void);

/* Returns 1 on success, else 0. */
ITT_EXPORT unsigned NotifyEvent(unsigned event, void *data);
