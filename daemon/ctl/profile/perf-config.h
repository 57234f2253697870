/* SPDX-License-Identifier: MIT */
/* perf's own configuration files, as perf-config(1) describes them. */
#pragma once

/* The directory of the build-id cache, as a new string; NULL if it is off. `home` may be NULL. */
char *perf_config_buildid_cache(const char *home);
