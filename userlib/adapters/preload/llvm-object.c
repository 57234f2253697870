/* SPDX-License-Identifier: MIT */
/* LLVM has read the file before us, and refused it if a table lies outside it. */
#include "llvm-object.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

struct section {
        const Elf64_Rela *relocations;
        size_t n_relocations;
        bool is_live, is_comdat;
        struct section *next; /* of the live ones whose relocations are yet to be followed */
};

struct object {
        struct section *sections, *unwind_table, *pending;
        size_t n_sections;
        const Elf64_Sym *symbols;
        size_t n_symbols;
        bool *is_used; /* for each symbol: by a live section */
};

static void mark(struct object *object, struct section *section)
{
        if (!section || section->is_live)
                return;
        section->is_live = true;
        section->next = object->pending;
        object->pending = section;
}

/*
 * NULL if it keeps no section alive. A weak definition may yield to another module's, which has the
 * same imports only if it is a COMDAT.
 */
static struct section *section_of(const struct object *object, size_t number)
{
        const Elf64_Sym *symbol = &object->symbols[number];

        if (symbol->st_shndx == SHN_UNDEF || symbol->st_shndx >= object->n_sections)
                return NULL;

        struct section *section = &object->sections[symbol->st_shndx];
        return ELF64_ST_BIND(symbol->st_info) != STB_WEAK || section->is_comdat ? section : NULL;
}

/* 0, which stands for none, if the table lacks it. */
static size_t symbol_of(const struct object *object, const Elf64_Rela *relocation)
{
        size_t number = ELF64_R_SYM(relocation->r_info);

        return number < object->n_symbols ? number : 0;
}

static void follow_relocations(struct object *object)
{
        for (const struct section *it; (it = object->pending);) {
                object->pending = it->next;
                for (size_t i = 0; i < it->n_relocations; i++) {
                        size_t symbol = symbol_of(object, &it->relocations[i]);

                        object->is_used[symbol] = true;
                        mark(object, section_of(object, symbol));
                }
        }
}

static void read_tables(struct object *object, const char *file, const Elf64_Shdr *headers,
                        const char *names)
{
        for (size_t i = 0; i < object->n_sections; i++) {
                const Elf64_Shdr *it = &headers[i];

                object->sections[i].is_comdat = it->sh_flags & SHF_GROUP;
                if (it->sh_type == SHT_SYMTAB) {
                        object->symbols = (const void *)(file + it->sh_offset);
                        object->n_symbols = it->sh_size / sizeof(Elf64_Sym);
                } else if (it->sh_type == SHT_RELA && it->sh_info < object->n_sections) {
                        struct section *target = &object->sections[it->sh_info];

                        target->relocations = (const void *)(file + it->sh_offset);
                        target->n_relocations = it->sh_size / sizeof(Elf64_Rela);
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

        /* An entry of the unwind table lives with its function, and leads to what that catches. */
        for (size_t i = 0; i < object->n_sections; i++)
                if ((headers[i].sh_flags & SHF_EXECINSTR) && headers[i].sh_size > 0 &&
                    !object->sections[i].is_live)
                        return;
        mark(object, object->unwind_table);
        follow_relocations(object);
}

static bool has_dead_import(const struct object *object)
{
        for (const struct section *it = object->sections;
             it < object->sections + object->n_sections; it++) {
                for (size_t i = 0; i < it->n_relocations; i++) {
                        size_t symbol = symbol_of(object, &it->relocations[i]);

                        if (object->symbols[symbol].st_shndx == SHN_UNDEF &&
                            !object->is_used[symbol])
                                return true;
                }
        }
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
        object.is_used = object.n_symbols ? calloc(object.n_symbols, sizeof(bool)) : NULL;
        if (object.is_used)
                mark_live(&object, headers);

        bool can = object.is_used && !has_dead_import(&object);
        free(object.is_used);
        free(object.sections);
        return can;
}
