/* SPDX-License-Identifier: MIT */
#include <dwarf.h>

#include "unit.h"
#include "unwind/arm64.h"

/* The function under test lies at CODE. CALLER has called it, and OUTER that. */
#define CODE 0x10000
#define CALLER 0x20004
#define OUTER 0x30004
#define JIT_END 0x40000

#define STACK 0x70000
#define SLOT(n) (STACK + WORD * (n))
#define OUTER_FP SLOT(100)

#define NOP 0xd503201f
#define RET 0xd65f03c0
#define RETAA 0xd65f0bff
#define CALL 0x94000400        /* bl .+0x1000 */
#define CALL_X16 0xd63f0200    /* blr x16 */
#define JUMP_X16 0xd61f0200    /* br x16 */
#define LOOP 0x17ffffff        /* b .-4 */
#define SKIP_TWO 0xb4000060    /* cbz x0, .+12 */
#define PUSH_RECORD 0xa9bf7bfd /* stp x29, x30, [sp, #-16]! */
#define POINT_FP 0x910003fd    /* mov x29, sp */
#define POP_RECORD 0xa8c17bfd  /* ldp x29, x30, [sp], #16 */
#define PUSH_LINK 0xf81f0ffe   /* str x30, [sp, #-16]! */
#define POP_LINK 0xf84107fe    /* ldr x30, [sp], #16 */
#define SHADOW_LINK 0xf800865e /* str x30, [x18], #8 */
#define LINK_TO_X15 0xaa1e03ef /* mov x15, x30 */
#define RET_X15 0xd65f01e0     /* ret x15 */

#define AT(n) (CODE + 4 * (n))
#define ARRAY(type, ...)                                                                           \
        ((struct bytes){ (const uint8_t *)(const type[]){ __VA_ARGS__ },                           \
                         sizeof((const type[]){ __VA_ARGS__ }) })
#define FUNCTION(...) ((struct site){ SITE_FUNCTION, CODE, .code = ARRAY(uint32_t, __VA_ARGS__) })

/* Stacks, from sp on. Each ends with the record of CALLER. */
#define NO_FRAME ARRAY(uint64_t, OUTER_FP, OUTER)
#define WITH_RECORD ARRAY(uint64_t, SLOT(2), CALLER, OUTER_FP, OUTER)
#define WITH_LINK ARRAY(uint64_t, CALLER, 0, OUTER_FP, OUTER)

static struct mapping jit_memory = { .start = CODE, .end = JIT_END };
static struct process process = { .mappings = &jit_memory, .n_mappings = 1 };
static struct code_cache cache = { .is_arm64 = true };
static const struct space space = { &cache, &process, .time = 1 };

static int set_up(void **state)
{
        elf_version(EV_CURRENT);
        return rangemap_insert(&process.latest_mappings,
                               &(struct range){ .start = CODE, .end = JIT_END });
}

static int tear_down(void **state)
{
        rangemap_deinit(&process.latest_mappings);
        return 0;
}

/* A frame that is in a call. */
static struct cursor waiting(uint64_t pc, uint64_t fp, struct bytes stack)
{
        struct cursor cursor = { .stack_address = STACK, .stack = stack };

        cursor_return(&cursor, pc, STACK, fp);
        return cursor;
}

static struct cursor sampled(uint64_t pc, uint64_t fp, uint64_t link, struct bytes stack)
{
        struct cursor cursor = waiting(pc, fp, stack);

        cursor.interrupted = true;
        registers_set(&cursor.registers, ARM64_LR, link);
        return cursor;
}

/* Whether the step leads to CALLER, with its record at `fp`. */
static bool finds_caller(struct site site, struct cursor cursor, uint64_t fp)
{
        return arm64_step(&space, &site, &cursor) == UNWOUND_CALLER &&
               cursor_get(&cursor, ARM64_PC) == CALLER && cursor_get(&cursor, ARM64_FP) == fp;
}

static bool ends_as(struct site site, struct cursor cursor, enum unwound end)
{
        return arm64_step(&space, &site, &cursor) == end;
}

static void test_each_instruction_of_a_function_with_a_record(void **state)
{
        struct site f = FUNCTION(PUSH_RECORD, POINT_FP, CALL, POP_RECORD, RET);

        assert_true(finds_caller(f, sampled(AT(0), SLOT(0), CALLER, NO_FRAME), SLOT(0)));
        assert_true(finds_caller(f, sampled(AT(1), SLOT(2), CALLER, WITH_RECORD), SLOT(2)));
        assert_true(finds_caller(f, sampled(AT(2), SLOT(0), CALLER, WITH_RECORD), SLOT(2)));
        assert_true(finds_caller(f, waiting(AT(3), SLOT(0), WITH_RECORD), SLOT(2)));
        assert_true(finds_caller(f, sampled(AT(3), SLOT(0), AT(3), WITH_RECORD), SLOT(2)));
        assert_true(finds_caller(f, sampled(AT(4), SLOT(0), CALLER, NO_FRAME), SLOT(0)));
}

static void test_x30_is_followed_if_a_way_ahead_needs_it(void **state)
{
        struct cursor cursor = sampled(AT(0), SLOT(0), CALLER, NO_FRAME);

        assert_true(finds_caller(FUNCTION(NOP, RET), cursor, SLOT(0)));
        assert_true(finds_caller(FUNCTION(SKIP_TWO, NOP, LOOP, RET), cursor, SLOT(0)));
        assert_true(finds_caller(FUNCTION(SKIP_TWO, NOP, CALL, RET), cursor, SLOT(0)));
        assert_true(
                finds_caller(FUNCTION(SHADOW_LINK, PUSH_RECORD, POINT_FP, CALL), cursor, SLOT(0)));
}

static void test_authentication_codes_are_stripped(void **state)
{
        uint64_t link = UINT64_C(0x5a) << 48 | CALLER;
        struct site f = FUNCTION(PUSH_RECORD, POINT_FP, CALL, POP_RECORD, RETAA);

        assert_true(
                finds_caller(f, waiting(AT(3), SLOT(0), ARRAY(uint64_t, SLOT(2), link)), SLOT(2)));
        assert_true(finds_caller(f, sampled(AT(4), SLOT(0), link, NO_FRAME), SLOT(0)));
}

/* In each of these x29 is the caller's, so its record would give OUTER. */
static void test_a_function_without_a_record_skips_no_caller(void **state)
{
        struct cursor at_entry = sampled(AT(0), SLOT(0), CALLER, NO_FRAME);
        struct site f = FUNCTION(PUSH_LINK, CALL_X16, POP_LINK, RET);
        struct site stub = FUNCTION(LINK_TO_X15, CALL, RET_X15);

        assert_true(ends_as(f, at_entry, UNWOUND_LOST));
        assert_true(ends_as(f, sampled(AT(1), SLOT(2), CALLER, WITH_LINK), UNWOUND_LOST));
        assert_true(ends_as(f, waiting(AT(2), SLOT(2), WITH_LINK), UNWOUND_LOST));
        assert_true(ends_as(stub, at_entry, UNWOUND_LOST));
        assert_true(ends_as(stub, sampled(AT(1), SLOT(0), CALLER, NO_FRAME), UNWOUND_LOST));
        assert_true(ends_as(stub, waiting(AT(2), SLOT(0), NO_FRAME), UNWOUND_LOST));
        assert_true(ends_as(FUNCTION(NOP, JUMP_X16), at_entry, UNWOUND_LOST));
        assert_true(ends_as(FUNCTION(NOP, LOOP), at_entry, UNWOUND_LOST));
        assert_true(ends_as(FUNCTION(PUSH_RECORD, CALL, POP_RECORD, RET),
                            waiting(AT(2), SLOT(2), WITH_RECORD), UNWOUND_LOST));
}

static void test_a_record_is_followed_if_x30_names_no_other_caller(void **state)
{
        struct site f = FUNCTION(PUSH_RECORD, POINT_FP, CALL, JUMP_X16);

        assert_true(finds_caller(f, sampled(AT(3), SLOT(0), AT(3), WITH_RECORD), SLOT(2)));
        assert_true(finds_caller(f, sampled(AT(3), SLOT(0), CALLER, WITH_RECORD), SLOT(2)));
        assert_true(finds_caller(f, sampled(AT(3), SLOT(0), 42, WITH_RECORD), SLOT(2)));
}

static void test_a_stale_return_address_hides_no_record_that_was_seen_made(void **state)
{
        struct cursor cursor = waiting(AT(3), SLOT(2), ARRAY(uint64_t, OUTER, 0, SLOT(4), CALLER));

        assert_true(finds_caller(FUNCTION(PUSH_RECORD, POINT_FP, CALL), cursor, SLOT(4)));
        assert_true(ends_as(FUNCTION(NOP, POINT_FP, CALL), cursor, UNWOUND_LOST));
}

static void test_the_end_of_a_stack_names_its_cause(void **state)
{
        struct site f = FUNCTION(PUSH_RECORD, POINT_FP, CALL);
        struct cursor sound = waiting(AT(3), SLOT(0), WITH_RECORD);

        assert_true(ends_as(f, waiting(AT(3), OUTER_FP, NO_FRAME), UNWOUND_PAST_COPY));
        assert_true(ends_as(f, waiting(AT(3), 0, WITH_RECORD), UNWOUND_LOST));
        assert_true(ends_as(f, waiting(AT(3), SLOT(0), ARRAY(uint64_t, 0, STACK)), UNWOUND_LOST));
        assert_true(ends_as((struct site){ .kind = SITE_UNNAMED }, sound, UNWOUND_UNKNOWN_CODE));
        assert_true(ends_as((struct site){ .kind = SITE_FILE }, sound, UNWOUND_MISSING_FILE));
}

/* An ELF file with one function, which has the same rules all through. */
struct file {
        struct image_with_table {
                Elf64_Ehdr header;
                Elf64_Phdr text;
                Elf64_Shdr sections[3];
                char names[16];
                uint32_t cie_length, cie_id;
                uint8_t cie[8];
                uint32_t fde_length, cie_distance;
                uint64_t address, size;
                uint8_t rules[8];
        } image;
        struct library library;
};

static void file_deinit(struct file *file)
{
        cfi_deinit(&file->library.cfi);
        elf_end(file->library.elf);
}

static struct site file_init(struct file *file, struct site site, uint8_t return_column,
                             struct bytes rules)
{
        file->image = (struct image_with_table){
                .header = { .e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64,
                                         ELFDATA2LSB, EV_CURRENT },
                            .e_machine = EM_AARCH64,
                            .e_phoff = offsetof(struct image_with_table, text),
                            .e_phnum = 1,
                            .e_shoff = offsetof(struct image_with_table, sections),
                            .e_shnum = 3,
                            .e_shstrndx = 1 },
                .text = { .p_type = PT_LOAD, .p_filesz = site.code.size },
                .sections = { [1] = { .sh_type = SHT_STRTAB,
                                      .sh_offset = offsetof(struct image_with_table, names),
                                      .sh_size = 16 },
                              [2] = { .sh_name = 1,
                                      .sh_type = SHT_PROGBITS,
                                      .sh_offset = offsetof(struct image_with_table, cie_length),
                                      .sh_size = 48 } },
                .names = "\0.eh_frame",
                .cie_length = 12,
                .cie = { 1, 0, 4, 0x78, return_column, DW_CFA_def_cfa, 31, 0 },
                .fde_length = 28,
                .cie_distance = 20,
                .size = site.code.size,
        };
        memcpy(file->image.rules, rules.data, rules.size);
        file->library.elf = elf_memory((char *)&file->image, sizeof(file->image));
        cfi_init(&file->library.cfi, file->library.elf);
        site.kind = SITE_FILE;
        site.library = &file->library;
        assert_non_null(space_find_rules(&space, &site, CODE));
        return site;
}

static void test_a_table_is_followed_but_for_an_epilogue_that_it_omits(void **state)
{
        CLEANUP(file_deinit) struct file file = { 0 };
        struct site f = file_init(&file, FUNCTION(PUSH_LINK, CALL, POP_LINK, RET), 30,
                                  ARRAY(uint8_t, DW_CFA_def_cfa_offset, 16, DW_CFA_offset | 30, 2));
        struct cursor inexact = waiting(AT(2), SLOT(2), WITH_LINK);

        assert_true(finds_caller(f, waiting(AT(2), SLOT(2), WITH_LINK), SLOT(2)));
        assert_true(finds_caller(f, sampled(AT(3), SLOT(2), CALLER, ARRAY(uint64_t, OUTER, 0)),
                                 SLOT(2)));
        inexact.by_frame_pointer = true;
        assert_true(ends_as(f, inexact, UNWOUND_LOST));
}

static void test_a_table_may_end_the_stack(void **state)
{
        CLEANUP(file_deinit) struct file file = { 0 };
        struct site f = file_init(&file, FUNCTION(CALL), 30, ARRAY(uint8_t, DW_CFA_undefined, 30));

        assert_true(ends_as(f, waiting(AT(1), SLOT(0), NO_FRAME), UNWOUND_WHOLE));
}

/* After its call, x30 would make the function its own caller. */
static void test_a_table_with_the_return_address_elsewhere_is_not_followed(void **state)
{
        CLEANUP(file_deinit) struct file file = { 0 };
        struct site f = file_init(&file, FUNCTION(LINK_TO_X15, CALL, RET_X15), 15,
                                  ARRAY(uint8_t, DW_CFA_nop));

        assert_true(ends_as(f, sampled(AT(2), SLOT(0), AT(2), NO_FRAME), UNWOUND_LOST));
}

static void test_native_code_without_a_table_skips_no_caller(void **state)
{
        struct site stub = FUNCTION(LINK_TO_X15, CALL, RET_X15);

        stub.kind = SITE_FILE;
        stub.library = &(struct library){ 0 };
        assert_true(ends_as(stub, sampled(AT(1), SLOT(0), CALLER, NO_FRAME), UNWOUND_LOST));
        assert_true(ends_as(stub, waiting(AT(2), SLOT(0), NO_FRAME), UNWOUND_LOST));
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_each_instruction_of_a_function_with_a_record),
                cmocka_unit_test(test_x30_is_followed_if_a_way_ahead_needs_it),
                cmocka_unit_test(test_authentication_codes_are_stripped),
                cmocka_unit_test(test_a_function_without_a_record_skips_no_caller),
                cmocka_unit_test(test_a_record_is_followed_if_x30_names_no_other_caller),
                cmocka_unit_test(test_a_stale_return_address_hides_no_record_that_was_seen_made),
                cmocka_unit_test(test_the_end_of_a_stack_names_its_cause),
                cmocka_unit_test(test_a_table_is_followed_but_for_an_epilogue_that_it_omits),
                cmocka_unit_test(test_a_table_may_end_the_stack),
                cmocka_unit_test(test_a_table_with_the_return_address_elsewhere_is_not_followed),
                cmocka_unit_test(test_native_code_without_a_table_skips_no_caller),
        };

        return cmocka_run_group_tests(tests, set_up, tear_down);
}
