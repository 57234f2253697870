/* SPDX-License-Identifier: MIT */
#include <stdio.h>
#include <string.h>

#include "adapters/preload/dotnet-imports.h"
#include "unit.h"

/* With each size of buffer, as .NET tries several. */
__attribute__((format(printf, 1, 2))) static void assert_as_libc(const char *format, ...)
{
        char ours[96], libcs[sizeof(ours)];

        for (size_t size = 0; size <= sizeof(ours); size++) {
                va_list first, second;

                memset(ours, '?', sizeof(ours));
                memset(libcs, '?', sizeof(libcs));
                va_start(first, format);
                va_copy(second, first);
                assert_int_equal(dotnet_vsnprintf(ours, size, format, first),
                                 vsnprintf(libcs, size, format, second));
                va_end(second);
                va_end(first);
                assert_memory_equal(ours, libcs, sizeof(ours));
        }
}

static void writers_formats_give_the_same_text(void **state)
{
        assert_as_libc("stub %s<%s>", "Allocate", "FixupPrecode");
        assert_as_libc("[%s] %s::%s", "App", "", "Größe%s");
        assert_as_libc("%p %x %s\n", (void *)0x7f2f84209248, 24U, "stub Allocate<FixupPrecode>");
        assert_as_libc("%p %x %x", (void *)UINTPTR_MAX, 0U, UINT32_MAX);
        assert_as_libc("no conversion");
}

static void other_formats_do_too(void **state)
{
        assert_as_libc("%s<%d> %s", "stub", -7, "Allocate");
        assert_as_libc("%s %08x %.2s %zx 100%%", "a", 0xbeefU, "text", SIZE_MAX);
        assert_as_libc("%s %p", "at", NULL);
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(writers_formats_give_the_same_text),
                cmocka_unit_test(other_formats_do_too),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
