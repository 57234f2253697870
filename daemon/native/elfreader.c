/* SPDX-License-Identifier: MIT */
#include "native/elfreader.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <zlib.h>

#include "base/cleanup.h"
#include "perfdata/buildids.h"

void elf_reader_deinit(struct elf_reader *reader)
{
        if (reader->elf)
                closep(&reader->fd);
        elf_end(reader->elf);
        *reader = (struct elf_reader){ 0 };
}

void elf_reader_finish(struct elf_reader *reader)
{
        if (!reader->elf)
                return;
        elf_cntl(reader->elf, ELF_C_FDDONE);
        closep(&reader->fd);
}

bool elf_reader_take(struct elf_reader *reader, int fd)
{
        elf_reader_deinit(reader);
        elf_version(EV_CURRENT);

        Elf *elf = fd >= 0 ? elf_begin(fd, ELF_C_READ, NULL) : NULL;
        if (elf_kind(elf) != ELF_K_ELF) {
                elf_end(elf);
                closep(&fd);
                return false;
        }
        *reader = (struct elf_reader){ elf, fd, build_id_of_elf(elf) };
        return true;
}

bool elf_reader_open(struct elf_reader *reader, const char *path)
{
        struct stat status;
        bool is_regular = stat(path, &status) == 0 && S_ISREG(status.st_mode);

        return elf_reader_take(reader,
                               is_regular ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1);
}

static const char *section_name(Elf *elf, const GElf_Shdr *header)
{
        size_t names;

        return (elf_getshdrstrndx(elf, &names) == 0 ? elf_strptr(elf, names, header->sh_name)
                                                    : NULL)
                       ?: "";
}

Elf_Scn *elf_find_section(Elf *elf, const char *name, GElf_Shdr *ret_header)
{
        for (Elf_Scn *it = NULL; (it = elf_nextscn(elf, it));)
                if (gelf_getshdr(it, ret_header) && ret_header->sh_type != SHT_NOBITS &&
                    strcmp(section_name(elf, ret_header), name) == 0)
                        return it;
        return NULL;
}

static uint32_t checksum_of(int fd)
{
        uint8_t block[64 * KIB];
        uLong sum = 0;
        off_t at = 0;

        for (ssize_t size; (size = pread(fd, block, sizeof(block), at)) > 0; at += size)
                sum = crc32(sum, block, (uInt)size);
        return (uint32_t)sum;
}

/* A link may lead back to the stripped file, which has the build id too. */
static bool has_debug_sections(Elf *elf)
{
        GElf_Shdr header;

        return elf_find_section(elf, ".symtab", &header) ||
               elf_find_section(elf, ".debug_info", &header);
}

bool elf_reader_open_debug(struct elf_reader *reader, const char *root, const char *path,
                           const struct build_id *id, Elf *binary)
{
        GElf_Word checksum = 0;
        const char *link = binary ? dwelf_elf_gnu_debuglink(binary, &checksum) : NULL;
        const char *debug_root = PATH("%s" DEBUG_ROOT, root);
        int folder = (int)(basename(path) - path);
        const char *const places[] = {
                *id->text ? PATH_BY_ID(debug_root, id, ".debug") : "",
                link ? PATH("%s%.*s.debug/%s", root, folder, path, link) : "",
                link ? PATH("%s%.*s%s", debug_root, folder, path, link) : "",
                PATH("%s%s.debug", debug_root, path),
                PATH("%s%s", debug_root, path),
                *id->text ? PATH_IN_PERF_CACHE(id, "/debug") : "",
                link && strcmp(link, path + folder) != 0
                        ? PATH("%s%.*s%s", root, folder, path, link)
                        : "",
        };

        for (size_t i = 0; (*id->text || link) && i < N_ELEMENTS(places); i++)
                if (elf_reader_open(reader, places[i]) && has_debug_sections(reader->elf) &&
                    (*id->text ? build_id_matches(id, &reader->id)
                               : checksum_of(reader->fd) == checksum))
                        return true;
        elf_reader_deinit(reader);
        return false;
}
