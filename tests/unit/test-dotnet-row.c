/* SPDX-License-Identifier: MIT */
#include "adapters/preload/dotnet-row.h"
#include "unit.h"

#define HEADER                                                                                     \
        "\"Method Name\",\"IL Bytes\",\"Basic Blocks\",\"Executable Code Bytes\",\"Total "         \
        "Cycles\",\"CPS\"\n"
#define ROW "\"Table`2[int,long]:Add(int,long):this\",7,3,20,900,1.5\n"
#define NAME "void [App] Table`2[System.Int32,System.Int64]::Add(!0,!1)[QuickJitted]"

static struct dotnet_row parse(const char *header, const char *line)
{
        struct dotnet_columns columns;
        struct dotnet_row row;

        dotnet_columns_parse(&columns, header);
        dotnet_row_parse(&row, &columns, line);
        return row;
}

static void row_goes_only_to_its_method(void **state)
{
        static const char *const others[] = {
                "void [App] Table`2[System.Int32,System.Int64]::Add(!0,!1)[PreJIT]",
                "void [App] Table`2[System.Int32,System.Int64]::AddAll(!0,!1)[QuickJitted]",
                "void [App] Table`2+Entry[System.Int32,System.Int64]::Add(!0,!1)[QuickJitted]",
                "void [App] HashTable`2[System.Int32,System.Int64]::Add(!0,!1)[QuickJitted]",
                "stub Allocate<FixupPrecode>",
        };
        struct dotnet_row row = parse(HEADER, ROW);

        assert_int_equal(row.statistics.values[WIRE_IL_BYTES], 7);
        assert_int_equal(row.statistics.values[WIRE_BASIC_BLOCKS], 3);
        assert_true(dotnet_row_is_about(&row, NAME, 20));
        assert_false(dotnet_row_is_about(&row, NAME, 21));
        for (size_t i = 0; i < sizeof(others) / sizeof(*others); i++)
                assert_false(dotnet_row_is_about(&row, others[i], 20));
}

static void comma_in_a_title_is_no_column(void **state)
{
        struct dotnet_row row = parse("\"Method Name\",\"IL Bytes\",\"Basic Blocks\","
                                      "\"Compute edge weights (1, false)\","
                                      "\"Executable Code Bytes\",\"Total Cycles\"\n",
                                      "\"T:M()\",7,3,55,20,900\n");

        assert_int_equal(row.statistics.values[WIRE_IL_BYTES], 7);
        assert_int_equal(row.code_size, 20);
}

static void unexpected_log_gives_nothing(void **state)
{
        assert_false(parse("\"Method Name\",\"IL Bytes\"\n", "\"T:M()\",7\n").valid);
        assert_false(parse(HEADER, "\"T:M()\",7,3,20\n").valid);
        assert_false(parse(HEADER, "\"T:M()\",,3,20,900,1.5\n").valid);
        /* A locale's decimal comma would shift every column. */
        assert_false(parse(HEADER, "\"T:M()\",7,3,20,900,1,5\n").valid);
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(row_goes_only_to_its_method),
                cmocka_unit_test(comma_in_a_title_is_no_column),
                cmocka_unit_test(unexpected_log_gives_nothing),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
