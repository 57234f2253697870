/* SPDX-License-Identifier: MIT */
/* The runtimes, taken together. */
#pragma once

#include "runtime.h"

/*
 * One for each of STOCK_RUNTIMES. They are given from above, as they build on modules that ask
 * which of them is here.
 */
void runtimes_init(const struct runtime *const *table);

/* Before main(), and for each file that is opened. See daemon_may_serve(). */
void runtimes_switch_on(struct command *command);
void runtimes_notice(const char *path);

/* The same as any library starts. Returns whether dlsym() must be watched from now on. */
bool runtimes_notice_library(void);

/* These call that member of each runtime. */
void runtimes_notice_object(const struct loaded_object *object);
void runtimes_notice_running_object(const struct loaded_object *object);
void runtimes_watch_libraries(void);

/* The one in this process; or NULL, which is named "". */
const struct runtime *runtimes_identify(const char **ret_name);

/* The name of that one if it comes before `name` in STOCK_RUNTIMES, else `name`. */
const char *runtimes_first_of(const char *name);

/* These ask each runtime that is on. */
bool runtimes_is_stray_log(const char *path);
FILE *runtimes_open_log(const char *path);
void *runtimes_stand_in(void *library, const char *name);
