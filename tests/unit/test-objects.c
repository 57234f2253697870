/* SPDX-License-Identifier: MIT */
#include <fcntl.h>
#include <gelf.h>
#include <glob.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/text.h"
#include "elf/objects.h"
#include "store/ehframe.h"
#include "unit.h"

#define HEAP UINT64_C(0x70000000)
#define CODE_MAX 6000

struct fixture {
        char directory[32];
        struct objects_request request;
        struct placement *placements;
        size_t n_placements;
        uint64_t taken_start, taken_end;
        struct rangemap other_heads;
        struct objects objects;
};

static const struct rangemap nowhere;
static uint8_t noise[2 * CODE_MAX];

static bool is_free(const struct fixture *f, uint64_t start, uint64_t end)
{
        assert_true(start < end);
        if (start < f->taken_end && f->taken_start < end)
                return false;
        for (size_t i = 0; i < f->n_placements; i++) {
                const struct function *function = &f->placements[i].function;

                if (start < function->address + function->code.size && function->address < end)
                        return false;
        }
        return true;
}

static int set_up(void **state)
{
        struct fixture *f = *state = calloc(1, sizeof(*f));

        srand48(5);
        for (size_t i = 0; i < sizeof(noise); i++)
                noise[i] = (uint8_t)random_below(256);
        strcpy(f->directory, "/tmp/test-objects-XXXXXX");
        f->request = (struct objects_request){ mkdtemp(f->directory), EM_X86_64, .owner = (uid_t)-1,
                                               .group = (gid_t)-1 };
        return 0;
}

static int tear_down(void **state)
{
        CLEANUP(freep) struct fixture *f = *state;

        for (size_t i = 0; i < f->n_placements; i++) {
                free((void *)f->placements[i].function.name.data);
                free((void *)f->placements[i].function.eh_frame.data);
        }
        free(f->placements);
        objects_deinit(&f->objects);
        rangemap_deinit(&f->other_heads);
        return io_remove_tree(f->directory);
}

static struct bytes make_table(const struct function *function)
{
        const struct {
                uint32_t cie_length, cie_id;
                uint8_t cie[8];
                uint32_t fde_length, cie_distance;
                uint64_t address, size;
        } raw = { 12, 0, { 1, 0, 1, 0x78, 16 }, 20, 20, function->address, function->code.size };
        struct buffer table = { 0 };

        assert_null(eh_frame_normalize((struct bytes){ (const void *)&raw, sizeof(raw) }, 0,
                                       function, &table));
        return (struct bytes){ table.data, table.size };
}

static void add(struct fixture *f, uint64_t address, size_t size, bool with_table)
{
        char *name = text_format("f%zu", f->n_placements);
        struct function function = {
                .address = address,
                .name = { (const uint8_t *)name, strlen(name) },
                .code = { noise + random_below(CODE_MAX), size },
        };

        if (with_table)
                function.eh_frame = make_table(&function);
        assert_int_equal(ARRAY_APPEND(f->placements, f->n_placements,
                                      (struct placement){ .function = function }),
                         0);
}

static void write_objects(struct fixture *f)
{
        CLEANUP(rangemap_deinit) struct rangemap occupied = { 0 };
        struct error error;

        assert_int_equal(rangemap_cover(&occupied, f->taken_start, f->taken_end), 0);
        for (size_t i = 0; i < f->n_placements; i++) {
                const struct function *function = &f->placements[i].function;

                assert_int_equal(rangemap_cover(&occupied, function->address,
                                                function->address + function->code.size),
                                 0);
        }
        f->request.space = (struct layout_space){ &occupied, &occupied, &nowhere, &f->other_heads };
        objects_deinit(&f->objects);
        assert_int_equal(
                objects_init(&f->objects, &f->request, f->placements, f->n_placements, &error), 0);
}

static Elf_Data *find_section(Elf *elf, const char *name, GElf_Shdr *ret_header)
{
        size_t names;

        assert_int_equal(elf_getshdrstrndx(elf, &names), 0);
        for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
                if (!strcmp(elf_strptr(elf, names, gelf_getshdr(section, ret_header)->sh_name),
                            name))
                        return elf_getdata(section, NULL);
        fail_msg("no section %s", name);
        return NULL;
}

/* Row `index` of the search table, and the FDE that it leads to, give the function's own range. */
static void check_table(Elf *elf, size_t index, const struct placement *placement)
{
        const struct object_mapping head = placement_head(placement);
        GElf_Shdr header;
        const int32_t *words = find_section(elf, ".eh_frame_hdr", &header)->d_buf;
        const int32_t *row = words + 3 + 2 * index, *fde = words + row[1] / 4;
        uint64_t base = head.address + header.sh_addr;

        assert_true(header.sh_offset + header.sh_size <= head.size);
        assert_true(index < (size_t)words[2]);
        assert_int_equal(base + row[0], placement->function.address);
        assert_int_equal(base + row[1] + 8 + fde[2], placement->function.address);
        assert_int_equal(fde[3], placement->function.code.size);
}

static bool has_table(const struct placement *placement)
{
        return placement->head_size > LAYOUT_HEADERS_SIZE;
}

/* Returns the number of functions in the file. */
static size_t check_file(const struct fixture *f, size_t index)
{
        const struct object *object = &f->objects.files[index];
        CLEANUP(closep) int fd = open(object->path, O_RDONLY | O_CLOEXEC);
        Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
        const char *image = elf_rawfile(elf, NULL);
        GElf_Shdr header;
        uint64_t end = 0;
        size_t n = 0;

        assert_int_equal(gelf_getclass(elf),
                         f->request.machine == EM_386 ? ELFCLASS32 : ELFCLASS64);
        assert_memory_equal((char *)find_section(elf, ".note.gnu.build-id", &header)->d_buf + 16,
                            object->build_id, BUILD_ID_SIZE);

        Elf_Data *symbols = find_section(elf, ".symtab", &header);
        for (GElf_Sym symbol; gelf_getsym(symbols, (int)n + 1, &symbol); n++) {
                const char *name = elf_strptr(elf, header.sh_link, symbol.st_name);
                const struct placement *placement = &f->placements[strtoul(name + 1, NULL, 10)];
                struct bytes code = placement->function.code;

                assert_int_equal(placement->object, index);
                assert_int_equal(symbol.st_value, placement->offset);
                assert_int_equal(symbol.st_size, code.size);
                assert_int_equal(placement->offset % 4096, placement->function.address % 4096);
                assert_true(placement->offset >= end);
                assert_memory_equal(image + placement->offset, code.data, code.size);
                end = placement->offset + code.size;
                if (has_table(placement))
                        check_table(elf, n, placement);
        }
        elf_end(elf);
        return n;
}

/* Each lies apart from all code, and from the heads of other files. */
static void check_heads(const struct fixture *f)
{
        CLEANUP(rangemap_deinit) struct rangemap heads = { 0 };

        for (const struct placement *it = f->placements; it < f->placements + f->n_placements;
             it++) {
                struct object_mapping head = placement_head(it);
                struct range room = { head.address, head.address + head.size + 1,
                                      .value = it->object };
                const struct range *known = rangemap_first_in(&heads, room.start, room.end);

                if (head.size == 0)
                        continue;
                if (known) {
                        assert_memory_equal(known, &room, sizeof(room));
                        continue;
                }
                assert_true(is_free(f, room.start, room.end));
                assert_null(rangemap_first_in(&f->other_heads, room.start, room.end));
                assert_int_equal(rangemap_insert(&heads, &room), 0);
        }
}

/* Returns the number of functions that can be unwound. */
static size_t write_and_check(struct fixture *f)
{
        size_t n_functions = 0, n_unwound = 0;

        write_objects(f);
        for (size_t i = 0; i < f->objects.n_files; i++)
                n_functions += check_file(f, i);
        assert_int_equal(n_functions, f->n_placements);
        check_heads(f);
        for (size_t i = 0; i < f->n_placements; i++)
                n_unwound += has_table(&f->placements[i]);
        return n_unwound;
}

static uint64_t last_offset(const struct fixture *f)
{
        uint64_t offset = 0;

        for (size_t i = 0; i < f->n_placements; i++)
                offset = max_u64(offset, f->placements[i].offset);
        return offset;
}

static void test_random_functions(void **state)
{
        struct fixture *f = *state;
        size_t n_tables = 0;

        f->taken_start = HEAP - MIB;
        f->taken_end = HEAP + MIB;
        for (size_t i = 0; i < 2000; i++) {
                bool with_table = random_below(2);

                add(f, HEAP + random_below(3) * GIB + random_below(MIB / 4),
                    1 + random_below(random_below(8) ? 64 : CODE_MAX), with_table);
                n_tables += with_table;
        }
        assert_int_equal(write_and_check(f), n_tables);
        f->request.machine = EM_386;
        assert_int_equal(write_and_check(f), n_tables);
}

static void test_scattered_functions_are_packed(void **state)
{
        struct fixture *f = *state;

        for (size_t i = 0; i < 300; i++)
                add(f, HEAP + 32 * random_below(GIB), 256, false);
        write_and_check(f);
        assert_int_equal(f->objects.n_files, 1);
        assert_in_range(last_offset(f), 300 * 256, 2 * 300 * 256);
}

/* No two versions of an address can share a page, but other functions fit between them. */
static void test_reused_addresses_share_pages(void **state)
{
        struct fixture *f = *state;

        for (size_t address = 0; address < 128; address++)
                for (size_t version = 0; version < 200; version++)
                        add(f, HEAP + address * (MIB + 32), 32, false);
        write_and_check(f);
        assert_in_range(f->placements[f->n_placements - 1].offset, 199 * 4096, 201 * 4096);
}

static void test_functions_share_heads_once_there_are_many(void **state)
{
        struct fixture *f = *state;

        for (size_t i = 0; i < 2000; i++)
                add(f, HEAP + 32 * random_below(2 * MIB), 32, false);
        write_and_check(f);

        const struct range *head;
        size_t n_heads = 0;
        RANGEMAP_FOREACH(head, &f->objects.heads)
                n_heads++;
        assert_in_range(n_heads, 2, 260);
}

static void test_generations_are_limited(void **state)
{
        struct fixture *f = *state;

        for (size_t i = 0; i < 1000; i++)
                add(f, HEAP, 32, true);
        assert_int_equal(write_and_check(f), LAYOUT_GENERATIONS_MAX);
        assert_int_equal(f->objects.n_files, LAYOUT_GENERATIONS_MAX + 1);
}

static void test_no_room_costs_only_the_tables(void **state)
{
        struct fixture *f = *state;

        f->taken_end = HEAP;
        add(f, HEAP, 32, true);
        add(f, 100, 32, true);
        assert_int_equal(write_and_check(f), 0);
}

static void test_heads_avoid_those_of_other_sources(void **state)
{
        struct fixture *f = *state;

        add(f, HEAP, 32, true);
        add(f, HEAP + 64, 32, false);
        write_and_check(f);
        f->other_heads = f->objects.heads;
        f->objects.heads = (struct rangemap){ 0 };
        assert_int_equal(write_and_check(f), 1);
}

/* A head cannot lie below address 0, as it would for the later versions in one file. */
static void test_functions_without_room_for_a_head_go_apart(void **state)
{
        struct fixture *f = *state;

        for (size_t i = 0; i < 100; i++)
                add(f, 16 * LAYOUT_PAGE + 600, 32, false);
        write_and_check(f);
        assert_int_equal(f->objects.n_files, 2);
        for (size_t i = 0; i < f->n_placements; i++)
                assert_int_equal(f->placements[i].head_size > 0, f->placements[i].object == 0);
}

static void test_build_id_follows_the_content(void **state)
{
        struct fixture *f = *state;
        CLEANUP(freep) char *pattern = text_format("%s/{,.}jit*", f->directory);
        glob_t files;

        add(f, HEAP, 32, false);
        write_objects(f);
        write_objects(f);
        f->placements[0].function.code.data++;
        write_objects(f);
        f->placements[0].function.address++;
        write_objects(f);
        f->placements[0].function.name.size--;
        write_objects(f);
        f->request.machine = EM_AARCH64;
        write_objects(f);

        assert_int_equal(glob(pattern, GLOB_BRACE, NULL, &files), 0);
        assert_int_equal(files.gl_pathc, 5);
        globfree(&files);
}

static void test_names_become_safe_text(void **state)
{
        struct fixture *f = *state;
        CLEANUP(mapped_file_deinit) struct mapped_file file = { 0 };

        add(f, HEAP, 32, false);
        *(char *)f->placements[0].function.name.data = '\033';
        write_objects(f);
        assert_int_equal(mapped_file_init(&file, AT_FDCWD, f->objects.files[0].path), 0);
        assert_non_null(memmem(file.data, file.size, "\\x1b0", sizeof("\\x1b0")));
}

static void test_failure_names_its_cause(void **state)
{
        struct fixture *f = *state;
        struct error error;

        add(f, HEAP, 32, false);
        f->request.directory = "/dev/null";
        f->request.space = (struct layout_space){ &nowhere, &nowhere, &nowhere, &nowhere };
        assert_int_equal(objects_init(&f->objects, &f->request, f->placements, 1, &error),
                         -ENOTDIR);
        assert_non_null(strstr(error.message, "/dev/null: Not a directory"));
        assert_int_equal(f->objects.n_files, 0);
}

static void test_overhang_follows_the_code(void **state)
{
        struct fixture *f = *state;

        /* Neighbours in memory, of which each has other bytes after it than the next begins with.
         */
        for (size_t i = 0; i < 3; i++) {
                add(f, HEAP + 32 * i, 32, false);
                f->placements[i].function.overhang = (struct bytes){ noise + 15 * i, 15 };
        }
        write_objects(f);

        CLEANUP(closep) int fd = open(f->objects.files[0].path, O_RDONLY | O_CLOEXEC);
        elf_version(EV_CURRENT);
        Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
        GElf_Shdr text, table;
        const uint8_t *bytes = find_section(elf, ".text", &text)->d_buf;
        const Elf64_Sym *symbols = find_section(elf, ".symtab", &table)->d_buf;

        for (size_t i = 0; i < 3; i++) {
                const struct placement *it = &f->placements[i];
                uint64_t offset = it->offset - text.sh_offset;

                assert_true(offset + 32 + 15 <= text.sh_size);
                assert_memory_equal(bytes + offset, it->function.code.data, 32);
                assert_memory_equal(bytes + offset + 32, it->function.overhang.data, 15);
                assert_int_equal(symbols[i + 1].st_size, 32);
        }
        elf_end(elf);
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void)
{
        const struct CMUnitTest tests[] = {
                TEST(test_random_functions),
                TEST(test_scattered_functions_are_packed),
                TEST(test_reused_addresses_share_pages),
                TEST(test_functions_share_heads_once_there_are_many),
                TEST(test_generations_are_limited),
                TEST(test_no_room_costs_only_the_tables),
                TEST(test_heads_avoid_those_of_other_sources),
                TEST(test_functions_without_room_for_a_head_go_apart),
                TEST(test_build_id_follows_the_content),
                TEST(test_overhang_follows_the_code),
                TEST(test_names_become_safe_text),
                TEST(test_failure_names_its_cause),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
