/* SPDX-License-Identifier: MIT */
/* One line per message on standard error, after the program's name. Any argument stays text. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <sys/types.h>
#include <syslog.h>

#include "base/macro.h"

/* Leaves out the messages that are less urgent than this. */
void log_set_level(int priority);

/* The process that a message is about. */
struct log_subject {
        pid_t pid;
        uid_t uid;
        const char *capture; /* or NULL */
};

/* Takes the messages in place of standard error, which still gets those for which it fails. */
typedef int log_sink(const struct log_subject *subject, int priority, const char *text);
void log_divert(log_sink *to);

void log_about(const struct log_subject *subject, int priority, const char *format, ...)
        PRINTF(3, 4);

#define log_message(priority, ...) log_about(NULL, priority, __VA_ARGS__)

#define log_info(...) log_message(LOG_INFO, __VA_ARGS__)
#define log_warning(...) log_message(LOG_WARNING, __VA_ARGS__)
#define log_error(...) log_message(LOG_ERR, __VA_ARGS__)

/* Logs an error in which %m stands for the negative errno value `error`, and yields that value. */
#define log_errno(error, ...)                                                                      \
        ({                                                                                         \
                int error_ = (error);                                                              \
                errno = -error_;                                                                   \
                log_error(__VA_ARGS__);                                                            \
                error_;                                                                            \
        })

/* For messages that a client can cause: a burst per interval, then a count of the rest. */
struct log_limit {
        uint64_t interval_began;
        unsigned logged;
        unsigned suppressed;
};

bool log_limit_allows(struct log_limit *limit);

/* Reports what was suppressed, if the interval is over or `final` is set. */
void log_limit_settle(struct log_limit *limit, bool final);
