/* SPDX-License-Identifier: MIT */
#include "elf/span.h"

#include <fcntl.h>
#include <gelf.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/macro.h"

DEFINE_CLEANUP(Elf *, elf_end)

uint64_t elf_span(const char *path)
{
        uint64_t start = UINT64_MAX, end = 0;
        struct stat status;
        GElf_Phdr segment;

        if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
                return 0;

        elf_version(EV_CURRENT);
        CLEANUP(closep) int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
        CLEANUP(elf_endp) Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
        for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
                if (segment.p_type == PT_LOAD) {
                        start = min_u64(start, segment.p_vaddr);
                        end = max_u64(end, sum_u64(segment.p_vaddr, segment.p_memsz));
                }
        }
        return excess_u64(end, start);
}
