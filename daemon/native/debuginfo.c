/* SPDX-License-Identifier: MIT */
#include "native/debuginfo.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>

#include "base/alloc.h"
#include "perfdata/buildids.h"

#define DEPTH_MAX 512

/* A linker leaves the functions that it has dropped at address 0 or 1. */
#define FIRST_ADDRESS 2

/* A function, or a call that was inlined. */
struct scope {
        Dwarf_Die die;
        size_t caller; /* 1 + its index, or 0 */
};

struct debug_unit {
        Dwarf_Die die; /* with -gsplit-dwarf, the skeleton */
        bool is_read;
        struct scope *scopes;
        size_t n_scopes;
        struct rangemap innermost; /* with their indexes as values */
        uint64_t dropped_end;      /* below this, its lines may be those of dropped functions */
};

/* libdw would read and decompress these too, which are often half of all. */
static void hide_unused_sections(Elf *elf)
{
        static const char *const unused[] = { ".debug_loc",    ".debug_loclists", ".debug_frame",
                                              ".debug_macro",  ".debug_macinfo",  ".debug_pubnames",
                                              ".debug_aranges" };
        GElf_Shdr header;

        for (size_t i = 0; i < N_ELEMENTS(unused); i++) {
                Elf_Scn *section = elf_find_section(elf, unused[i], &header);

                header.sh_type = SHT_NOBITS;
                if (section)
                        gelf_update_shdr(section, &header);
        }
}

static bool ends_its_strings(Elf *elf, const char *name)
{
        GElf_Shdr header;
        Elf_Data *data = elf_getdata(elf_find_section(elf, name, &header), NULL);

        return !data || data->d_size == 0 || ((const char *)data->d_buf)[data->d_size - 1] == '\0';
}

static Dwarf *read_dwarf(struct elf_reader *file)
{
        hide_unused_sections(file->elf);

        /* libdw would let the last string of a damaged section run on. */
        Dwarf *dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
        if (dwarf && ends_its_strings(file->elf, ".debug_str") &&
            ends_its_strings(file->elf, ".debug_line_str"))
                return dwarf;
        dwarf_end(dwarf);
        return NULL;
}

/* Left to itself, libdw would take whatever has the name, of any build. */
static bool attach_common(struct debuginfo *info, const char *root)
{
        const char *name;
        const void *raw_id;

        ssize_t size = dwelf_dwarf_gnu_debugaltlink(info->dwarf, &name, &raw_id);
        if (size <= 0)
                return size == 0;

        struct build_id id = build_id_from_bytes(raw_id, (size_t)size);
        const char *const places[] = { PATH_BY_ID(PATH("%s" DEBUG_ROOT, root), &id, ".debug"),
                                       *name == '/' ? PATH("%s%s", root, name)
                                                    : PATH_BESIDE(info->path, name),
                                       name };
        for (size_t i = 0; !info->common_dwarf && i < N_ELEMENTS(places); i++)
                if (elf_reader_open(&info->common, places[i]) &&
                    build_id_matches(&id, &info->common.id))
                        info->common_dwarf = read_dwarf(&info->common);
        elf_reader_finish(&info->common);
        dwarf_setalt(info->dwarf, info->common_dwarf);
        return info->common_dwarf;
}

/* Gives a DIE's addresses to `value`. Returns whether it has any. */
static bool assign_ranges(struct rangemap *map, Dwarf_Die *die, uint64_t value,
                          uint64_t *dropped_end)
{
        Dwarf_Addr base, start, end;
        bool any = false;

        for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
                if (start < FIRST_ADDRESS) {
                        *dropped_end = max_u64(*dropped_end, end);
                } else if (start < end) {
                        xrangemap_assign(map, (struct range){ start, end, .value = value });
                        any = true;
                }
        return any;
}

/* Not by .debug_aranges, which clang leaves out. */
static void list_units(struct debuginfo *info)
{
        struct debug_unit unit = { 0 };
        uint8_t type;

        for (Dwarf_CU *it = NULL;
             dwarf_get_units(info->dwarf, it, &it, NULL, &type, &unit.die, NULL) == 0;) {
                unit.dropped_end = 0;
                if ((type == DW_UT_compile || type == DW_UT_skeleton) &&
                    assign_ranges(&info->by_address, &unit.die, info->n_units, &unit.dropped_end))
                        XAPPEND(info->units, info->n_units, unit);
        }
}

bool debuginfo_init(struct debuginfo *info, struct elf_reader *file, const char *root)
{
        GElf_Shdr header;

        *info = (struct debuginfo){ 0 };
        if (!elf_find_section(file->elf, ".debug_info", &header))
                return false;

        info->file = *file;
        *file = (struct elf_reader){ 0 };
        info->path = realpath(TEXT_PRINT(32, "/proc/self/fd/%d", info->file.fd), NULL)
                             ?: allocated(strdup(""));
        info->dwarf = read_dwarf(&info->file);
        if (info->dwarf && attach_common(info, root))
                list_units(info);
        elf_reader_finish(&info->file);
        return true;
}

void debuginfo_deinit(struct debuginfo *info)
{
        for (size_t i = 0; i < info->n_units; i++) {
                free(info->units[i].scopes);
                rangemap_deinit(&info->units[i].innermost);
        }
        free(info->units);
        free(info->path);
        rangemap_deinit(&info->by_address);
        dwarf_end(info->dwarf);
        dwarf_end(info->common_dwarf);
        elf_reader_deinit(&info->file);
        elf_reader_deinit(&info->common);
}

/* A call is inlined into `caller`. Functions may lie within types and within other functions. */
static void read_scopes(struct debug_unit *unit, Dwarf_Die *parent, size_t caller, unsigned depth)
{
        Dwarf_Die it;

        if (depth == DEPTH_MAX || dwarf_child(parent, &it) != 0)
                return;
        do {
                int tag = dwarf_tag(&it);
                size_t inner = caller;

                if (tag == DW_TAG_subprogram || (tag == DW_TAG_inlined_subroutine && caller > 0)) {
                        inner = 0;
                        if (assign_ranges(&unit->innermost, &it, unit->n_scopes,
                                          &unit->dropped_end)) {
                                XAPPEND(unit->scopes, unit->n_scopes,
                                        (struct scope){ it,
                                                        tag == DW_TAG_subprogram ? 0 : caller });
                                inner = unit->n_scopes;
                        }
                }
                read_scopes(unit, &it, inner, depth + 1);
        } while (dwarf_siblingof(&it, &it) == 0);
}

static const char *string_of(Dwarf_Die *die, unsigned name)
{
        Dwarf_Attribute attribute;

        return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static bool is_special_file(const struct debuginfo *info, const char *path)
{
        struct stat status;

        return stat(*path == '/' ? path : PATH_BESIDE(info->path, path), &status) == 0 &&
               !S_ISREG(status.st_mode);
}

/* libdw opens whatever a skeleton names, even a FIFO, and would wait there for ever. */
static bool may_open_split_unit(const struct debuginfo *info, Dwarf_Die *skeleton)
{
        const char *name =
                string_of(skeleton, DW_AT_dwo_name) ?: string_of(skeleton, DW_AT_GNU_dwo_name);

        return name && !is_special_file(info, name) &&
               !is_special_file(info,
                                PATH("%s/%s", string_of(skeleton, DW_AT_comp_dir) ?: ".", name));
}

static struct debug_unit *find_unit(struct debuginfo *info, uint64_t address)
{
        const struct range *range = rangemap_at(&info->by_address, address);
        Dwarf_Die split = { 0 };

        if (!range)
                return NULL;

        struct debug_unit *unit = &info->units[range->value];
        if (!unit->is_read) {
                if (may_open_split_unit(info, &unit->die))
                        dwarf_cu_info(unit->die.cu, NULL, NULL, NULL, &split, NULL, NULL, NULL);
                read_scopes(unit, split.addr ? &split : &unit->die, 0, 0);
                unit->is_read = true;
        }
        return unit;
}

static bool read_number(Dwarf_Die *die, unsigned name, Dwarf_Word *ret_number)
{
        Dwarf_Attribute attribute;

        return dwarf_formudata(dwarf_attr(die, name, &attribute), ret_number) == 0;
}

static struct debug_frame line_at(struct debug_unit *unit, uint64_t address)
{
        Dwarf_Line *row =
                address >= unit->dropped_end ? dwarf_getsrc_die(&unit->die, address) : NULL;
        int line;

        if (!row || dwarf_lineno(row, &line) != 0)
                return (struct debug_frame){ 0 };
        return (struct debug_frame){ .file = dwarf_linesrc(row, NULL, NULL),
                                     .line = (uint32_t)line };
}

static struct debug_frame call_site(struct debug_unit *unit, Dwarf_Die *call)
{
        Dwarf_Word file, line;
        Dwarf_Files *files;

        if (!read_number(call, DW_AT_call_file, &file) ||
            !read_number(call, DW_AT_call_line, &line) ||
            dwarf_getsrcfiles(&unit->die, &files, NULL) != 0)
                return (struct debug_frame){ 0 };
        return (struct debug_frame){ .file = dwarf_filesrc(files, file, NULL, NULL),
                                     .line = (uint32_t)line };
}

size_t debuginfo_find(struct debuginfo *info, uint64_t address, struct debug_frame *ret_frames,
                      size_t n_max)
{
        struct debug_unit *unit = find_unit(info, address);
        size_t count = 0;

        ret_frames[0] = (struct debug_frame){ 0 };
        if (!unit)
                return 1;

        const struct range *range = rangemap_at(&unit->innermost, address);
        struct debug_frame frame = line_at(unit, address);
        for (struct scope *it = range ? &unit->scopes[range->value] : NULL; it && it->caller > 0;
             it = &unit->scopes[it->caller - 1]) {
                frame.name = string_of(&it->die, DW_AT_linkage_name) ?: string_of(&it->die, DW_AT_MIPS_linkage_name) ?: string_of(&it->die, DW_AT_name);
                if (frame.name && count + 1 < n_max)
                        ret_frames[count++] = frame;
                frame = call_site(unit, &it->die);
        }
        ret_frames[count++] = frame;

        /* If it is not absolute, libdw has put it before the names that lie in it. */
        const char *folder = string_of(&unit->die, DW_AT_comp_dir);
        for (size_t i = 0; folder && *folder == '/' && i < count; i++)
                if (ret_frames[i].file && *ret_frames[i].file != '/')
                        ret_frames[i].folder = folder;
        return count;
}
