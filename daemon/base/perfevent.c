/* SPDX-License-Identifier: MIT */
#include "base/perfevent.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "base/macro.h"

int perf_event_open_dummy_for(pid_t tid, struct perf_event_attr attributes)
{
        attributes.size = sizeof(attributes);
        attributes.type = PERF_TYPE_SOFTWARE;
        attributes.config = PERF_COUNT_SW_DUMMY;

        int fd = (int)syscall(SYS_perf_event_open, &attributes, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
        return fd < 0 ? negative_errno() : fd;
}

int perf_event_open_dummy(struct perf_event_attr attributes)
{
        return perf_event_open_dummy_for(0, attributes);
}
