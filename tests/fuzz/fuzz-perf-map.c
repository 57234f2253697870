/* SPDX-License-Identifier: MIT */
/* A perf map, as import reads it. */
#include "fuzz.h"
#include "store/perfmap.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
        struct perf_map map;

        if (perf_map_init(&map, (struct bytes){ data, size }) < 0)
                return 0;

        for (struct perf_map_entry entry; perf_map_take(&map, &entry);) {
                fuzz_touch(entry.text);
                if (entry.mistake)
                        continue;
                fuzz_touch(entry.name);
                assert(entry.name.size > 0 && entry.address < entry.address + entry.size);
        }
        return 0;
}
