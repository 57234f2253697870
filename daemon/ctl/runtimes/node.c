/* SPDX-License-Identifier: MIT */
#include "ctl/runtimes/runtime.h"

/* As in "JS:*sum app.js:1:13". Before V8 11 the tag was one of the others. */
static const char *find_tier(struct bytes name)
{
        static const char *const tags[] = { "JS:", "LazyCompile:", "Function:", "Script:",
                                            "Eval:" };
        static const char marks[] = "~^+*";
        static const char *const tiers[] = { "Ignition", "Sparkplug", "Maglev", "TurboFan" };

        for (size_t i = 0; i < N_ELEMENTS(tags); i++) {
                size_t length = strlen(tags[i]);
                const char *mark = name.size > length && memcmp(name.data, tags[i], length) == 0
                                           ? memchr(marks, name.data[length], N_ELEMENTS(tiers))
                                           : NULL;

                if (mark)
                        return tiers[mark - marks];
        }
        return NULL;
}

const struct runtime runtime_node = {
        .name = "node",
        .title = "Node",
        .files = { "node", "nodejs", "libnode.so*" },
        .arguments = ARGUMENTS_MAY_BE_A_TITLE,
        .find_tier = find_tier,
};
