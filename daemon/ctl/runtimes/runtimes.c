/* SPDX-License-Identifier: MIT */
#include "ctl/runtimes/runtimes.h"

#include "adapters/runtimes.h"
#include "base/alloc.h"
#include "base/text.h"

#define DECLARE(name) extern const struct runtime runtime_##name;
#define ROW(name) &runtime_##name,

STOCK_RUNTIMES(DECLARE)

const struct runtime *const runtimes[] = { STOCK_RUNTIMES(ROW) NULL };

struct tier_mark runtimes_find_mark(struct bytes name)
{
        struct tier_mark mark = { 0 };

        for (const struct runtime *const *it = runtimes; *it && !mark.tier && !mark.interpreted;
             it++)
                if ((*it)->find_tier)
                        mark = (*it)->find_tier(name);
        return mark;
}

const char *runtimes_find_tier(struct bytes name)
{
        return runtimes_find_mark(name).tier ?: "";
}

char *runtimes_method_name(struct bytes name)
{
        struct tier_mark mark = runtimes_find_mark(name);
        const char *text = (const char *)name.data ?: "";
        struct buffer method = { 0 };

        text_append_escaped(&method, text, mark.at);
        text_append_escaped(&method, text + mark.at + mark.size, name.size - mark.at - mark.size);
        buffer_append(&method, "", 1);
        exit_unless_allocated(!method.failed);
        return (char *)method.data;
}
