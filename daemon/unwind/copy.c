/* SPDX-License-Identifier: MIT */
#include "unwind/copy.h"

#include <elf.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "base/macro.h"
#include "base/maps.h"
#include "base/proc.h"

/* With its holes, which take no memory. */
#define COPY_SIZE_MAX (UINT64_C(16) * GIB)

static bool grow(struct mapped_file *copy, uint64_t size)
{
        if (size <= copy->size)
                return true;

        void *data = copy->data ? mremap((void *)copy->data, copy->size, size, MREMAP_MAYMOVE)
                                : mmap(NULL, size, PROT_READ | PROT_WRITE,
                                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (data == MAP_FAILED)
                return false;
        /* Else each part would take 2 MiB. */
        madvise(data, size, MADV_NOHUGEPAGE);
        *copy = (struct mapped_file){ .data = data, .size = size };
        return true;
}

/* Reads from `position` in `fd` to `offset` in the copy. */
static bool add_part(struct mapped_file *copy, uint64_t offset, uint64_t size, int fd,
                     uint64_t position, uint64_t *room)
{
        uint64_t end = sum_u64(offset, size), cost = sum_u64(size, 2 * (uint64_t)getpagesize());

        if (end > COPY_SIZE_MAX || cost > *room || !grow(copy, end))
                return false;
        *room -= cost;
        return size == 0 || io_read_at(fd, (uint8_t *)copy->data + offset, size, position) == 0;
}

/* libelf then goes by the program headers. */
static void drop_sections(struct mapped_file *copy)
{
        Elf64_Ehdr *header = (Elf64_Ehdr *)copy->data;

        if (copy->size >= sizeof(*header) && memcmp(header->e_ident, ELFMAG, SELFMAG) == 0)
                header->e_shoff = header->e_shnum = header->e_shstrndx = 0;
}

bool copy_from_file(struct mapped_file *copy, int fd, uint64_t size, uint64_t *room)
{
        Elf64_Ehdr header;
        Elf64_Shdr it;
        uint64_t at = 0;

        if (io_read_at(fd, &header, sizeof(header), 0) < 0 ||
            memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64)
                header = (Elf64_Ehdr){ 0 };
        for (size_t i = 0; i < header.e_shnum &&
                           io_read_at(fd, &it, sizeof(it), header.e_shoff + i * sizeof(it)) == 0;
             i++) {
                if (it.sh_type != SHT_PROGBITS || (it.sh_flags & SHF_ALLOC) || it.sh_offset < at ||
                    sum_u64(it.sh_offset, it.sh_size) > size)
                        continue;
                if (!add_part(copy, at, it.sh_offset - at, fd, at, room))
                        return false;
                at = it.sh_offset + it.sh_size;
        }
        return add_part(copy, at, size - at, fd, at, room);
}

/* The name may have gained " (deleted)" since it was recorded. */
static bool is_of_file(const struct maps_line *line, const char *path, uint64_t inode)
{
        return inode == 0 ? strcmp(line->name, path) == 0
                          : line->inode == inode && strncmp(line->name, path, strlen(path)) == 0;
}

bool copy_from_process(struct mapped_file *copy, pid_t pid, const char *path, uint64_t inode,
                       uint64_t *room)
{
        CLEANUP(fclosep) FILE *memory = proc_fopen(pid, "mem");
        CLEANUP(fclosep) FILE *maps = proc_fopen(pid, "maps");
        CLEANUP(freep) char *line = NULL;
        size_t size = 0;

        while (memory && maps && getline(&line, &size, maps) > 0) {
                struct maps_line it = maps_parse_line(line);

                if (is_of_file(&it, path, inode) &&
                    (it.protection & (PROT_READ | PROT_WRITE)) == PROT_READ &&
                    !add_part(copy, it.offset, it.end - it.start, fileno(memory), it.start, room))
                        return false;
        }
        /* They lie beyond what is mapped. */
        drop_sections(copy);
        return copy->size > 0;
}
