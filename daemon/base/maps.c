/* SPDX-License-Identifier: MIT */
#include "base/maps.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* START-END rwxp OFFSET DEVICE INODE, and then any name. */
struct maps_line maps_parse_line(char *line)
{
        struct maps_line parsed;

        line[strcspn(line, "\n")] = '\0';
        parsed.start = strtoull(line, &line, 16);
        parsed.end = strtoull(line + 1, &line, 16);

        const char *mode = line + 1;
        parsed.protection = (mode[0] == 'r' ? PROT_READ : 0) | (mode[1] == 'w' ? PROT_WRITE : 0) |
                            (mode[2] == 'x' ? PROT_EXEC : 0);
        parsed.shared = mode[3] == 's';
        parsed.offset = strtoull(mode + 4, &line, 16);

        uint64_t major = strtoull(line, &line, 16);
        parsed.device = major << 20 | strtoull(line + 1, &line, 16);
        parsed.inode = strtoull(line, &line, 10);
        line += strspn(line, " ");
        parsed.name = *line ? line : "//anon";
        return parsed;
}
