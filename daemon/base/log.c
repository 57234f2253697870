/* SPDX-License-Identifier: MIT */
#include "base/log.h"

#include <string.h>

#include "base/cleanup.h"
#include "base/now.h"
#include "base/text.h"

#define LIMIT_INTERVAL (10 * NS_PER_S)
#define LIMIT_BURST 20

static int log_level = LOG_INFO;
static log_sink *sink;

void log_set_level(int priority)
{
        log_level = priority;
}

void log_divert(log_sink *to)
{
        sink = to;
}

void log_about(const struct log_subject *subject, int priority, const char *format, ...)
{
        char line[2048];
        va_list arguments;

        if (priority > log_level)
                return;

        va_start(arguments, format);
        vsnprintf(line, sizeof(line), format, arguments);
        va_end(arguments);

        CLEANUP(freep) char *text = text_escape(line);

        if (text && sink && sink(subject, priority, text) >= 0)
                return;
        fprintf(stderr, "%s: %s%s\n", program_invocation_short_name,
                priority == LOG_WARNING ? "warning: " : "", text ? text : "out of memory");
}

void log_limit_settle(struct log_limit *limit, bool final)
{
        uint64_t now = now_ns(CLOCK_MONOTONIC);

        if (!final && now - limit->interval_began < LIMIT_INTERVAL)
                return;
        if (limit->suppressed > 0)
                log_warning("%u more messages about clients were suppressed", limit->suppressed);
        *limit = (struct log_limit){ .interval_began = now };
}

bool log_limit_allows(struct log_limit *limit)
{
        log_limit_settle(limit, false);
        if (limit->logged == LIMIT_BURST) {
                limit->suppressed++;
                return false;
        }
        limit->logged++;
        return true;
}
