/* SPDX-License-Identifier: MIT */
#include "base/maps.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/bytes.h"
#include "base/macro.h"
#include "base/text.h"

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

const char *maps_file_path(struct maps_line *line)
{
        char *last_word = strrchr(line->name, ' ');

        /* An upgrade replaces the files of a runtime that goes on running. */
        if (last_word && strcmp(last_word, " (deleted)") == 0)
                *last_word = '\0';
        return line->name[0] == '/' && strcmp(line->name, "//anon") != 0 ? line->name : NULL;
}

enum memory_kind maps_memory_kind(const char *name)
{
        /* The first that fits counts. */
        static const struct {
                const char *prefix;
                enum memory_kind kind;
        } kinds[] = {
                { "//anon", MEMORY_ANONYMOUS },         { "[anon_shmem:", MEMORY_SHAREABLE },
                { "[anon", MEMORY_ANONYMOUS },          { "/dev/zero", MEMORY_SHAREABLE },
                { "/anon_hugepage", MEMORY_SHAREABLE }, { "/memfd:", MEMORY_MEMFD },
                { "/SYSV", MEMORY_SYSTEM_V },           { "[heap]", MEMORY_HEAP_OR_STACK },
                { "[stack", MEMORY_HEAP_OR_STACK },
        };

        for (size_t i = 0; i < N_ELEMENTS(kinds); i++)
                if (text_has_prefix(name, kinds[i].prefix))
                        return kinds[i].kind;
        return MEMORY_NONE;
}

uint64_t maps_backing(const char *path)
{
        return maps_memory_kind(path) == MEMORY_NONE ? bytes_hash(bytes_of_string(path)) | 1 : 0;
}
