/* SPDX-License-Identifier: MIT */
#include "ctl/runtimes/runtimes.h"

#include "adapters/runtimes.h"

#define DECLARE(name) extern const struct runtime runtime_##name;
#define ROW(name) &runtime_##name,

STOCK_RUNTIMES(DECLARE, DECLARE)

const struct runtime *const runtimes[] = { STOCK_RUNTIMES(ROW, ROW) NULL };

const char *runtimes_find_tier(struct bytes name)
{
        const char *tier = NULL;

        for (const struct runtime *const *it = runtimes; *it && !tier; it++)
                if ((*it)->find_tier)
                        tier = (*it)->find_tier(name);
        return tier ?: "";
}
