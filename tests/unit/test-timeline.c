/* SPDX-License-Identifier: MIT */
/* Holds the model against one that keeps an owner for every byte. */
#include "base/cleanup.h"
#include "base/macro.h"
#include "model/index.h"
#include "unit.h"

#define SPACE 96
#define ROOM (SPACE * EVENTS) /* moves of unknown code carry gaps upward */
#define TIMES 40
#define EVENTS 120

enum {
        LOAD,
        UNLOAD,
        UNMAP,
        REGION,
        MOVE,
        PATCH,
        GAP,
        TYPE_COUNT
};

struct event {
        uint64_t type, time, address, size, kind, target, until;
};

struct function {
        const struct event *load;
        uint64_t start;
        unsigned revisions;
};

/* Overlapping gaps are one, and gaps that only meet are not, so each has a number. */
struct doubt {
        uint64_t gap, until;
};

struct naive {
        struct function owner[ROOM];
        struct doubt doubt[ROOM];
        bool mapped[ROOM];
        uint64_t n_gaps;
};

static void end_name(struct naive *naive, struct function function)
{
        for (uint64_t i = 0; function.load && i < function.load->size; i++)
                naive->owner[function.start + i] = (struct function){ 0 };
}

static bool continues(const struct naive *naive, uint64_t address)
{
        const struct doubt *doubt = &naive->doubt[address];

        return address > 0 &&
               ((naive->owner[address].load && naive->owner[address].start < address) ||
                (doubt->gap && doubt->gap == doubt[-1].gap));
}

static void add_gap(struct naive *naive, uint64_t start, uint64_t end, uint64_t until)
{
        if (start == end)
                return;
        while (continues(naive, start))
                start--;
        while (continues(naive, end))
                end++;

        naive->n_gaps++;
        for (uint64_t i = start; i < end; i++)
                until = max_u64(until, naive->doubt[i].until);
        for (uint64_t i = start; i < end; i++) {
                naive->owner[i] = (struct function){ 0 };
                naive->doubt[i] = (struct doubt){ naive->n_gaps, until };
        }
}

static void clear(struct naive *naive, uint64_t start, uint64_t end, uint64_t time)
{
        for (uint64_t i = start; i < end; i++) {
                end_name(naive, naive->owner[i]);
                if (naive->doubt[i].until <= time)
                        naive->doubt[i] = (struct doubt){ 0 };
        }
}

static void place(struct naive *naive, struct function function, uint64_t time)
{
        uint64_t start = function.start, end = start + function.load->size;
        bool open = false;

        for (uint64_t i = start; i < end; i++) {
                end_name(naive, naive->owner[i]);
                open |= naive->doubt[i].until > time;
        }
        if (open) {
                add_gap(naive, start, end, time);
                return;
        }
        clear(naive, start, end, time);
        for (uint64_t i = start; i < end; i++)
                naive->owner[i] = function;
}

static void move(struct naive *naive, const struct event *event)
{
        struct function function = naive->owner[event->address];
        uint64_t size = 1;

        if (function.load && function.start == event->address) {
                end_name(naive, function);
                place(naive,
                      (struct function){ function.load, event->target, function.revisions + 1 },
                      event->time);
                return;
        }
        while (naive->doubt[event->address].gap &&
               naive->doubt[event->address + size].gap == naive->doubt[event->address].gap)
                size++;
        if (naive->doubt[event->address].gap || naive->owner[event->target].load ||
            naive->doubt[event->target].gap)
                add_gap(naive, event->target, event->target + size, event->time);
}

static void apply(struct naive *naive, const struct event *event)
{
        struct function first = naive->owner[event->address];
        uint64_t end = event->address + event->size;

        if (event->type == LOAD)
                place(naive, (struct function){ event, event->address, 0 }, event->time);
        if (event->type == UNLOAD && first.start == event->address)
                end_name(naive, first);
        if (event->type == UNMAP)
                clear(naive, event->address, end, event->time);
        if (event->type == MOVE)
                move(naive, event);
        if (event->type == PATCH && first.load && end <= first.start + first.load->size)
                place(naive, (struct function){ first.load, first.start, first.revisions + 1 },
                      event->time);
        if (event->type == GAP)
                add_gap(naive, event->address, end, event->until);
        for (uint64_t i = event->address; event->type == REGION && i < end; i++)
                naive->mapped[i] = event->kind != REGION_NONE;
}

static int add(struct timeline *timeline, const struct event *event, uint64_t number)
{
        static const uint8_t types[] = { FACT_LOAD, FACT_UNLOAD, FACT_UNMAP, FACT_REGION,
                                         FACT_MOVE, FACT_PATCH,  FACT_GAP };

        return timeline_add(
                timeline,
                &(struct fact){ event->time, event->address,
                                .size = event->type == MOVE ? event->target : event->size,
                                .locator = event->type == GAP ? event->until : number,
                                .type = types[event->type], .detail = (uint8_t)event->kind });
}

static unsigned count_revisions(const struct timeline *timeline, const struct version *version)
{
        unsigned count = 0;

        for (uint32_t at = version->revision; at > 0; at = timeline->revisions[at - 1].previous)
                count++;
        return count;
}

static uint64_t n_revised, n_unknown;

static uint64_t compare(const struct timeline *timeline, const struct naive *naive,
                        const struct event *events, uint64_t time)
{
        struct coverage coverage = timeline_coverage(timeline, time);
        uint64_t named = 0, mapped = 0;
        CLEANUP(index_deinit) struct index index;

        assert_int_equal(index_init(&index, timeline, UINT64_MAX, 0, UINT64_MAX), 0);
        for (uint64_t address = 0; address < SPACE; address++) {
                struct answer answer = index_find(&index, address, time);
                const struct version *version = answer.version;
                const struct function *owner = &naive->owner[address];

                assert_ptr_equal(version ? &events[version->locator] : NULL, owner->load);
                assert_int_equal(answer.gap != NULL, naive->doubt[address].gap != 0);
                if (version) {
                        assert_int_equal(version->address, owner->start);
                        assert_int_equal(count_revisions(timeline, version), owner->revisions);
                }
                n_revised += owner->revisions > 1;
                n_unknown += answer.gap != NULL;
                named += version != NULL;
                mapped += naive->mapped[address];
        }
        assert_int_equal(coverage.named_bytes, named);
        assert_int_equal(coverage.mapped_bytes, mapped);
        return mapped;
}

static void try_seed(long seed)
{
        struct timeline timeline = { 0 };
        struct naive naive = { 0 };
        struct event events[EVENTS];
        uint64_t peak = 0, peak_time = TIMES - 1, found;

        srand48(seed);
        for (size_t i = 0; i < EVENTS; i++) {
                events[i] = (struct event){ random_below(2) ? LOAD : random_below(TYPE_COUNT),
                                            random_below(TIMES),
                                            random_below(SPACE - 12),
                                            random_below(12),
                                            random_below(3),
                                            random_below(SPACE - 12),
                                            random_below(2) * random_below(5) };
                events[i].until += events[i].time;
                /* By chance alone, few would be about the start of a function. */
                if (i > 0 && random_below(2))
                        events[i].address = events[random_below(i)].address;
                assert_int_equal(add(&timeline, &events[i], i), 0);
        }
        assert_int_equal(timeline_settle(&timeline, TIME_NEVER), 0);

        for (uint64_t time = 0; time < TIMES; time++) {
                for (size_t i = 0; i < EVENTS; i++)
                        if (events[i].time == time)
                                apply(&naive, &events[i]);

                uint64_t mapped = compare(&timeline, &naive, events, time);
                if (mapped >= peak) {
                        peak = mapped;
                        peak_time = time;
                }
        }
        assert_int_equal(timeline_peak_time(&timeline, TIMES - 1, &found), 0);
        assert_int_equal(found, peak_time);
        timeline_deinit(&timeline);
}

static void test_against_a_naive_model(void **state)
{
        for (long seed = 0; seed < 300; seed++)
                try_seed(seed);
        assert_true(n_revised > 0 && n_unknown > 0);
}

int main(void)
{
        const struct CMUnitTest tests[] = { cmocka_unit_test(test_against_a_naive_model) };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
