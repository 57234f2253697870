/* SPDX-License-Identifier: MIT */
#include "native/module.h"

#include "base/cleanup.h"
#include "native/elfsymbols.h"

void module_init(struct module *module, const struct library *library, const char *input,
                 uint32_t pid)
{
        const char *const roots[] = { "", TEXT_PRINT(32, "/proc/%u/root", pid),
                                      PATH_BESIDE(input, SYMFS_FOLDER) };
        CLEANUP(elf_reader_deinit) struct elf_reader file = { 0 }, debug = { 0 };
        struct build_id id = build_id_of_elf(library->elf);
        const char *root = "";
        GElf_Shdr header;

        *module = (struct module){ 0 };
        elf_reader_take(&file, library_reopen(library));
        if (!debuginfo_init(&module->debuginfo, &file, root))
                for (size_t i = 0; !debug.elf && i < N_ELEMENTS(roots); i++) {
                        root = roots[i];
                        elf_reader_open_debug(&debug, root, library->path, &id, file.elf);
                }

        /* It may have been stripped since perf kept it. */
        if (!debug.elf && *id.text && !elf_find_section(library->elf, ".symtab", &header) &&
            elf_reader_open(&debug, PATH_IN_PERF_CACHE(&id, "/elf")) &&
            !build_id_matches(&id, &debug.id))
                elf_reader_deinit(&debug);

        module->is_stripped = !elf_symbols_add(&module->functions, debug.elf, SHT_SYMTAB) &&
                              !elf_symbols_add(&module->functions, library->elf, SHT_SYMTAB);
        elf_symbols_add(&module->functions, library->elf, SHT_DYNSYM);
        symtab_finish(&module->functions);
        elf_symbols_add_plt(&module->stubs, library->elf, &module->functions);
        symtab_finish(&module->stubs);
        if (!module->debuginfo.file.elf)
                debuginfo_init(&module->debuginfo, &debug, root);
}

void module_deinit(struct module *module)
{
        symtab_deinit(&module->functions);
        symtab_deinit(&module->stubs);
        debuginfo_deinit(&module->debuginfo);
}

const char *module_find(const struct module *module, uint64_t address)
{
        return symtab_find(&module->stubs, address) ?: symtab_find(&module->functions, address);
}
