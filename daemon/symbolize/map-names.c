/* SPDX-License-Identifier: MIT */
#include "symbolize/map-names.h"

#include "base/alloc.h"

void map_names_add(struct rangemap *names, struct range line)
{
        for (uint64_t start = line.start; start < line.end;) {
                const struct range *old = rangemap_first_in(names, start, line.end);
                struct range part = { start, old ? old->start : line.end, .value = line.value };

                if (old && old->start <= start)
                        part = (struct range){ start, min_u64(old->end, line.end),
                                               .value = old->value == line.value
                                                                ? line.value
                                                                : MAP_NAME_AMBIGUOUS };
                xrangemap_assign(names, part);
                start = part.end;
        }
}
