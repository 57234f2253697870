/* SPDX-License-Identifier: MIT */
#include "ctl/runtimes/runtime.h"

#define ENGINE "JSC"

/* As in "JSC-FTL: sum#AHgUTA". Thunks and inline caches have other words there. */
static struct tier_mark find_tier(struct bytes name)
{
        static const char *const tiers[] = { "Baseline", "DFG", "FTL", "WasmBBQ", "WasmOMG" };
        size_t start = strlen(ENGINE "-");

        if (name.size < start || memcmp(name.data, ENGINE "-", start) != 0)
                return (struct tier_mark){ 0 };
        for (size_t i = 0; i < N_ELEMENTS(tiers); i++) {
                size_t length = strlen(tiers[i]), end = start + length;

                if (name.size > end && name.data[end] == ':' &&
                    memcmp(name.data + start, tiers[i], length) == 0)
                        return (struct tier_mark){ .tier = tiers[i],
                                                   .at = strlen(ENGINE),
                                                   .size = end - strlen(ENGINE) };
        }
        return (struct tier_mark){ 0 };
}

const struct runtime runtime_bun = {
        .name = "bun",
        .title = "Bun",
        .files = { "bun?(-profile|.exe)" }, /* npm installs it as bun.exe on every system */
        .starts_with_code = true,
        .find_tier = find_tier,
};
