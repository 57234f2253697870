/* SPDX-License-Identifier: MIT */
/* The layout of perf.data, which no installed header has: see perf's perf.data-file-format.txt. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>

#define FORMAT_MAGIC UINT64_C(0x32454c4946524550) /* "PERFILE2" */
#define FORMAT_PIPE_HEADER_SIZE 16
#define FORMAT_MAX_RECORD_SIZE UINT16_MAX

/* These are newer than some <linux/perf_event.h> that we build with. */
#define FORMAT_READ_LOST (UINT64_C(1) << 4)
#define FORMAT_BRANCH_COUNTERS (UINT64_C(1) << 19)
#define FORMAT_CONTEXT_USER_DEFERRED ((uint64_t)-640)

/* From here on, times only sort the sums of --off-cpu, which span the recording, to its end. */
#define FORMAT_UNDATED (UINT64_MAX << 32)

enum {
        RECORD_CALLCHAIN_DEFERRED = 22,

        RECORD_FIRST_OF_TOOL = 64, /* from here on they are perf's own, and have no trailer */
        RECORD_ATTR = 64,
        RECORD_TRACING_DATA = 66,
        RECORD_BUILD_ID = 67,
        RECORD_FINISHED_ROUND = 68,
        RECORD_AUXTRACE_INFO = 70,
        RECORD_AUXTRACE = 71,
        RECORD_TIME_CONV = 79,
        RECORD_FEATURE = 80,
        RECORD_COMPRESSED = 81,
        RECORD_COMPRESSED2 = 83,
};

enum {
        FEATURE_BUILD_ID = 2,
        FEATURE_HOSTNAME = 3,
        FEATURE_OSRELEASE = 4,
        FEATURE_ARCH = 6,
        FEATURE_EVENT_DESC = 12,
        FEATURE_GROUP_DESC = 17,
        FEATURE_AUXTRACE = 18,
        FEATURE_DIR_FORMAT = 24,
        FEATURE_COMPRESSED = 27,
        FEATURE_CLOCK_DATA = 29,
        FEATURE_COUNT = 256,
};

struct file_section {
        uint64_t offset, size;
};

/* In pipe mode only the first two fields exist, and records follow. */
struct file_header {
        uint64_t magic;
        uint64_t size;
        uint64_t attr_size; /* a perf_event_attr, and the file_section of its ids */
        struct file_section attrs, data, obsolete;
        uint64_t features[FEATURE_COUNT / 64]; /* each has a file_section, just after the data */
};

static inline bool file_header_has(const struct file_header *header, unsigned feature)
{
        return (header->features[feature / 64] >> (feature % 64)) & 1;
}

struct record_build_id {
        uint8_t size;
        uint8_t reserved[3];
        uint8_t bytes[20];
};

/* The bodies of records, which follow a perf_event_header. */

/*
 * A mapping for this pid, which no process can have, is for the process whose id is its tid. perf
 * finds that by the tid alone. Hotspot goes by the pid, and so misses the mapping.
 */
#define FORMAT_HIDDEN_PID 9999998

struct record_mmap {
        uint32_t pid, tid;
        uint64_t address, size, offset;
        /* For MMAP2, a record_mmap2. Then the path. */
};

struct record_mmap2 {
        union {
                struct record_build_id build_id;
                struct {
                        uint32_t major, minor;
                        uint64_t inode, generation;
                } file;
        };
        uint32_t protection, flags;
};

struct record_fork {
        uint32_t pid, parent_pid, tid, parent_tid;
        uint64_t time;
};

/* The oldest form ends after `zero`. */
struct record_time_conv {
        uint64_t shift, multiplier, zero, cycles, mask;
        uint8_t has_zero, is_short;
};

#define TRACE_INTEL_PT 1

/* After `type`, as for Intel PT. The masks are of its event's config. Old forms are shorter. */
struct record_trace_info {
        uint32_t type, reserved;
        uint64_t pmu_type;
        uint64_t shift, multiplier, zero, has_zero;
        uint64_t tsc_mask, noretcomp_mask;
        uint64_t switches, is_snapshot, is_per_cpu;
        uint64_t mtc_mask, mtc_period_mask;
        uint64_t tsc_ticks, ctc_ticks; /* in equal times */
};

/* What feature sections hold. */

#define BUILD_ID_ENTRY_HAS_SIZE (1 << 15) /* in `misc` */

struct build_id_entry {
        struct perf_event_header header;
        int32_t machine_pid; /* -1 for the host */
        uint8_t bytes[20];
        uint8_t size;
        uint8_t reserved[3];
        /* Then the path. */
};

struct trace_index {
        uint64_t n_entries;
        struct file_section entries[]; /* of AUXTRACE records */
};

struct clock_data {
        uint32_t version, clock_id;
        uint64_t realtime, time;
};
