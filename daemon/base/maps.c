/* SPDX-License-Identifier: MIT */
#include "base/maps.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/bytes.h"
#include "base/macro.h"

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

uint64_t maps_backing(const char *path)
{
        static const char *const jit_prefixes[] = { "//anon",  "[anon",     "/anon_hugepage",
                                                    "/memfd:", "/dev/zero", "/SYSV",
                                                    "[heap]",  "[stack" };

        for (size_t i = 0; i < N_ELEMENTS(jit_prefixes); i++)
                if (strncmp(path, jit_prefixes[i], strlen(jit_prefixes[i])) == 0)
                        return 0;
        return bytes_hash((struct bytes){ (const uint8_t *)path, strlen(path) }) | 1;
}
