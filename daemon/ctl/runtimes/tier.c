/* SPDX-License-Identifier: MIT */
#include "ctl/runtimes/tier.h"

#include "base/macro.h"

/* As in "int32 [App] Program::Sum(int32)[OptimizedTier1]". */
static const char *dotnet_tier(struct bytes name)
{
        static const char *const tiers[] = {
                "QuickJitted",
                "OptimizedTier1",
                "OptimizedTier1OSR",
                "InstrumentedTier",
                "InstrumentedTierOptimized",
                "Optimized",
                "MinOptJitted",
                "PreJIT",
        };
        const uint8_t *open = name.size > 0 && name.data[name.size - 1] == ']'
                                      ? memrchr(name.data, '[', name.size)
                                      : NULL;

        if (!open)
                return NULL;

        size_t length = name.size - (size_t)(open - name.data) - 2;
        for (size_t i = 0; i < N_ELEMENTS(tiers); i++)
                if (strlen(tiers[i]) == length && memcmp(open + 1, tiers[i], length) == 0)
                        return tiers[i];
        return NULL;
}

/* As in "JS:*sum app.js:1:13". Before V8 11 the tag was one of the others. */
static const char *v8_tier(struct bytes name)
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

const char *tier_of_name(struct bytes name)
{
        return dotnet_tier(name) ?: v8_tier(name) ?: "";
}
