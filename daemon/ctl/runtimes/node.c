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

        const uint8_t *start = (const uint8_t *)memchr(name.data, ':', name.size) + 1;
        return (struct tier_mark){ tier_name(tier), tier == V8_IGNITION,
                                   (size_t)(start - name.data), *start == 'o' ? 2 : 1 };
}

const struct runtime runtime_node = {
        .name = "node",
        .title = "Node",
        .files = { "node", "nodejs", "libnode.so*" },
        .arguments = ARGUMENTS_MAY_BE_A_TITLE,
        .find_tier = find_tier,
};
