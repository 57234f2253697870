/* SPDX-License-Identifier: MIT */
#include "store/perfclock.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "base/cleanup.h"
#include "base/macro.h"
#include "base/perfevent.h"
#include "store/counter.h"

#define ATTEMPTS 4

/* The control page, and one of records. */
static size_t mapped_size(void)
{
        return 2 * (size_t)sysconf(_SC_PAGESIZE);
}

int perf_clock_init(struct perf_clock *clock)
{
        struct perf_event_attr attributes = {
                .sample_type = PERF_SAMPLE_TIME,
                .exclude_kernel = 1,
                .exclude_hv = 1,
                .comm = 1,
                .sample_id_all = 1,
        };
        CLEANUP(closep) int fd = perf_event_open_dummy(attributes);

        if (fd < 0)
                return fd;

        /* The mapping keeps the event. Being read-only, it is overwritten and never fills up. */
        void *page = mmap(NULL, mapped_size(), PROT_READ, MAP_SHARED, fd, 0);
        if (page == MAP_FAILED)
                return negative_errno();
        clock->page = page;
        return 0;
}

void perf_clock_deinit(struct perf_clock *clock)
{
        if (clock->page)
                munmap(STEAL(clock->page), mapped_size());
}

/* The time is the last word of the newest record. 0 if the renaming made none. */
static uint64_t rename_and_read(const struct perf_event_mmap_page *page, const char *name)
{
        uint64_t before = __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE), time = 0;

        prctl(PR_SET_NAME, name);

        uint64_t head = __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE);
        if (head != before)
                memcpy(&time,
                       (const char *)page + page->data_offset +
                               (head - sizeof(time)) % page->data_size,
                       sizeof(time));
        return time;
}

bool perf_clock_take_anchor(struct perf_clock *clock, struct anchor *ret_anchor)
{
        uint64_t narrowest = UINT64_MAX;
        char name[16];

        if (!clock->page || prctl(PR_GET_NAME, name) < 0)
                return false;

        for (int i = 0; i < ATTEMPTS; i++) {
                struct anchor before, after;

                counter_take_anchor(&before);
                uint64_t time = rename_and_read(clock->page, name);
                counter_take_anchor(&after);

                uint64_t width =
                        anchor_get(&after, CLOCK_KIND_RAW) - anchor_get(&before, CLOCK_KIND_RAW);
                if (time != 0 && width < narrowest) {
                        narrowest = width;
                        *ret_anchor = before;
                        anchor_set(ret_anchor, CLOCK_KIND_PERF, time - width / 2);
                }
        }
        return narrowest != UINT64_MAX;
}
