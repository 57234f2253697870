/* SPDX-License-Identifier: MIT */
#include "native/elfsymbols.h"

#include "base/alloc.h"
#include "base/text.h"
#include "native/demangle.h"
#include "native/elfreader.h"

#define PLT_ENTRY_SIZE 16

/* Arm marks where code and data begin with $x and $d. */
static bool names_code(const GElf_Sym *symbol, const char *name)
{
        unsigned type = GELF_ST_TYPE(symbol->st_info),
                 visibility = GELF_ST_VISIBILITY(symbol->st_other);

        if (type == STT_NOTYPE)
                return name[0] != '$' && visibility != STV_HIDDEN && visibility != STV_INTERNAL;
        return type == STT_FUNC || type == STT_GNU_IFUNC || type == STT_OBJECT;
}

/* Only where local functions are listed too does a symbol without a size reach to the next. */
static bool lists_local_functions(Elf_Data *symbols)
{
        GElf_Sym it;

        for (int i = 0; gelf_getsym(symbols, i, &it); i++)
                if (it.st_info == GELF_ST_INFO(STB_LOCAL, STT_FUNC))
                        return true;
        return false;
}

static void add_symbols(struct symtab *table, Elf *elf, Elf_Data *symbols, size_t names)
{
        bool is_whole = lists_local_functions(symbols);
        GElf_Shdr section;
        GElf_Sym it;

        for (int i = 0; gelf_getsym(symbols, i, &it); i++) {
                if (it.st_shndx >= SHN_LORESERVE ||
                    !gelf_getshdr(elf_getscn(elf, it.st_shndx), &section) ||
                    !(section.sh_flags & SHF_EXECINSTR))
                        continue;

                const char *name = elf_strptr(elf, names, it.st_name);
                uint64_t size = it.st_size ?: is_whole ? UINT64_MAX : 1;
                struct symtab_entry entry = {
                        .start = it.st_value,
                        .end = min_u64(sum_u64(it.st_value, size),
                                       sum_u64(section.sh_addr, section.sh_size)),
                        .is_sized = it.st_size > 0,
                        .is_label = GELF_ST_TYPE(it.st_info) == STT_NOTYPE,
                        .binding = GELF_ST_BIND(it.st_info),
                };

                if (name && *name && names_code(&it, name))
                        symtab_add(table, entry, name);
        }
}

bool elf_symbols_add(struct symtab *table, Elf *elf, uint32_t type)
{
        GElf_Shdr header;

        for (Elf_Scn *it = NULL; (it = elf_nextscn(elf, it));)
                if (gelf_getshdr(it, &header) && header.sh_type == type) {
                        add_symbols(table, elf, elf_getdata(it, NULL), header.sh_link);
                        return true;
                }
        return false;
}

/* [endbr64] [bnd] jmp *slot(%rip) */
static uint64_t x86_slot(struct bytes code, uint64_t address)
{
        uint64_t end = address + code.size;
        uint8_t opcode[2];
        int32_t distance;

        bytes_skip_prefix(&code, "\xf3\x0f\x1e\xfa");
        bytes_skip_prefix(&code, "\xf2");
        if (!bytes_read(&code, opcode, sizeof(opcode)) || opcode[0] != 0xff || opcode[1] != 0x25 ||
            !bytes_read(&code, &distance, sizeof(distance)))
                return 0;
        return end - code.size + (uint64_t)(int64_t)distance;
}

/* adrp x16, slot; ldr x17, [x16, :lo12:slot] */
static uint64_t arm_slot(struct bytes code, uint64_t address)
{
        uint32_t words[2];

        if (!bytes_read(&code, words, sizeof(words)) || (words[0] & 0x9f00001f) != 0x90000010 ||
            (words[1] & 0xffc003ff) != 0xf9400211)
                return 0;

        uint64_t pages = (words[0] >> 3 & 0x1ffffc) | (words[0] >> 29 & 3), sign = UINT64_C(1)
                                                                                   << 20;
        return ((address >> 12) + (pages ^ sign) - sign) * 4096 +
               (uint64_t)(words[1] >> 10 & 0xfff) * 8;
}

/* By the slot that each jumps through, with its size as its time and its address as its value. */
static void list_stubs(struct rangemap *stubs, Elf *elf, const char *name, unsigned machine)
{
        GElf_Shdr header;
        Elf_Data *data = elf_getdata(elf_find_section(elf, name, &header), NULL);

        if (!data || !data->d_buf)
                return;

        struct bytes rest = { data->d_buf, data->d_size }, code;
        uint64_t size = header.sh_entsize ?: header.sh_addralign == 8 ? 8 : PLT_ENTRY_SIZE;
        for (uint64_t at = header.sh_addr; bytes_take(&rest, size, &code); at += size) {
                uint64_t slot = machine == EM_X86_64 ? x86_slot(code, at) : arm_slot(code, at);

                if (slot != 0 && slot != UINT64_MAX)
                        xrangemap_insert(stubs, &(struct range){ slot, slot + 1, size, at });
        }
}

/* One without a symbol has the resolver of an indirect function, which bears that one's name. */
static const char *name_target(Elf *elf, size_t table, const GElf_Rela *relocation,
                               const struct symtab *functions)
{
        Elf_Scn *symbols = elf_getscn(elf, table);
        GElf_Shdr header;
        GElf_Sym symbol;

        if (GELF_R_SYM(relocation->r_info) == STN_UNDEF)
                return symtab_find(functions, (uint64_t)relocation->r_addend);
        if (!gelf_getshdr(symbols, &header) ||
            !gelf_getsym(elf_getdata(symbols, NULL), (int)GELF_R_SYM(relocation->r_info), &symbol))
                return NULL;
        return elf_strptr(elf, header.sh_link, symbol.st_name);
}

static void add_stub(struct symtab *stubs, const struct range *stub, const char *target)
{
        CLEANUP(freep) char *plain = allocated(demangle(target));
        CLEANUP(freep) char *name = allocated(text_format("%s@plt", plain));

        symtab_add(stubs,
                   (struct symtab_entry){ stub->value, sum_u64(stub->value, stub->time),
                                          .is_sized = true },
                   name);
}

/* Stubs need not be in the order of their relocations, so each is read. */
void elf_symbols_add_plt(struct symtab *stubs, Elf *elf, const struct symtab *functions)
{
        static const char *const sections[] = { ".plt", ".plt.sec", ".plt.got", ".iplt" };
        CLEANUP(rangemap_deinit) struct rangemap by_slot = { 0 };
        GElf_Rela relocation;
        GElf_Shdr header;
        GElf_Ehdr file;

        if (!gelf_getehdr(elf, &file) ||
            (file.e_machine != EM_X86_64 && file.e_machine != EM_AARCH64))
                return;
        for (size_t i = 0; i < N_ELEMENTS(sections); i++)
                list_stubs(&by_slot, elf, sections[i], file.e_machine);

        for (Elf_Scn *it = NULL; (it = elf_nextscn(elf, it));) {
                Elf_Data *data = gelf_getshdr(it, &header) && header.sh_type == SHT_RELA
                                         ? elf_getdata(it, NULL)
                                         : NULL;

                for (int i = 0; gelf_getrela(data, i, &relocation); i++) {
                        const struct range *stub = rangemap_at(&by_slot, relocation.r_offset);
                        const char *target =
                                stub ? name_target(elf, header.sh_link, &relocation, functions)
                                     : NULL;

                        if (target && *target)
                                add_stub(stubs, stub, target);
                }
        }
}
