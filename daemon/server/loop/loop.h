/* SPDX-License-Identifier: MIT */
/* What any part of the daemon needs to wait for things. One thread owns all state. */
#pragma once

#include "base/log.h"
#include "server/config/settings.h"
#include "server/loop/fdstore.h"
#include "server/loop/job.h"
#include "server/loop/user.h"

struct loop {
        sd_event *event;
        struct jobs *jobs;
        struct users users;
        const struct limits *limits;
        struct fdstore fdstore;
        struct log_limit log_limit;
        bool stopping; /* what is freed now is left for the next daemon */
};

/* For messages that a client can cause. `subject` may be NULL. */
#define loop_warn_about(loop, subject, ...)                                                        \
        do {                                                                                       \
                if (log_limit_allows(&(loop)->log_limit))                                          \
                        log_about(subject, LOG_WARNING, __VA_ARGS__);                              \
        } while (0)

#define loop_warn(loop, ...) loop_warn_about(loop, NULL, __VA_ARGS__)
