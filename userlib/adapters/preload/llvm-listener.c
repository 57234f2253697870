/* SPDX-License-Identifier: MIT */
#include "llvm-listener.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>

#include "loaded.h"
#include "report.h"
#include "system.h"

/* llvm::MCJIT::RegisterJITEventListener(JITEventListener *) */
#define REGISTER_LISTENER "_ZN4llvm5MCJIT24RegisterJITEventListenerEPNS_16JITEventListenerE"

/* GDB's JIT interface. Each entry is an ELF file whose sections have their final addresses. */
struct gdb_entry {
        const struct gdb_entry *next, *previous;
        const char *file;
        uint64_t size;
};

static const struct gdb_descriptor {
        uint32_t version, action;
        const struct gdb_entry *changed, *first;
} * descriptor;

static void report_functions(const char *file, const ElfW(Shdr) * sections, size_t n_sections,
                             const ElfW(Shdr) * table)
{
        const ElfW(Sym) *symbols = (const void *)(file + table->sh_offset);
        const char *names = file + sections[table->sh_link].sh_offset;

        for (size_t i = 0; i < table->sh_size / sizeof(*symbols); i++) {
                const ElfW(Sym) *it = &symbols[i];

                if (ELF64_ST_TYPE(it->st_info) == STT_FUNC && it->st_size > 0 &&
                    it->st_shndx < n_sections && sections[it->st_shndx].sh_addr != 0)
                        report_code(names + it->st_name,
                                    (void *)(sections[it->st_shndx].sh_addr + it->st_value),
                                    it->st_size);
        }
}

/* The arguments are C++ objects. But an MCJIT's first listener has just told GDB of the same. */
static void on_object_loaded(void)
{
        const char *file = descriptor->first ? descriptor->first->file : NULL;

        if (!file || memcmp(file, ELFMAG, SELFMAG) != 0)
                return;

        const ElfW(Ehdr) *header = (const void *)file;
        const ElfW(Shdr) *sections = (const void *)(file + header->e_shoff);
        for (size_t i = 0; i < header->e_shnum; i++)
                if (sections[i].sh_type == SHT_SYMTAB)
                        report_functions(file, sections, header->e_shnum, &sections[i]);
}

static void ignore(void)
{
}

/* An llvm::JITEventListener. */
static const struct methods {
        void (*destructors[2])(void);
        void (*object_loaded)(void);
        void (*freeing_object)(void);
} methods = { { ignore, ignore }, on_object_loaded, ignore }, *listener = &methods;

static int unmap(void *address, size_t size)
{
        report_unload(address, size);
        return munmap(address, size);
}

void llvm_listener_add(void *library, void *engine)
{
        UNNOTICED;
        void (*add)(void *engine, void *listener) = dlsym(library, REGISTER_LISTENER);
        const void *found = dlsym(library, "__jit_debug_descriptor");

        /* The program is not to find our failure there. */
        dlerror();
        if (!add || !found || !report_handle("numba"))
                return;
        if (!descriptor)
                loaded_redirect_imports(loaded_library_at(add), "munmap", unmap);
        descriptor = found;
        add(engine, &listener);
}
