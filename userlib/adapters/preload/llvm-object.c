/* SPDX-License-Identifier: MIT */
/* LLVM has read the file before us, and refused it if a table lies outside it. */
#include "llvm-object.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

struct section {
        const Elf64_Rela *relocations;
        size_t n_relocations;
        bool is_live;
        struct section *next; /* of the live ones whose relocations are yet to be followed */
};

struct object {
        struct section *sections, *unwind_table, *pending;
        size_t n_sections;
        const Elf64_Sym *symbols;
        size_t n_symbols;
};

static void mark(struct object *object, struct section *section)
{
        if (!section || section->is_live)
                return;
        section->is_live = true;
        section->next = object->pending;
        object->pending = section;
}

/* NULL if it lies in none. */
static struct section *section_of(const struct object *object, size_t symbol)
{
        size_t index = symbol < object->n_symbols ? object->symbols[symbol].st_shndx : SHN_UNDEF;

        return index != SHN_UNDEF && index < object->n_sections ? &object->sections[index] : NULL;
}

static void follow_relocations(struct object *object)
{
        for (const struct section *it; (it = object->pending);) {
                object->pending = it->next;
                for (size_t i = 0; i < it->n_relocations; i++)
                        mark(object, section_of(object, ELF64_R_SYM(it->relocations[i].r_info)));
        }
}

static void read_tables(struct object *object, const char *file, const Elf64_Shdr *headers,
                        const char *names)
{
        for (size_t i = 0; i < object->n_sections; i++) {
                const Elf64_Shdr *it = &headers[i];

                if (it->sh_type == SHT_SYMTAB) {
                        object->symbols = (const void *)(file + it->sh_offset);
                        object->n_symbols = it->sh_size / sizeof(Elf64_Sym);
                } else if (it->sh_type == SHT_RELA && it->sh_info < object->n_sections) {
                        object->sections[it->sh_info] = (struct section){
                                .relocations = (const void *)(file + it->sh_offset),
                                .n_relocations = it->sh_size / sizeof(Elf64_Rela),
                        };
                } else if ((it->sh_flags & SHF_ALLOC) &&
                           strcmp(names + it->sh_name, ".eh_frame") == 0) {
                        object->unwind_table = &object->sections[i];
                }
        }
}

static void mark_live(struct object *object, const Elf64_Shdr *headers)
{
        for (size_t i = 0; i < object->n_symbols; i++)
                if (ELF64_ST_BIND(object->symbols[i].st_info) != STB_LOCAL)
                        mark(object, section_of(object, i));
        follow_relocations(object);

        /* Each entry of the unwind table lives with its function, and leads to what that catches.
         */
        for (size_t i = 0; i < object->n_sections; i++)
                if ((headers[i].sh_flags & SHF_EXECINSTR) && headers[i].sh_size > 0 &&
                    !object->sections[i].is_live)
                        return;
        mark(object, object->unwind_table);
        follow_relocations(object);
}

static bool dead_section_imports(const struct object *object)
{
        for (const struct section *it = object->sections;
             it < object->sections + object->n_sections; it++)
                for (size_t i = 0; !it->is_live && i < it->n_relocations; i++)
                        if (!section_of(object, ELF64_R_SYM(it->relocations[i].r_info)))
                                return true;
        return false;
}

bool llvm_object_can_be_kept_whole(const char *file, size_t size)
{
        const Elf64_Ehdr *header = (const void *)file;

        /* With very many sections, the header has neither their number nor that of their names. */
        if (size < sizeof(*header) || memcmp(file, ELFMAG, SELFMAG) != 0 ||
            file[EI_CLASS] != ELFCLASS64 || header->e_shstrndx >= header->e_shnum)
                return false;

        const Elf64_Shdr *headers = (const void *)(file + header->e_shoff);
        struct object object = { .sections = calloc(header->e_shnum, sizeof(*object.sections)),
                                 .n_sections = header->e_shnum };
        if (!object.sections)
                return false;

        read_tables(&object, file, headers, file + headers[header->e_shstrndx].sh_offset);
        mark_live(&object, headers);

        bool imports = dead_section_imports(&object);
        free(object.sections);
        return !imports;
}
