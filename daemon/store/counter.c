/* SPDX-License-Identifier: MIT */
#include "store/counter.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/now.h"
#include "base/perfevent.h"

#define MEASURING_NS (20 * NS_PER_MS)
#define ANCHOR_ATTEMPTS 3
#define MEASURING_ATTEMPTS 32

#if defined(__x86_64__)
#include <cpuid.h>

#define KERNEL_CLOCKSOURCE "tsc"

static uint64_t counter_read(void)
{
        __builtin_ia32_lfence();
        return __builtin_ia32_rdtsc();
}

static bool cpu_promises_invariance(void)
{
        unsigned eax, ebx, ecx, edx;

        return __get_cpuid(0x80000007, &eax, &ebx, &ecx, &edx) && (edx & 1U << 8);
}

static void ask_cpu_for_frequency(struct counter_facts *facts)
{
        unsigned eax, ebx, ecx, edx;

        __cpuid(1, eax, ebx, ecx, edx);
        if (ecx & 1U << 31) {
                /* A guest's counter may be scaled, so only the hypervisor's figure counts. */
                __cpuid(0x40000000, eax, ebx, ecx, edx);
                if (eax < 0x40000010 || eax > 0x400000ff)
                        return;
                __cpuid(0x40000010, eax, ebx, ecx, edx);
                facts->hz = eax * UINT64_C(1000);
                facts->hz_source = "hypervisor";
        } else if (__get_cpuid(0x15, &eax, &ebx, &ecx, &edx) && eax != 0) {
                facts->hz = (uint64_t)ecx * ebx / eax;
                facts->hz_source = "cpu";
        }
}

#elif defined(__aarch64__)

#define KERNEL_CLOCKSOURCE "arch_sys_counter"

static uint64_t counter_read(void)
{
        uint64_t ticks;

        __asm__ volatile("isb; mrs %0, cntvct_el0" : "=r"(ticks)::"memory");
        return ticks;
}

static bool cpu_promises_invariance(void)
{
        return true;
}

static void ask_cpu_for_frequency(struct counter_facts *facts)
{
        __asm__("mrs %0, cntfrq_el0" : "=r"(facts->hz));
        facts->hz_source = "cpu";
}

#else
#error "jitdumpd runs on x86-64 and arm64"
#endif

/* Returns how many ticks the readings took. The counter's own is the middle of those. */
static uint64_t take_narrowest_anchor(int attempts, struct anchor *ret_anchor)
{
        uint64_t narrowest = UINT64_MAX;

        /* An interrupt may part the readings, so the closest of a few sets is kept. */
        for (int i = 0; i < attempts; i++) {
                struct anchor anchor = { 0 };
                uint64_t before = counter_read();

                anchor_set(&anchor, CLOCK_KIND_RAW, now_ns(CLOCK_MONOTONIC_RAW));
                anchor_set(&anchor, CLOCK_KIND_MONOTONIC, now_ns(CLOCK_MONOTONIC));
                anchor_set(&anchor, CLOCK_KIND_REALTIME, now_ns(CLOCK_REALTIME));

                uint64_t width = counter_read() - before;
                anchor_set(&anchor, CLOCK_KIND_COUNTER, before + width / 2);
                if (width <= narrowest) {
                        narrowest = width;
                        *ret_anchor = anchor;
                }
        }
        return narrowest;
}

void counter_take_anchor(struct anchor *ret_anchor)
{
        take_narrowest_anchor(ANCHOR_ATTEMPTS, ret_anchor);
}

/* Only a perf event's own page tells whether recordings will carry the conversion. */
static int ask_perf(struct counter_facts *facts)
{
        struct perf_event_attr attributes = { .exclude_kernel = 1, .exclude_hv = 1 };
        size_t size = (size_t)sysconf(_SC_PAGESIZE);
        CLEANUP(closep) int fd = perf_event_open_dummy(attributes);

        if (fd < 0)
                return fd;

        struct perf_event_mmap_page *page = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
        if (page == MAP_FAILED)
                return negative_errno();

        int converts = page->cap_user_time_zero;
        if (page->cap_user_time && page->time_mult != 0) {
                facts->hz = (uint64_t)(((unsigned __int128)NS_PER_S << page->time_shift) /
                                       page->time_mult);
                facts->hz_source = "kernel";
        }
        munmap(page, size);
        return converts;
}

static uint64_t per_second(uint64_t count, uint64_t ns)
{
        return (uint64_t)((unsigned __int128)count * NS_PER_S / max_u64(ns, 1));
}

struct counter_measurement counter_measure(uint64_t ns)
{
        struct anchor first = { 0 }, last = { 0 };
        uint64_t widths = take_narrowest_anchor(MEASURING_ATTEMPTS, &first);

        sleep_ns(ns);
        widths += take_narrowest_anchor(MEASURING_ATTEMPTS, &last);

        uint64_t ticks =
                anchor_get(&last, CLOCK_KIND_COUNTER) - anchor_get(&first, CLOCK_KIND_COUNTER);
        uint64_t elapsed = anchor_get(&last, CLOCK_KIND_RAW) - anchor_get(&first, CLOCK_KIND_RAW);

        /* Each end is known to half its width, and to a whole tick at best. */
        return (struct counter_measurement){
                .hz = per_second(ticks, elapsed),
                .error_hz = per_second(widths / 2 + 2, elapsed),
        };
}

/* The kernel withdraws the counter from this list when it catches it drifting between CPUs. */
static bool clocksource_listed(const char *list)
{
        char path[128], names[256];

        snprintf(path, sizeof(path), "/sys/devices/system/clocksource/clocksource0/%s", list);
        return io_read_text(AT_FDCWD, path, names, sizeof(names)) == 0 &&
               strstr(names, KERNEL_CLOCKSOURCE);
}

void counter_probe(struct counter_facts *ret_facts)
{
        struct counter_facts facts = { 0 };

        facts.perf_converts = ask_perf(&facts);
        if (facts.hz == 0)
                ask_cpu_for_frequency(&facts);
        if (facts.hz == 0) {
                facts.hz = counter_measure(MEASURING_NS).hz;
                facts.hz_source = "measured";
        }

        facts.invariant =
                facts.perf_converts > 0 || clocksource_listed("current_clocksource") ||
                (cpu_promises_invariance() && clocksource_listed("available_clocksource"));
        *ret_facts = facts;
}
