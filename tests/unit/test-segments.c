/* SPDX-License-Identifier: MIT */
/* The preload adapter's patching of pointers in loaded libraries. */
#include <sys/mman.h>
#include <unistd.h>

#include "adapters/preload/segments.h"
#include "unit.h"

/* Each run of patchelf may add a segment. */
static void test_a_sealed_pointer_among_many_segments(void **state)
{
        size_t size = (size_t)getpagesize();
        void **page = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        ElfW(Phdr) headers[SEGMENTS_MAX + 1];

        for (size_t i = 0; i < SEGMENTS_MAX; i++)
                headers[i] = (ElfW(Phdr)){ .p_type = PT_LOAD,
                                           .p_flags = PF_R | PF_W,
                                           .p_vaddr = i * size,
                                           .p_memsz = size };
        headers[SEGMENTS_MAX] = (ElfW(Phdr)){ .p_type = PT_GNU_RELRO, .p_memsz = size };

        struct segments segments =
                segments_of(&(struct dl_phdr_info){ .dlpi_addr = (uintptr_t)page,
                                                    .dlpi_phdr = headers,
                                                    .dlpi_phnum = SEGMENTS_MAX + 1 });

        assert_int_equal(segments_protection(&segments, page), PROT_READ);
        assert_true(segments_store_pointer(&segments, page, headers));
        assert_ptr_equal(*page, headers);
        munmap(page, size);
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_a_sealed_pointer_among_many_segments),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
