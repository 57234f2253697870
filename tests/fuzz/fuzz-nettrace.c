/* SPDX-License-Identifier: MIT */
/* The stream in which .NET lists its code, and the names made from its events. */
#include "adapters/dotnet/method.h"
#include "adapters/dotnet/nettrace.h"
#include "base/cleanup.h"
#include "fuzz.h"

static int name_method(void *context, uint32_t id, struct payload payload)
{
        struct method method;

        fuzz_touch((struct bytes){ payload.data, payload.size });

        struct il_map map = method_parse_map(payload);
        fuzz_touch((struct bytes){ map.il_offsets.data, map.count * sizeof(uint32_t) });
        fuzz_touch((struct bytes){ map.starts.data, map.count * sizeof(uint32_t) });

        if (id % 2 ? method_parse_entry_point(&method, payload) : method_parse(&method, payload)) {
                CLEANUP(freep) char *name = method_name(&method);

                assert(name && *name);
        }
        return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
        nettrace_read((struct payload){ data, size }, UTF16(u"P"), name_method, NULL);
        return 0;
}
