/* SPDX-License-Identifier: MIT */
#include "ctl/runtimes/runtime.h"

/* No file shows it: through libselinux most programs map the library, and never use its JIT. */
const struct runtime runtime_pcre2 = {
        .name = "pcre2",
        .title = "PCRE2",
};
