/* SPDX-License-Identifier: MIT */
#include "loaded.h"

#include <dlfcn.h>
#include <link.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "adapters/libc/libc.h"
#include "segments.h"

struct redirection {
        const char *name;
        void *replacement;   /* NULL only to look */
        const char *library; /* NULL for all */
        bool found;
};

void *loaded_symbol(const char *name)
{
        void *symbol = dlsym(RTLD_DEFAULT, name);

        /* The program is not to find our failure there. */
        dlerror();
        return symbol;
}

void *loaded_peek_symbol(const char *name)
{
        void *symbol = dlsym(dlopen(NULL, RTLD_LAZY), name);

        dlerror();
        return symbol;
}

static int note_first(struct dl_phdr_info *object, size_t size, void *ret_headers)
{
        *(const void **)ret_headers = object->dlpi_phdr;
        return 1;
}

/* The first object is the program. glibc gives that no name, and musl its path. */
static const char *name_of(const struct dl_phdr_info *object)
{
        const void *programs = NULL;

        if (LIBC_IS_MUSL)
                dl_iterate_phdr(note_first, &programs);
        return object->dlpi_phdr == programs ? LOADED_PROGRAM : basename(object->dlpi_name);
}

static int is_named(struct dl_phdr_info *object, size_t size, void *name)
{
        return strcmp(name_of(object), name) == 0;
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

static const ElfW(Phdr) * find_load(const struct dl_phdr_info *object, uintptr_t offset)
{
        for (const ElfW(Phdr) *it = object->dlpi_phdr; it < object->dlpi_phdr + object->dlpi_phnum;
             it++)
                if (it->p_type == PT_LOAD && offset - it->p_vaddr < it->p_memsz)
                        return it;
        return NULL;
}

static void store_pointer(const struct dl_phdr_info *object, uintptr_t offset, void *value)
{
        struct segments segments = segments_of(object);

        segments_store_pointer(&segments, (void **)(object->dlpi_addr + offset), value);
}

const char *loaded_library_at(const void *address)
{
        Dl_info info;

        /* For the program, this gives argv[0]. */
        if (!dladdr(address, &info) || !loaded_has_library(basename(info.dli_fname)))
                return LOADED_PROGRAM;
        return basename(info.dli_fname);
}

static void redirect_in_table(const struct dl_phdr_info *object, long table, size_t first,
                              size_t size, struct redirection *redirection)
{
        const Elf64_Rela *imports = dynamic_table(object, table);
        const Elf64_Sym *symbols = dynamic_table(object, DT_SYMTAB);
        const char *names = dynamic_table(object, DT_STRTAB);

        if (sizeof(void *) != sizeof(Elf64_Addr))
                return;
        for (size_t i = first; i < size / sizeof(*imports); i++) {
                if (strcmp(names + symbols[ELF64_R_SYM(imports[i].r_info)].st_name,
                           redirection->name) != 0)
                        continue;
                redirection->found = true;
                if (redirection->replacement)
                        store_pointer(object, imports[i].r_offset, redirection->replacement);
        }
}

/* The linker defines it, but musl's headers do not declare it. */
extern const char own_dynamic[] __asm__("_DYNAMIC") __attribute__((visibility("hidden")));

bool loaded_path_beside_us(const char *name, char ret_path[PATH_MAX])
{
        Dl_info self;

        return dladdr(own_dynamic, &self) &&
               snprintf(ret_path, PATH_MAX, "%.*s%s",
                        (int)(basename(self.dli_fname) - self.dli_fname), self.dli_fname,
                        name) < PATH_MAX;
}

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
        if (dynamic_value(object, DT_PLTREL) == DT_RELA)
                redirect_in_table(object, DT_JMPREL, 0, dynamic_value(object, DT_PLTRELSZ),
                                  redirection);

        /* Code that was built with -fno-plt has its imports here, after the relative ones. */
        redirect_in_table(object, DT_RELA, dynamic_value(object, DT_RELACOUNT),
                          dynamic_value(object, DT_RELASZ), redirection);
        return 0;
}

bool loaded_redirect_imports(const char *library, const char *name, void *replacement)
{
        struct redirection redirection = { name, replacement, library, false };

        dl_iterate_phdr(redirect_in_others, &redirection);
        return redirection.found;
}

bool loaded_redirect_in(const struct loaded_object *object, const char *name, void *replacement)
{
        struct redirection redirection = { .name = name, .replacement = replacement };

        redirect_in_others((struct dl_phdr_info *)object->info, 0, &redirection);
        return redirection.found;
}

bool loaded_imports(const struct loaded_object *object, const char *name)
{
        return loaded_redirect_in(object, name, NULL);
}

bool loaded_needs(const struct loaded_object *object, const char *soname)
{
        const ElfW(Phdr) *segment = find_segment(object->info, PT_DYNAMIC);
        const ElfW(Dyn) *it = segment ? (void *)(object->info->dlpi_addr + segment->p_vaddr) : NULL;
        const char *names = dynamic_table(object->info, DT_STRTAB);

        for (; it && it->d_tag != DT_NULL; it++)
                if (it->d_tag == DT_NEEDED && strcmp(names + it->d_un.d_val, soname) == 0)
                        return true;
        return false;
}

bool loaded_holds(const struct loaded_object *object, const void *address, size_t size)
{
        uintptr_t offset = (uintptr_t)address - object->info->dlpi_addr;
        const ElfW(Phdr) *segment = find_load(object->info, offset);

        return segment && size <= segment->p_vaddr + segment->p_memsz - offset;
}

const void *loaded_find_constant(const struct loaded_object *object, size_t size,
                                 bool (*matches)(const void *, const struct loaded_object *))
{
        const struct dl_phdr_info *info = object->info;

        for (size_t i = 0; i < info->dlpi_phnum; i++) {
                const ElfW(Phdr) *segment = &info->dlpi_phdr[i];
                const char *data = (char *)(info->dlpi_addr + segment->p_vaddr);

                /* Only what is not relocated can have pointers in a segment that is read-only. */
                if (segment->p_type != PT_LOAD || (segment->p_flags & PF_X) ||
                    (info->dlpi_addr != 0 && !(segment->p_flags & PF_W)))
                        continue;
                for (size_t at = -(uintptr_t)data % sizeof(void *); at + size <= segment->p_filesz;
                     at += sizeof(void *))
                        if (matches(data + at, object))
                                return data + at;
        }
        return NULL;
}

void loaded_store_pointer(const struct loaded_object *object, const void *place, void *value)
{
        store_pointer(object->info, (uintptr_t)place - object->info->dlpi_addr, value);
}

struct tour {
        loaded_visitor *visit;
        size_t n_skipped;
};

static int visit_object(struct dl_phdr_info *info, size_t size, void *data)
{
        struct tour *tour = data;

        if (tour->n_skipped > 0)
                tour->n_skipped--;
        else
                tour->visit(&(struct loaded_object){ name_of(info), info });
        return 0;
}

void loaded_visit(loaded_visitor *visit)
{
        dl_iterate_phdr(visit_object, &(struct tour){ .visit = visit });
}

struct census {
        unsigned long long n_ever;
        size_t n_now;
};

static int count_object(struct dl_phdr_info *info, size_t size, void *data)
{
        struct census *census = data;

        if (census->n_now == 0 && info->dlpi_adds == census->n_ever)
                return 1;
        census->n_ever = info->dlpi_adds;
        census->n_now++;
        return 0;
}

/* The loader appends each object to its list. */
void loaded_visit_new(loaded_visitor *visit)
{
        static unsigned long long n_seen;
        struct census census = { .n_ever = n_seen };

        dl_iterate_phdr(count_object, &census);

        size_t n_new = (size_t)(census.n_ever - n_seen);
        n_seen = census.n_ever;
        if (n_new > 0)
                dl_iterate_phdr(
                        visit_object,
                        &(struct tour){ visit, n_new < census.n_now ? census.n_now - n_new : 0 });
}

/* In position-independent code, all of them are in what the loader relocates and then seals. */
static int redirect_pointers(struct dl_phdr_info *object, size_t size, void *argument)
{
        void **pair = argument;
        const ElfW(Phdr) *sealed = find_segment(object, PT_GNU_RELRO);

        if (!sealed || !find_load(object, (uintptr_t)pair[0] - object->dlpi_addr))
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
