/* SPDX-License-Identifier: MIT */
#include "ctl/runtimes/runtime.h"
#include "store/v8lines.h"

static const char *tier_name(enum v8_tier tier)
{
        switch (tier) {
        case V8_IGNITION:
                return "Ignition";
        case V8_SPARKPLUG:
                return "Sparkplug";
        case V8_MAGLEV:
                return "Maglev";
        case V8_TURBOFAN:
                return "TurboFan";
        default:
                return NULL;
        }
}

static struct tier_mark find_tier(struct bytes name)
{
        enum v8_tier tier = v8_find_tier(name);

        if (tier == V8_NO_TIER)
                return (struct tier_mark){ 0 };

        size_t at = (size_t)((const uint8_t *)memchr(name.data, ':', name.size) - name.data) + 1;
        size_t end = at + (name.data[at] == 'o' ? 2 : 1);

        /* Optimised code that is specialised for one closure has "*'" or "+'". */
        if ((tier == V8_MAGLEV || tier == V8_TURBOFAN) && end < name.size && name.data[end] == '\'')
                end++;
        /* V8 10 tags one function "Function:" in some tiers, and "LazyCompile:" in others. */
        if (name.data[0] == 'F' || name.data[0] == 'L')
                at = 0;
        return (struct tier_mark){ tier_name(tier), tier == V8_IGNITION, at, end - at };
}

const struct runtime runtime_node = {
        .name = "node",
        .title = "Node",
        .files = { "node", "nodejs", "libnode.so*" },
        .starts_with_code = true,
        .has_stack_switch = true,
        .arguments = ARGUMENTS_MAY_BE_A_TITLE,
        .find_tier = find_tier,
};
