/* SPDX-License-Identifier: MIT */
#include "elf/elffile.h"

#include <gelf.h>
#include <nettle/sha1.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "base/text.h"
#include "elf/dwarf-sections.h"
#include "store/ehframe.h"

#define NOTE_OFFSET (LAYOUT_HEADERS_SIZE - 64)
#define CODE_WRITE_SIZE (256 * KIB)

/* In the order of the file. Empty ones are left out. */
enum section {
        NOTE,
        EH_FRAME,
        EH_FRAME_HDR,
        TEXT,
        DEBUG_ABBREV,
        DEBUG_INFO,
        DEBUG_ARANGES,
        DEBUG_LINE,
        DEBUG_RANGES,
        DEBUG_STR,
        SYMTAB,
        STRTAB,
        SHSTRTAB,
        N_SECTIONS,
};

static const struct {
        const char *name;
        uint32_t type, flags, alignment;
} kinds[N_SECTIONS] = {
        [NOTE] = { ".note.gnu.build-id", SHT_NOTE, SHF_ALLOC, 4 },
        [EH_FRAME] = { ".eh_frame", SHT_PROGBITS, SHF_ALLOC, 8 },
        [EH_FRAME_HDR] = { ".eh_frame_hdr", SHT_PROGBITS, SHF_ALLOC, 4 },
        [TEXT] = { ".text", SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR, 1 },
        [DEBUG_ABBREV] = { ".debug_abbrev", SHT_PROGBITS, 0, 1 },
        [DEBUG_INFO] = { ".debug_info", SHT_PROGBITS, 0, 1 },
        [DEBUG_ARANGES] = { ".debug_aranges", SHT_PROGBITS, 0, 1 },
        [DEBUG_LINE] = { ".debug_line", SHT_PROGBITS, 0, 1 },
        [DEBUG_RANGES] = { ".debug_ranges", SHT_PROGBITS, 0, 1 },
        [DEBUG_STR] = { ".debug_str", SHT_PROGBITS, 0, 1 },
        [SYMTAB] = { ".symtab", SHT_SYMTAB, 0, 8 },
        [STRTAB] = { ".strtab", SHT_STRTAB, 0, 1 },
        [SHSTRTAB] = { ".shstrtab", SHT_STRTAB, 0, 1 },
};

struct note {
        Elf32_Nhdr header;
        char owner[sizeof(ELF_NOTE_GNU)];
        uint8_t build_id[BUILD_ID_SIZE];
};

struct image {
        const struct layout_file *file;
        uint32_t machine;
        bool is_32_bit, narrow;
        struct buffer contents[N_SECTIONS]; /* but for the code, which stays where it is */
        GElf_Shdr headers[N_SECTIONS];
        uint64_t end;
};

DEFINE_CLEANUP(Elf *, elf_end)

static void image_deinit(struct image *image)
{
        for (size_t i = 0; i < N_SECTIONS; i++)
                buffer_deinit(&image->contents[i]);
}

/* Where one number stands for both sizes, as for RISC-V, 64 bits hold either's code. */
static bool is_32_bit(uint32_t machine)
{
        static const uint32_t machines[] = { EM_386,   EM_68K,         EM_ARC_COMPACT, EM_ARCV2,
                                             EM_ARM,   EM_CSKY,        EM_PPC,         EM_SH,
                                             EM_SPARC, EM_SPARC32PLUS, EM_MICROBLAZE,  EM_OPENRISC,
                                             EM_XTENSA };

        for (size_t i = 0; i < N_ELEMENTS(machines); i++)
                if (machines[i] == machine)
                        return true;
        return false;
}

static bool is_present(const struct image *image, enum section section)
{
        return section == TEXT || section >= SYMTAB || image->contents[section].size > 0;
}

static uint16_t index_of(const struct image *image, enum section section)
{
        uint16_t index = 1;

        for (enum section before = 0; before < section; before++)
                index += is_present(image, before);
        return index;
}

static void fill_tables(struct image *image)
{
        struct buffer *eh_frame = &image->contents[EH_FRAME];

        dwarf_join_frames(eh_frame, LAYOUT_HEADERS_SIZE, image->file->members,
                          image->file->n_members);
        eh_frame_append_header(&image->contents[EH_FRAME_HDR], buffer_bytes(eh_frame));
}

static void fill_debug(struct image *image)
{
        const struct dwarf_sections sections = {
                .abbrev = &image->contents[DEBUG_ABBREV],
                .info = &image->contents[DEBUG_INFO],
                .aranges = &image->contents[DEBUG_ARANGES],
                .line = &image->contents[DEBUG_LINE],
                .ranges = &image->contents[DEBUG_RANGES],
                .str = &image->contents[DEBUG_STR],
                .address_size = image->is_32_bit ? 4 : 8,
        };

        for (size_t i = 0; i < image->file->n_members; i++)
                dwarf_append_function(&sections, image->file->members[i]);
}

static void append_symbol(struct image *image, Elf64_Sym symbol)
{
        const Elf32_Sym narrow = {
                .st_name = symbol.st_name,
                .st_value = (uint32_t)symbol.st_value,
                .st_size = (uint32_t)symbol.st_size,
                .st_info = symbol.st_info,
                .st_shndx = symbol.st_shndx,
        };

        if (image->is_32_bit)
                buffer_append(&image->contents[SYMTAB], &narrow, sizeof(narrow));
        else
                buffer_append(&image->contents[SYMTAB], &symbol, sizeof(symbol));
}

static void fill_symbols(struct image *image)
{
        struct buffer *names = &image->contents[STRTAB];
        Elf64_Sym symbol = {
                .st_info = ELF64_ST_INFO(STB_GLOBAL, STT_FUNC),
                .st_shndx = index_of(image, TEXT),
        };

        append_symbol(image, (Elf64_Sym){ 0 });
        buffer_append(names, "", 1);
        for (size_t i = 0; i < image->file->n_members; i++) {
                const struct placement *member = image->file->members[i];
                struct bytes name = member->function.name;

                symbol.st_name = (uint32_t)names->size;
                symbol.st_value = member->offset;
                symbol.st_size = member->function.code.size;
                append_symbol(image, symbol);
                text_append_escaped(names, (const char *)name.data, name.size);
                buffer_append(names, "", 1);
        }
}

static void fill_section_names(struct image *image)
{
        struct buffer *names = &image->contents[SHSTRTAB];

        buffer_append(names, "", 1);
        for (enum section i = 0; i < N_SECTIONS; i++) {
                image->headers[i].sh_name = (uint32_t)names->size;
                if (is_present(image, i))
                        buffer_append(names, kinds[i].name, strlen(kinds[i].name) + 1);
        }
}

static int fill_contents(struct image *image)
{
        const struct note note = {
                .header = { sizeof(note.owner), sizeof(note.build_id), NT_GNU_BUILD_ID },
                .owner = ELF_NOTE_GNU,
        };

        buffer_append(&image->contents[NOTE], &note, sizeof(note));
        if (image->file->has_tables)
                fill_tables(image);
        fill_debug(image);
        fill_symbols(image);
        fill_section_names(image);

        for (size_t i = 0; i < N_SECTIONS; i++) {
                exit_unless_allocated(!image->contents[i].failed);
                if (image->contents[i].size > INT32_MAX)
                        return -EFBIG;
        }
        return 0;
}

/* The code's section takes in the gap before it, which libelf would otherwise fill. */
static void arrange_sections(struct image *image)
{
        const struct placement *last = image->file->members[image->file->n_members - 1];
        uint64_t offset = NOTE_OFFSET;

        for (enum section i = 0; i < N_SECTIONS; i++) {
                GElf_Shdr *header = &image->headers[i];

                offset = i == EH_FRAME ? LAYOUT_HEADERS_SIZE : align_up(offset, kinds[i].alignment);
                header->sh_type = kinds[i].type;
                header->sh_flags = kinds[i].flags;
                header->sh_addralign = kinds[i].alignment;
                header->sh_offset = offset;
                header->sh_addr = kinds[i].flags & SHF_ALLOC ? offset : 0;
                header->sh_size = i == TEXT ? last->offset + placement_size(last) - offset
                                            : image->contents[i].size;
                offset += header->sh_size;
        }
        image->headers[SYMTAB].sh_link = index_of(image, STRTAB);
        image->headers[SYMTAB].sh_info = 1; /* the first that is not local */
        image->headers[SYMTAB].sh_entsize =
                image->is_32_bit ? sizeof(Elf32_Sym) : sizeof(Elf64_Sym);
        image->end = align_up(offset, 8);
}

static void hash(struct sha1_ctx *context, const void *data, size_t size)
{
        if (size > 0)
                sha1_update(context, size, data);
}

/* The symbols say where each function's code lies, and the headers where each section ends. */
static void set_build_id(struct image *image, uint8_t ret_build_id[BUILD_ID_SIZE])
{
        struct sha1_ctx context;

        sha1_init(&context);
        hash(&context, &image->machine, sizeof(image->machine));
        hash(&context, &image->narrow, sizeof(image->narrow));
        hash(&context, image->headers, sizeof(image->headers));
        for (size_t i = 0; i < N_SECTIONS; i++)
                hash(&context, image->contents[i].data, image->contents[i].size);
        for (size_t i = 0; i < image->file->n_members; i++) {
                const struct function *function = &image->file->members[i]->function;

                hash(&context, function->code.data, function->code.size);
                hash(&context, function->overhang.data, function->overhang.size);
        }
        sha1_digest(&context, BUILD_ID_SIZE, ret_build_id);
        buffer_set(&image->contents[NOTE], offsetof(struct note, build_id), ret_build_id,
                   BUILD_ID_SIZE);
}

static bool add_file_header(Elf *elf, const struct image *image)
{
        GElf_Ehdr header;

        if (!gelf_newehdr(elf, image->is_32_bit ? ELFCLASS32 : ELFCLASS64) ||
            !gelf_getehdr(elf, &header))
                return false;
        header.e_ident[EI_DATA] = BYTE_ORDER == LITTLE_ENDIAN ? ELFDATA2LSB : ELFDATA2MSB;
        header.e_type = ET_DYN;
        header.e_machine = (uint16_t)image->machine;
        header.e_version = EV_CURRENT;
        header.e_phoff = gelf_fsize(elf, ELF_T_EHDR, 1, EV_CURRENT);
        header.e_shoff = image->end;
        header.e_shstrndx = index_of(image, SHSTRTAB);
        return gelf_update_ehdr(elf, &header);
}

static GElf_Phdr segment(uint32_t type, uint32_t flags, uint64_t start, const GElf_Shdr *last)
{
        uint64_t size = last->sh_offset + last->sh_size - start;

        return (GElf_Phdr){
                .p_type = type,
                .p_flags = flags,
                .p_offset = start,
                .p_vaddr = start,
                .p_paddr = start,
                .p_filesz = size,
                .p_memsz = size,
                .p_align = type == PT_LOAD ? LAYOUT_PAGE : last->sh_addralign,
        };
}

static bool add_segments(Elf *elf, const struct image *image)
{
        const GElf_Shdr *headers = image->headers;
        GElf_Phdr segments[4] = { segment(PT_LOAD, PF_R | PF_X, 0, &headers[TEXT]) };
        size_t n_segments = 1;

        /* libdw ends a module with the last loadable segment. Others take the first that fits. */
        if (image->narrow)
                segments[n_segments++] = segment(PT_LOAD, PF_R, 0, &(GElf_Shdr){ .sh_size = 1 });
        segments[n_segments++] = segment(PT_NOTE, PF_R, NOTE_OFFSET, &headers[NOTE]);
        if (image->file->has_tables)
                segments[n_segments++] =
                        segment(PT_GNU_EH_FRAME, PF_R, headers[EH_FRAME_HDR].sh_offset,
                                &headers[EH_FRAME_HDR]);

        bool ok = gelf_newphdr(elf, n_segments);
        for (size_t i = 0; ok && i < n_segments; i++)
                ok = gelf_update_phdr(elf, (int)i, &segments[i]);
        return ok;
}

/* Over a section without data, libelf leaves a hole. */
static bool add_section(Elf *elf, GElf_Shdr *header, const struct buffer *content)
{
        Elf_Scn *section = elf_newscn(elf);

        if (!section || !gelf_update_shdr(section, header))
                return false;
        if (content->size == 0)
                return true;

        Elf_Data *data = elf_newdata(section);
        if (!data)
                return false;
        data->d_buf = content->data;
        data->d_size = content->size;
        data->d_align = 1;
        return true;
}

static int write_all_but_code(int fd, struct image *image)
{
        elf_version(EV_CURRENT);
        errno = 0;

        CLEANUP(elf_endp) Elf *elf = elf_begin(fd, ELF_C_WRITE, NULL);
        bool ok = elf && add_file_header(elf, image) && add_segments(elf, image) &&
                  elf_flagelf(elf, ELF_C_SET, ELF_F_LAYOUT);

        for (enum section i = 0; ok && i < N_SECTIONS; i++)
                if (is_present(image, i))
                        ok = add_section(elf, &image->headers[i], &image->contents[i]);
        return ok && elf_update(elf, ELF_C_WRITE) >= 0 ? 0 : negative_errno();
}

/* Neighbours go out in one write, and gaps of a page or more stay holes. */
static int write_code(int fd, const struct layout_file *file)
{
        static const uint8_t zeros[LAYOUT_PAGE];
        CLEANUP(buffer_deinit) struct buffer run = { 0 };

        for (size_t i = 0; i < file->n_members; i++) {
                const struct placement *member = file->members[i];
                uint64_t end = member->offset + placement_size(member);
                uint64_t gap =
                        i + 1 < file->n_members ? file->members[i + 1]->offset - end : UINT64_MAX;

                buffer_append(&run, member->function.code.data, member->function.code.size);
                buffer_append(&run, member->function.overhang.data, member->function.overhang.size);
                if (gap < sizeof(zeros) && run.size < CODE_WRITE_SIZE) {
                        buffer_append(&run, zeros, gap);
                        continue;
                }

                exit_unless_allocated(!run.failed);
                int r = io_write_at(fd, run.data, run.size, end - run.size);
                if (r < 0)
                        return r;
                run.size = 0;
        }
        return 0;
}

int elf_file_write(int fd, uint32_t machine, bool narrow, const struct layout_file *file,
                   uint8_t ret_build_id[BUILD_ID_SIZE])
{
        CLEANUP(image_deinit)
        struct image image = { file, machine, is_32_bit(machine), .narrow = narrow };
        int r = fill_contents(&image);

        if (r < 0)
                return r;
        arrange_sections(&image);
        if (image.is_32_bit && image.end > UINT32_MAX - LAYOUT_PAGE)
                return -EFBIG;
        set_build_id(&image, ret_build_id);

        r = write_all_but_code(fd, &image);
        return r < 0 ? r : write_code(fd, file);
}
