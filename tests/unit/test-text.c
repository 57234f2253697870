/* SPDX-License-Identifier: MIT */
#include <string.h>

#include "base/cleanup.h"
#include "base/macro.h"
#include "base/text.h"
#include "unit.h"

static void test_escape(void **state)
{
        static const char *const cases[][2] = {
                { "List<T>::add(a, \"b\") \\x41", "List<T>::add(a, \"b\") \\x41" },
                { "é日本😀", "é日本😀" },
                { "a\n\033[2J\177", "a\\x0a\\x1b[2J\\x7f" },
                { "\302\233", "\\xc2\\x9b" },                   /* CSI */
                { "\342\200\250", "\\xe2\\x80\\xa8" },          /* a line separator */
                { "\300\257", "\\xc0\\xaf" },                   /* overlong */
                { "\355\240\200", "\\xed\\xa0\\x80" },          /* a surrogate */
                { "\364\220\200\200", "\\xf4\\x90\\x80\\x80" }, /* past Unicode */
                { "\346\227", "\\xe6\\x97" },                   /* cut short */
        };

        for (size_t i = 0; i < N_ELEMENTS(cases); i++) {
                CLEANUP(freep) char *escaped = text_escape(cases[i][0]);

                assert_string_equal(escaped, cases[i][1]);
        }
}

static void test_each_byte_at_each_place_among_plain_text(void **state)
{
        for (unsigned byte = 1; byte <= 0xff; byte++) {
                for (size_t at = 0; at < 17; at++) {
                        char text[] = " ~ ~ ~ ~ ~ ~ ~ ~ ";

                        text[at] = (char)byte;
                        CLEANUP(freep) char *escaped = text_escape(text);
                        assert_int_equal(strlen(escaped), byte >= 0x20 && byte < 0x7f ? 17 : 20);
                }
        }
}

static void test_counts(void **state)
{
        static const char *const wrong[] = { "", " 1", "-1", "+1", "1.0", "1e3", "0x1", "1 2" };
        uint64_t count;

        assert_int_equal(text_parse_count("010 ", &count), 0);
        assert_int_equal(count, 10);
        assert_int_equal(text_parse_count("18446744073709551615", &count), 0);
        assert_int_equal(count, UINT64_MAX);
        assert_int_equal(text_parse_count("18446744073709551616", &count), -ERANGE);
        for (size_t i = 0; i < N_ELEMENTS(wrong); i++)
                assert_int_equal(text_parse_count(wrong[i], &count), -EINVAL);
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_escape),
                cmocka_unit_test(test_each_byte_at_each_place_among_plain_text),
                cmocka_unit_test(test_counts),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
