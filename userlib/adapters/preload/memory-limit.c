/* SPDX-License-Identifier: MIT */
#include "memory-limit.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "text.h"

#define CGROUP_ROOT "/sys/fs/cgroup"

/* No limit is "max" in version 2, and a huge number in version 1. */
static uint64_t read_limit(const char *path)
{
        FILE *file = fopen(path, "re");
        char text[32];

        if (!file)
                return UINT64_MAX;

        uint64_t limit = fgets(text, sizeof(text), file) ? strtoull(text, NULL, 10) : 0;
        fclose(file);
        return limit ?: UINT64_MAX;
}

/* A container may have its own cgroup mounted as the root, so directories can be missing. */
static uint64_t lowest_limit(const char *root, char *cgroup, const char *name)
{
        uint64_t lowest = UINT64_MAX;

        for (char *end = strchrnul(cgroup, '\n'); end; end = strrchr(cgroup, '/')) {
                char path[PATH_MAX];

                *end = '\0';
                snprintf(path, sizeof(path), "%s%s/%s", root, cgroup, name);

                uint64_t limit = read_limit(path);
                if (limit < lowest)
                        lowest = limit;
        }
        return lowest;
}

uint64_t memory_limit_of_cgroup(void)
{
        FILE *file = fopen("/proc/self/cgroup", "re");
        uint64_t limit = UINT64_MAX;
        char *line = NULL;
        size_t size = 0;

        if (!file)
                return limit;

        /* The controller is in only one of the two versions. */
        while (limit == UINT64_MAX && getline(&line, &size, file) > 0) {
                char *cgroup = strchr(line, '/');

                if (cgroup && begins_with(line, "0::"))
                        limit = lowest_limit(CGROUP_ROOT, cgroup, "memory.max");
                else if (cgroup && strstr(line, ":memory:"))
                        limit = lowest_limit(CGROUP_ROOT "/memory", cgroup,
                                             "memory.limit_in_bytes");
        }
        free(line);
        fclose(file);
        return limit;
}
