/* SPDX-License-Identifier: MIT */
/* What reading the lines of a bare dump of V8's gives, and what memory it takes. */
#include <stdio.h>

#include "base/macro.h"
#include "store/dumpwrite.h"
#include "store/history.h"
#include "store/versions.h"
#include "unit.h"

#define SCRIPT "/srv/app/lib/module.js"
#define SPOILED "\xde\xc0\xd0\x55\0\0\0\0\0\0\0\0\0\0\0\0ule.js"
#define NAME "JS:*f " SCRIPT ":7:9"
#define V8_HEADER_PADDING 0xdeadbeefU
#define ADDRESS 0x1000
#define CODE_SIZE 200

static void add_record(struct buffer *dump, uint32_t type, size_t body_size)
{
        struct dump_record record = { type, sizeof(record) + body_size, NS_PER_S };

        buffer_append(dump, &record, sizeof(record));
}

/* Of one function with one line. */
static struct history *open_dump_at(const char file[sizeof(SCRIPT)], uint32_t number)
{
        const struct dump_header header = { .magic = DUMP_MAGIC,
                                            .version = DUMP_VERSION,
                                            .size = sizeof(header),
                                            .padding = V8_HEADER_PADDING };
        const struct dump_debug_info info = { ADDRESS, 1 };
        const struct dump_line line = { .address = ADDRESS + 0x40,
                                        .line = number,
                                        .discriminator = 9 };
        static const uint8_t code[CODE_SIZE];
        CLEANUP(buffer_deinit) struct buffer dump = { 0 };
        char path[] = P_tmpdir "/test-v8lines.XXXXXX";
        struct history *history;

        buffer_append(&dump, &header, sizeof(header));
        add_record(&dump, DUMP_DEBUG_INFO, sizeof(info) + sizeof(line) + sizeof(SCRIPT));
        buffer_append(&dump, &info, sizeof(info));
        buffer_append(&dump, &line, sizeof(line));
        buffer_append(&dump, file, sizeof(SCRIPT));
        dump_append_function(&dump,
                             &(struct function){ .address = ADDRESS,
                                                 .name = { (const uint8_t *)NAME, strlen(NAME) },
                                                 .code = { code, sizeof(code) } },
                             &(struct dump_stamp){ 4242, NS_PER_S, 0, false });

        CLEANUP(closep) int fd = mkstemp(path);
        assert_int_equal(io_write_at(fd, dump.data, dump.size, 0), 0);
        int r = history_open(path, &history);
        unlink(path);
        assert_int_equal(r, 0);
        assert_int_equal(history->timeline.n_versions, 1);
        return history;
}

static struct history *open_dump(const char file[sizeof(SCRIPT)])
{
        return open_dump_at(file, 7);
}

static const char *read_file_name(const struct history *history)
{
        struct function function;
        struct line line = { 0 };

        assert_int_equal(history_read(history, history->timeline.versions, &function), 0);
        struct bytes rest = function.lines;
        assert_true(function_next_line(&function, &rest, &line));
        return line.file;
}

static void test_sound_lines_are_not_copied(void **state)
{
        CLEANUP(history_freep) struct history *history = open_dump(SCRIPT);
        const char *file = read_file_name(history);

        assert_string_equal(file, SCRIPT);
        assert_true((uintptr_t)file - (uintptr_t)history->files.dump.data <
                    history->files.dump.size);
}

static void test_spoiled_lines_are_copied_once(void **state)
{
        CLEANUP(history_freep) struct history *history = open_dump(SPOILED);
        const char *file = read_file_name(history);

        assert_ptr_equal(read_file_name(history), file);
        assert_string_equal(file, SCRIPT);
}

static void test_unwanted_lines_are_not_kept(void **state)
{
        CLEANUP(history_freep) struct history *history = open_dump(SPOILED);
        struct byte_cache *cache = STEAL(history->cache); /* so that keeping would crash */
        struct function function;

        int r = history_read_without_lines(history, history->timeline.versions, &function);
        history->cache = cache;
        assert_int_equal(r, 0);
        assert_string_equal((const char *)function.name.data, NAME);
        assert_int_equal(function.lines.size, 0);
}

/* A table that does not begin at the function's start may begin in another script. */
static void test_a_column_is_not_taken_for_a_line(void **state)
{
        CLEANUP(history_freep) struct history *history = open_dump_at(SCRIPT, 9);
        struct function function;

        assert_int_equal(history_read(history, history->timeline.versions, &function), 0);
        assert_int_equal(function.lines.size, 0);
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_sound_lines_are_not_copied),
                cmocka_unit_test(test_spoiled_lines_are_copied_once),
                cmocka_unit_test(test_unwanted_lines_are_not_kept),
                cmocka_unit_test(test_a_column_is_not_taken_for_a_line),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
