/* SPDX-License-Identifier: MIT */
#include "loaded.h"

#include <dlfcn.h>
#include <link.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct redirection {
        const char *name;
        void *replacement;
        const char *library; /* NULL for all */
};

void *loaded_symbol(const char *name)
{
        void *symbol = dlsym(RTLD_DEFAULT, name);

        /* The program is not to find our failure there. */
        dlerror();
        return symbol;
}

static int is_named(struct dl_phdr_info *object, size_t size, void *name)
{
        return strcmp(basename(object->dlpi_name), name) == 0;
}

bool loaded_has_library(const char *name)
{
        return dl_iterate_phdr(is_named, (void *)name) != 0;
}

static const ElfW(Phdr) * find_segment(const struct dl_phdr_info *object, uint32_t type)
{
        for (size_t i = 0; i < object->dlpi_phnum; i++)
                if (object->dlpi_phdr[i].p_type == type)
                        return &object->dlpi_phdr[i];
        return NULL;
}

static uintptr_t dynamic_value(const struct dl_phdr_info *object, long tag)
{
        const ElfW(Phdr) *segment = find_segment(object, PT_DYNAMIC);
        const ElfW(Dyn) *entry = segment ? (void *)(object->dlpi_addr + segment->p_vaddr) : NULL;

        for (; entry && entry->d_tag != DT_NULL; entry++)
                if (entry->d_tag == tag)
                        return entry->d_un.d_val;
        return 0;
}

/* glibc relocates these in place, and musl does not. */
static const void *dynamic_table(const struct dl_phdr_info *object, long tag)
{
        uintptr_t value = dynamic_value(object, tag);

        return (void *)(value < object->dlpi_addr ? object->dlpi_addr + value : value);
}

static void store_pointer(const struct dl_phdr_info *object, uintptr_t offset, void *value)
{
        const ElfW(Phdr) *sealed = find_segment(object, PT_GNU_RELRO);
        uintptr_t page_size = (uintptr_t)sysconf(_SC_PAGESIZE),
                  address = object->dlpi_addr + offset;
        void *page = (void *)(address & -page_size);
        bool read_only = sealed && offset >= sealed->p_vaddr &&
                         offset < ((sealed->p_vaddr + sealed->p_memsz) & -page_size);

        if (read_only && mprotect(page, page_size, PROT_READ | PROT_WRITE) < 0)
                return;
        *(void **)address = value;
        if (read_only)
                mprotect(page, page_size, PROT_READ);
}

const char *loaded_library_at(const void *address)
{
        Dl_info info;

        return dladdr(address, &info) ? basename(info.dli_fname) : "";
}

static void redirect_in_table(const struct dl_phdr_info *object, long table, size_t first,
                              size_t size, const struct redirection *redirection)
{
        const Elf64_Rela *imports = dynamic_table(object, table);
        const Elf64_Sym *symbols = dynamic_table(object, DT_SYMTAB);
        const char *names = dynamic_table(object, DT_STRTAB);

        if (sizeof(void *) != sizeof(Elf64_Addr))
                return;
        for (size_t i = first; i < size / sizeof(*imports); i++)
                if (strcmp(names + symbols[ELF64_R_SYM(imports[i].r_info)].st_name,
                           redirection->name) == 0)
                        store_pointer(object, imports[i].r_offset, redirection->replacement);
}

static void redirect_in_plt(const struct dl_phdr_info *object,
                            const struct redirection *redirection)
{
        if (dynamic_value(object, DT_PLTREL) == DT_RELA)
                redirect_in_table(object, DT_JMPREL, 0, dynamic_value(object, DT_PLTRELSZ),
                                  redirection);
}

/* The first object is the program. */
static int redirect_in_first(struct dl_phdr_info *object, size_t size, void *redirection)
{
        redirect_in_plt(object, redirection);
        return 1;
}

void loaded_redirect_import(const char *name, void *replacement)
{
        dl_iterate_phdr(redirect_in_first, &(struct redirection){ name, replacement, NULL });
}

/* The linker defines it, but musl's headers do not declare it. */
extern const char own_dynamic[] __asm__("_DYNAMIC") __attribute__((visibility("hidden")));

static int redirect_in_others(struct dl_phdr_info *object, size_t size, void *redirection)
{
        const ElfW(Phdr) *dynamic = find_segment(object, PT_DYNAMIC);
        const char *library = ((struct redirection *)redirection)->library;

        if (library && !is_named(object, size, (void *)library))
                return 0;

        /* Our own calls are to reach the real function, and relocated text is not writable. */
        if (!dynamic || object->dlpi_addr + dynamic->p_vaddr == (uintptr_t)own_dynamic ||
            (dynamic_value(object, DT_FLAGS) & DF_TEXTREL))
                return 0;
        redirect_in_plt(object, redirection);

        /* Code that was built with -fno-plt has its imports here, after the relative ones. */
        redirect_in_table(object, DT_RELA, dynamic_value(object, DT_RELACOUNT),
                          dynamic_value(object, DT_RELASZ), redirection);
        return 0;
}

void loaded_redirect_imports(const char *library, const char *name, void *replacement)
{
        dl_iterate_phdr(redirect_in_others, &(struct redirection){ name, replacement, library });
}

static bool holds(const struct dl_phdr_info *object, const void *address)
{
        for (const ElfW(Phdr) *it = object->dlpi_phdr; it < object->dlpi_phdr + object->dlpi_phnum;
             it++)
                if (it->p_type == PT_LOAD &&
                    (uintptr_t)address - object->dlpi_addr - it->p_vaddr < it->p_memsz)
                        return true;
        return false;
}

/* In position-independent code, all of them are in what the loader relocates and then seals. */
static int redirect_pointers(struct dl_phdr_info *object, size_t size, void *argument)
{
        void **pair = argument;
        const ElfW(Phdr) *sealed = find_segment(object, PT_GNU_RELRO);

        if (!sealed || !holds(object, pair[0]))
                return 0;
        for (uintptr_t offset = (sealed->p_vaddr + sizeof(void *) - 1) & -sizeof(void *);
             offset + sizeof(void *) <= sealed->p_vaddr + sealed->p_memsz; offset += sizeof(void *))
                if (*(void **)(object->dlpi_addr + offset) == pair[0])
                        store_pointer(object, offset, pair[1]);
        return 1;
}

void loaded_redirect_pointers(void *function, void *replacement)
{
        dl_iterate_phdr(redirect_pointers, (void *[]){ function, replacement });
}
