/* SPDX-License-Identifier: MIT */
/* A machine, whether it is Thumb, an address, and code. Every byte is shown once, as safe text. */
#include "base/buffer.h"
#include "base/macro.h"
#include "disasm/print.h"
#include "fuzz.h"
#include "store/dumpfile.h"

struct given {
        uint16_t machine;
        uint16_t thumb;
        uint64_t address;
} __attribute__((packed));

static void write_dump(struct given given, struct bytes code)
{
        static const char name[] = "f\n";
        CLEANUP(buffer_deinit) struct buffer dump = { 0 };
        struct dump_header header = { .magic = DUMP_MAGIC,
                                      .version = DUMP_VERSION,
                                      .size = sizeof(header),
                                      .machine = given.machine,
                                      .pid = 1 };
        struct dump_load load = { 1, 1, given.address, given.address, code.size, 1 };
        struct dump_record record = {
                DUMP_LOAD, (uint32_t)(sizeof(record) + sizeof(load) + sizeof(name) + code.size), 1
        };

        buffer_append(&dump, &header, sizeof(header));
        buffer_append(&dump, &record, sizeof(record));
        buffer_append(&dump, &load, sizeof(load));
        buffer_append(&dump, name, sizeof(name));
        buffer_append(&dump, code.data, code.size);
        fuzz_write_file("code.dump", (struct bytes){ dump.data, dump.size });
}

static void check_line(struct bytes line, void *userdata)
{
        CLEANUP(freep) char *text = strndup((const char *)line.data, line.size - 1);
        size_t *n_lines = userdata;

        assert(text && line.data[line.size - 1] == '\n');
        fuzz_assert_safe_text(text);
        (*n_lines)++;
}

static void check(const struct listing *listing, const struct symbols *symbols)
{
        CLEANUP(rows_deinit) struct rows rows = { 0 };
        CLEANUP(fclosep) FILE *nowhere = fopen("/dev/null", "we");
        size_t offset = 0, n_lines = 0;

        for (size_t i = 0; i < listing->n_instructions; i++) {
                assert(listing->instructions[i].offset == offset &&
                       listing->instructions[i].size > 0);
                offset += listing->instructions[i].size;
        }
        assert(offset == listing->function.code.size);
        for (size_t i = 0; i < listing->n_loops; i++)
                assert(listing->loops[i].offset + listing->loops[i].size <= offset);

        formatter_walk_diffable(listing, symbols, TIME_OF_VERSION, check_line, &n_lines);
        assert(n_lines == listing->n_blocks + listing->n_instructions);

        assert(nowhere);
        rows = rows_make(listing, symbols, TIME_OF_VERSION, false);
        rows_print(&rows, NULL, nowhere);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
        CLEANUP(freep) char *path = fuzz_path("code.dump");
        CLEANUP(history_freep) struct history *history = NULL;
        CLEANUP(listing_deinit) struct listing listing = { 0 };
        CLEANUP(symbols_deinit) struct symbols symbols = { 0 };
        struct bytes input = { data, size };
        struct given given;

        if (!bytes_read(&input, &given, sizeof(given)))
                return 0;

        write_dump(given, input);
        if (history_open(path, &history) < 0 || history->timeline.n_versions == 0)
                return 0;

        assert(symbols_init(&symbols, history) == 0);
        if (listing_init(&listing, history, history->timeline.versions, given.thumb) == 0)
                check(&listing, &symbols);
        return 0;
}
