/* SPDX-License-Identifier: MIT */
#include "ctl/inspect/heat.h"

#include "base/alloc.h"
#include "base/bisect.h"

struct heat_spot {
        uint64_t place; /* the version's index, and below it the offset */
        uint32_t stack;
        uint32_t callee; /* the method of the next frame inwards, or PROFILE_NONE */
};

DEFINE_COMPARE(compare_spots, struct heat_spot, place)

void heat_init(struct heat *heat, const struct subject *subject)
{
        const struct profile *profile = &subject->profile;

        *heat = (struct heat){ subject,
                               .counted = xcalloc(profile->stacks.count, sizeof(uint64_t)) };
        for (uint32_t stack = 0; stack < profile->stacks.count; stack++) {
                struct numbers locations = profile_stack(profile, stack);

                for (size_t i = 0; subject->stacks[stack].samples > 0 && i < locations.count; i++) {
                        const struct profile_location *it =
                                profile_location(profile, locations.at[i]);
                        const struct profile_code *code =
                                it->code == PROFILE_NONE ? NULL : profile_code(profile, it->code);

                        if (code && code->source == subject->source)
                                XAPPEND(heat->spots, heat->n_spots,
                                        (struct heat_spot){
                                                (uint64_t)code->version << 32 | it->offset, stack,
                                                i == 0 ? PROFILE_NONE
                                                       : subject_method_at(subject,
                                                                           locations.at[i - 1]) });
                }
        }
        ARRAY_SORT(heat->spots, heat->n_spots, compare_spots);
}

void heat_deinit(struct heat *heat)
{
        free(heat->spots);
        free(heat->counted);
}

static size_t count_spots_before(const struct heat *heat, uint64_t place)
{
        return BISECT(i, heat->n_spots, heat->spots[i].place < place);
}

/* Those in some bytes of a version. */
static const struct heat_spot *find_spots(const struct heat *heat, const struct version *version,
                                          uint32_t offset, uint32_t size, size_t *ret_count)
{
        uint64_t start =
                (uint64_t)(version - heat->subject->history->timeline.versions) << 32 | offset;
        size_t first = count_spots_before(heat, start);

        *ret_count = count_spots_before(heat, start + size) - first;
        return *ret_count > 0 ? &heat->spots[first] : NULL;
}

void heat_add(struct heat *heat, struct measure *measure, const struct version *version,
              uint32_t offset, uint32_t size)
{
        size_t count;
        const struct heat_spot *spots = find_spots(heat, version, offset, size, &count);

        measure->number = measure->number ?: ++heat->n_measures;
        for (size_t i = 0; i < count; i++) {
                const struct heat_spot *it = &spots[i];

                if (it->callee == PROFILE_NONE)
                        weight_add(&measure->self, heat->subject->stacks[it->stack]);
                if (heat->counted[it->stack] != measure->number)
                        weight_add(&measure->total, heat->subject->stacks[it->stack]);
                heat->counted[it->stack] = measure->number;
        }
}

struct callee heat_find_callee(const struct heat *heat, const struct version *version,
                               uint32_t offset, uint32_t size)
{
        size_t count;
        const struct heat_spot *spots = find_spots(heat, version, offset, size, &count);
        CLEANUP(intern_deinit) struct intern methods = { 0 };
        CLEANUP(freep) uint64_t *samples = xcalloc(count, sizeof(*samples));
        const char *name = NULL;
        uint64_t most = 0;

        for (size_t i = 0; i < count; i++) {
                if (spots[i].callee == PROFILE_NONE)
                        continue;

                uint64_t *sum = &samples[INTERN(&methods, spots[i].callee)];
                *sum += heat->subject->stacks[spots[i].stack].samples;
                if (*sum > most) {
                        most = *sum;
                        name = profile_string(&heat->subject->profile, spots[i].callee);
                }
        }
        return (struct callee){ name, methods.count > 1 };
}

struct measure *heat_of_methods(struct heat *heat, const struct method_list *list)
{
        struct measure *measures = xcalloc(list->n_methods, sizeof(*measures));

        for (size_t i = 0; i < list->n_methods; i++)
                for (const struct version *it = list->methods[i].first; it;
                     it = method_list_next(list, it))
                        heat_add(heat, &measures[i], it, 0, it->size);
        return measures;
}

int measure_compare(const struct measure *a, const struct measure *b)
{
        return compare_u64(b->self.period, a->self.period)
                       ?: compare_u64(b->total.period, a->total.period);
}

void measure_output(const struct measure *measure, const struct subject *subject,
                    struct output *output)
{
        output_count(output, "self_samples", NULL, measure->self.samples);
        output_percent(output, "self_share", NULL, subject_share(subject, measure->self));
        output_count(output, "total_samples", NULL, measure->total.samples);
        output_percent(output, "total_share", NULL, subject_share(subject, measure->total));
}
