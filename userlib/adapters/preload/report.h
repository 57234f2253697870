/* SPDX-License-Identifier: MIT */
/*
 * For a runtime that writes no dump, and whose hook gives us each function: the process's one
 * libjitdump handle. Any thread may call these, and they leave errno alone.
 */
#pragma once

#include "daemon.h"
#include "jitdump.h"

/*
 * Opens the handle if need be; NULL if the process may not connect. Call it before the runtime
 * makes code memory, if you can. The capture is named for `runtime`, unless the process holds one
 * that comes earlier in STOCK_RUNTIMES.
 */
struct jitdump *report_handle(const char *runtime);

/*
 * Unlike code that is sent through the handle, this is remembered until it is unloaded or
 * overwritten, and sent again after a loss or to a new capture. Without a handle they do nothing.
 */
void report_load(const struct jitdump_code *code);

/* The same for a name alone. */
static inline void report_code(const char *name, const void *address, size_t size)
{
        report_load(&(struct jitdump_code){ .size = sizeof(struct jitdump_code),
                                            .name = name,
                                            .address = address,
                                            .code_size = size });
}

/* Ends each function from report_load() that has a byte in this range. */
void report_unload(const void *address, size_t size);

struct stamp {
        enum wire_clock clock;
        uint64_t time;
};

/* On the daemon's own clock if that is known, since converted times may change their order. */
struct stamp report_now(void);

/*
 * As report_unload(), if they have ended at some time after `since`: they are unknown from then.
 * That includes any that was loaded before `until`.
 */
void report_doubt(const void *address, size_t size, struct stamp since, struct stamp until);

/* The same for a process that is about to end, maybe in a signal handler. */
void report_doubt_at_exit(const void *address, size_t size, struct stamp since, struct stamp until);

bool report_is_open(void);

/* The same, but false in a child of vfork(). */
bool report_is_own(void);

/* As daemon_tend(), for the handle. */
void report_tend(enum daemon_occasion occasion);

/*
 * For code that another process may overwrite. The first keeps it from being sent again, and tells
 * the daemon nothing. The filter is asked before anything is sent again, maybe in a signal handler.
 */
void report_forget(const void *address, size_t size);
void report_set_filter(bool (*is_current)(const struct jitdump_code *code));
