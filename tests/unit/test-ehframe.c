/* SPDX-License-Identifier: MIT */
#include "base/cleanup.h"
#include "store/ehframe.h"
#include "unit.h"

#define CODE 0x5000
#define RAW 0x6000
#define APPEND(buffer, literal) buffer_append(buffer, literal, sizeof(literal) - 1)

static const struct function function = { .address = CODE, .code.size = 61 };

/* For bytes 4 to 24 of the function, whose table begins at byte 64. */
static const char normal[] = "\x14\0\0\0\0\0\0\0\1zR\0\1\x78\x10\1\x1b\x0c\7\x08\x90\1\0\0"
                             "\x14\0\0\0\x1c\0\0\0\xa4\xff\xff\xff\x14\0\0\0\0\x44\x0e\0\0\0\0\0"
                             "\0\0\0\0";

static void append_value(struct buffer *raw, uint8_t encoding, uint64_t value)
{
        static const uint8_t sizes[] = { 8, 0, 2, 4, 8 };

        if (encoding % 8 != 1)
                buffer_append(raw, &value, sizes[encoding % 8]);
        else
                buffer_append(
                        raw, (uint8_t[]){ value | 0x80, value >> 7 | 0x80, value >> 14 & 0x7f }, 3);
}

static void end_entry(struct buffer *raw, size_t start)
{
        buffer_set(raw, start, &(uint32_t){ raw->size - start - 4 }, 4);
}

static void append_cie(struct buffer *raw, const char *letters, uint8_t encoding)
{
        APPEND(raw, "\0\0\0\0\0\0\0\0\1");
        buffer_append(raw, letters, strlen(letters) + 1);
        APPEND(raw, "\1\x78\x10");
        if (*letters) {
                if (strchr(letters, 'P'))
                        APPEND(raw, "\7\x9bPPPP\x1b");
                else
                        APPEND(raw, "\1");
                buffer_append(raw, &encoding, 1);
        }
        APPEND(raw, "\x0c\7\x08\x90\1");
        end_entry(raw, 0);
}

static void append_fde(struct buffer *raw, const char *letters, uint8_t encoding, uint64_t address,
                       uint64_t size)
{
        size_t start = raw->size;

        buffer_append(raw, (uint32_t[]){ 0, start + 4 }, 8);
        append_value(raw, encoding, address - (encoding & 0x10 ? RAW + raw->size : 0));
        append_value(raw, encoding, size);
        if (strchr(letters, 'L'))
                APPEND(raw, "\4LLLL");
        else if (*letters)
                APPEND(raw, "\0");
        APPEND(raw, "\x44\x0e\0\0\0\0\0\0\0\0\0\0\0");
        end_entry(raw, start);
}

static const char *normalize(const struct buffer *raw, struct buffer *table)
{
        table->size = 0;
        return eh_frame_normalize((struct bytes){ raw->data, raw->size }, RAW, &function, table);
}

static void check_form(const char *letters, uint8_t encoding)
{
        CLEANUP(buffer_deinit) struct buffer raw = { 0 };
        CLEANUP(buffer_deinit) struct buffer table = { 0 };

        append_cie(&raw, letters, encoding);
        append_fde(&raw, letters, encoding, CODE - 1, 20);
        append_fde(&raw, letters, encoding, CODE + 4, 20);
        append_fde(&raw, letters, encoding, CODE + 60, 2);
        for (int terminated = 0; terminated < 2; terminated++) {
                assert_null(normalize(&raw, &table));
                assert_int_equal(table.size, sizeof(normal) - 1);
                assert_memory_equal(table.data, normal, table.size);
                APPEND(&raw, "\0\0\0\0junk");
        }
}

static void every_form_gives_one_table(void **state)
{
        static const uint8_t encodings[] = { 0,  1,  2,    3,    4,    9,    10,
                                             11, 12, 0x10, 0x19, 0x1a, 0x1b, 0x1c };

        check_form("", 0);
        for (size_t i = 0; i < sizeof(encodings); i++) {
                check_form("zR", encodings[i]);
                check_form("zPLR", encodings[i]);
        }
}

static void header_is_sorted_and_signal_frames_stay(void **state)
{
        CLEANUP(buffer_deinit) struct buffer raw = { 0 };
        CLEANUP(buffer_deinit) struct buffer table = { 0 };
        CLEANUP(buffer_deinit) struct buffer header = { 0 };
        const int32_t expected[] = { 0x3b031b01, -80, 2, -140, -28, -110, -52 };

        append_cie(&raw, "zRS", 0);
        append_fde(&raw, "zRS", 0, CODE + 30, 31);
        append_fde(&raw, "zRS", 0, CODE, 30);
        assert_null(normalize(&raw, &table));
        assert_string_equal((char *)table.data + 9, "zRS");

        eh_frame_append_header(&header, (struct bytes){ table.data, table.size });
        assert_int_equal(header.size, sizeof(expected));
        assert_int_equal(eh_frame_header_size((struct bytes){ table.data, table.size }),
                         header.size);
        assert_memory_equal(header.data, expected, sizeof(expected));
}

static void faults_are_named(void **state)
{
        static const struct {
                size_t offset;
                uint8_t byte;
                const char *cause;
        } faults[] = {
                { 0, 0xf0, "cut short" },    { 8, 2, "version" },
                { 10, 'Q', "augmentation" }, { 16, 0x3b, "pc-relative" },
                { 26, 3, "no CIE" },         { 31, 0, "no FDE" },
                { 47, 1, "set_loc" },        { 47, 0x3f, "instruction" },
        };

        for (size_t i = 0; i < N_ELEMENTS(faults); i++) {
                CLEANUP(buffer_deinit) struct buffer raw = { 0 };
                CLEANUP(buffer_deinit) struct buffer table = { 0 };

                append_cie(&raw, "zR", 0);
                append_fde(&raw, "zR", 0, CODE, 20);
                raw.data[faults[i].offset] = faults[i].byte;
                assert_non_null(strstr(normalize(&raw, &table), faults[i].cause));
        }
}

static void size_is_limited(void **state)
{
        CLEANUP(buffer_deinit) struct buffer raw = { 0 };
        CLEANUP(buffer_deinit) struct buffer table = { 0 };

        append_cie(&raw, "", 2);
        for (size_t size = 48; size < EH_FRAME_MAX; size += 24)
                append_fde(&raw, "", 0, CODE, 1);
        assert_null(normalize(&raw, &table));
        append_fde(&raw, "", 0, CODE, 1);
        assert_non_null(strstr(normalize(&raw, &table), "16 MiB"));
}

static void damaged_tables_are_refused_or_become_normal(void **state)
{
        unsigned n_accepted = 0;

        srand48(1);
        for (int i = 0; i < 50000; i++) {
                CLEANUP(buffer_deinit) struct buffer raw = { 0 };
                CLEANUP(buffer_deinit) struct buffer table = { 0 };
                CLEANUP(buffer_deinit) struct buffer again = { 0 };

                append_cie(&raw, "zPLR", 0x1b);
                append_fde(&raw, "zPLR", 0x1b, CODE, 30);
                append_fde(&raw, "zPLR", 0x1b, CODE + 30, 30);
                for (uint64_t n = random_below(3) + 1; n > 0; n--)
                        raw.data[random_below(raw.size)] = random_below(256);
                if (normalize(&raw, &table))
                        continue;

                n_accepted++;
                assert_null(eh_frame_normalize((struct bytes){ table.data, table.size }, CODE + 64,
                                               &function, &again));
                assert_int_equal(again.size, table.size);
                assert_memory_equal(again.data, table.data, table.size);
        }
        assert_in_range(n_accepted, 5000, 45000);
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(every_form_gives_one_table),
                cmocka_unit_test(header_is_sorted_and_signal_frames_stay),
                cmocka_unit_test(faults_are_named),
                cmocka_unit_test(size_is_limited),
                cmocka_unit_test(damaged_tables_are_refused_or_become_normal),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
