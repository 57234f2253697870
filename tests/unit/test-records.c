/* SPDX-License-Identifier: MIT */
/* The preload adapter's stream, written to in pieces as V8 does. */
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "adapters/preload/daemon.h"
#include "adapters/preload/dump.h"
#include "adapters/preload/gaps.h"
#include "adapters/preload/records.h"
#include "adapters/preload/spool.h"
#include "unit.h"

static FILE *open_dump(int fd)
{
        const uint32_t header[DUMP_HEADER_SIZE / 4] = { DUMP_MAGIC, 1, DUMP_HEADER_SIZE,
                                                        [DUMP_HEADER_FLAGS / 4] = 1 };

        records_reset(DUMP_FLAG_V8_NAMES_INLINED);
        FILE *stream = records_open(fd, false);
        assert_non_null(stream);
        fwrite(header, sizeof(header), 1, stream);
        return stream;
}

static void test_our_flags_replace_the_writers(void **state)
{
        int fd = spool_open("");
        FILE *stream = open_dump(fd);
        uint64_t flags = 0;

        assert_int_equal(pread(fd, &flags, sizeof(flags), DUMP_HEADER_FLAGS), sizeof(flags));
        assert_int_equal(flags, DUMP_FLAG_V8_NAMES_INLINED);
        fclose(stream);
}

static void test_a_wrong_size_holds_no_function_back(void **state)
{
        static const char entries[] = "These bytes stand for the entries of a line table";
        static const char rest[] = "name\0code";
        const struct dump_load load = { .size = sizeof(load) + sizeof(rest),
                                        .vma = 0x1000,
                                        .address = 0x1000,
                                        .code_size = sizeof("code") };

        for (int error = -40; error <= 100; error++) {
                struct dump_debug_info info = { .type = DUMP_DEBUG_INFO,
                                                .size = sizeof(info) + sizeof(entries) };
                size_t total = DUMP_HEADER_SIZE + info.size + load.size;
                int fd = spool_open("");
                FILE *stream = open_dump(fd);
                struct stat status;

                info.size += error;
                fwrite(&info, sizeof(info), 1, stream);
                fwrite(entries, sizeof(entries), 1, stream);
                fwrite(&load, sizeof(load), 1, stream);
                fwrite(rest, sizeof(rest), 1, stream);

                assert_int_equal(fstat(fd, &status), 0);
                assert_int_equal(status.st_size, total);
                fclose(stream);
        }
}

static bool is_followed(const char *name)
{
        return strcmp(name, "amid") == 0;
}

static void write_load(FILE *stream, uint64_t address, const char name[static 5])
{
        const struct dump_load load = {
                .size = sizeof(load) + 5 + 1, .vma = address, .address = address, .code_size = 1
        };

        fwrite(&load, sizeof(load), 1, stream);
        fwrite(name, 5, 1, stream);
        fputc(0xc3, stream);
}

#define LOAD_SIZE (sizeof(struct dump_load) + 5 + 1)

static void test_only_the_first_list_is_gathered(void **state)
{
        int fd = spool_open("");
        FILE *stream = open_dump(fd);

        records_gather(is_followed);
        write_load(stream, 0x1000, "amid");
        write_load(stream, 0x2000, "amid");
        assert_int_equal(lseek(fd, 0, SEEK_END), DUMP_HEADER_SIZE);
        write_load(stream, 0x3000, "last");
        assert_int_equal(lseek(fd, 0, SEEK_END), DUMP_HEADER_SIZE + 3 * LOAD_SIZE);
        write_load(stream, 0x4000, "amid");
        assert_int_equal(lseek(fd, 0, SEEK_END), DUMP_HEADER_SIZE + 4 * LOAD_SIZE);
        fclose(stream);
}

static void test_gathered_functions_that_do_not_fit_leave_gaps(void **state)
{
        struct rlimit limit;
        struct dump_gap gaps[2];

        getrlimit(RLIMIT_FSIZE, &limit);
        setrlimit(RLIMIT_FSIZE,
                  &(struct rlimit){ DUMP_HEADER_SIZE + GAPS_CHANGES_MAX * sizeof(*gaps),
                                    limit.rlim_max });
        int fd = spool_open("");
        setrlimit(RLIMIT_FSIZE, &limit);
        FILE *stream = open_dump(fd);

        records_gather(is_followed);
        write_load(stream, 0x1000, "amid");
        write_load(stream, 0x70000000, "last");
        assert_int_equal(pread(fd, gaps, sizeof(gaps), DUMP_HEADER_SIZE), sizeof(gaps));
        assert_int_equal(gaps[0].type, WIRE_DUMP_GAP);
        assert_int_equal(gaps[0].gap.address, 0x1000);
        assert_int_equal(gaps[1].gap.address, 0x70000000);
        fclose(stream);
}

static void test_scattered_drops_take_a_bounded_number_of_gaps(void **state)
{
        struct gaps gaps = { 0 };
        uint64_t n_changes = 0, seed = 1;

        for (int i = 0; i < 200000; i++) {
                seed = seed * UINT64_C(6364136223846793005) + 1;

                uint64_t start = i % 2 ? (seed >> 17) >> i % 24 : (uint64_t)i << 20;
                struct range range = { start, start + 100 }, gap = range;

                n_changes += gaps_add(&gaps, &gap);
                assert_true(gap.start <= range.start && range.end <= gap.end);
                assert_false(gaps_add(&gaps, &range));
        }
        assert_in_range(n_changes, GAPS_MAX, GAPS_CHANGES_MAX);
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_our_flags_replace_the_writers),
                cmocka_unit_test(test_a_wrong_size_holds_no_function_back),
                cmocka_unit_test(test_only_the_first_list_is_gathered),
                cmocka_unit_test(test_gathered_functions_that_do_not_fit_leave_gaps),
                cmocka_unit_test(test_scattered_drops_take_a_bounded_number_of_gaps),
        };

        setenv("JITDUMP_SOCKET", "/dev/null/none", true);
        daemon_claim_dump();
        return cmocka_run_group_tests(tests, NULL, NULL);
}
