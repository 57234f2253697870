/* SPDX-License-Identifier: MIT */
#include "ctl/maps/ledger.h"

#include <sys/mman.h>

#include "adapters/perf-map.h"
#include "base/alloc.h"
#include "base/io.h"
#include "base/maps.h"

/* A patch may change most of a smaller function. */
#define COMPARED_MIN 32
#define COMPARED_MAX 256

struct ledger_entry {
        uint64_t address, size;
        uint64_t begin, end; /* TIME_NEVER until they are known */
        char *name;          /* NULL if it has none, or was at no time sure to be there */
        uint8_t *code;
        bool copied; /* else the code is zeros */
};

void ledger_deinit(struct ledger *ledger)
{
        for (size_t i = 0; i < ledger->n_entries; i++) {
                free(ledger->entries[i].name);
                free(ledger->entries[i].code);
        }
        free(ledger->entries);
        rangemap_deinit(&ledger->live);
        rangemap_deinit(&ledger->executable);
        fclosep(&ledger->mappings);
        closep(&ledger->memory);
}

static void end_entry(struct ledger *ledger, struct ledger_entry *entry, uint64_t time)
{
        rangemap_remove(&ledger->live, entry->address);
        entry->end = time;
        if (time > entry->begin)
                return;
        ledger->bytes -= (entry->name ? strlen(entry->name) : 0) + (entry->code ? entry->size : 0);
        free(STEAL(entry->name));
        free(STEAL(entry->code));
}

static void make_live(struct ledger *ledger, const struct ledger_entry *entry)
{
        xrangemap_insert(&ledger->live,
                         &(struct range){ entry->address, entry->address + entry->size,
                                          .value = (uint64_t)(entry - ledger->entries) });
}

static int charge(struct ledger *ledger, uint64_t size)
{
        ledger->bytes += size;
        return ledger->bytes > LEDGER_BYTES_MAX ? -E2BIG : 0;
}

static void cut_last_short(struct ledger *ledger, uint64_t address)
{
        const struct range *live = rangemap_at(&ledger->live, address);

        if (!live || live->value + 1 != ledger->n_entries ||
            !perf_map_cuts_short(address, live->start, live->end - live->start))
                return;

        struct ledger_entry *last = &ledger->entries[live->value];
        rangemap_remove(&ledger->live, address);
        last->size = address - last->address;
        make_live(ledger, last);
}

int ledger_add(struct ledger *ledger, const struct perf_map_entry *line, uint64_t since)
{
        struct ledger_entry entry = { line->address, line->size, .begin = TIME_NEVER,
                                      .end = TIME_NEVER };

        if (line->size == 0)
                return 0;
        cut_last_short(ledger, entry.address);
        for (const struct range *it;
             (it = rangemap_first_in(&ledger->live, entry.address, entry.address + entry.size));) {
                end_entry(ledger, &ledger->entries[it->value], since);
                ledger->reuses = true;
        }

        if (line->mistake || line->size > FUNCTION_SIZE_MAX)
                entry.end = since;
        else
                entry.name = allocated(strndup((const char *)line->name.data, line->name.size));
        XAPPEND(ledger->entries, ledger->n_entries, entry);
        if (entry.name)
                make_live(ledger, &ledger->entries[ledger->n_entries - 1]);
        return charge(ledger, sizeof(entry) + line->name.size);
}

static void read_mappings(struct ledger *ledger)
{
        CLEANUP(freep) char *text = NULL;
        size_t size = 0;

        if (!ledger->mappings || fseek(ledger->mappings, 0, SEEK_SET) < 0)
                return;
        while (getline(&text, &size, ledger->mappings) > 0) {
                struct maps_line line = maps_parse_line(text);

                if (line.protection & PROT_EXEC)
                        xrangemap_cover(&ledger->executable, line.start, line.end);
        }
}

/* Any process of that user may write the map, and is not to get at another's data through ours. */
static bool is_executable(const struct ledger *ledger, const struct ledger_entry *entry)
{
        const struct range *range = rangemap_at(&ledger->executable, entry->address);

        return range && entry->address + entry->size <= range->end;
}

int ledger_settle(struct ledger *ledger, uint64_t now)
{
        bool is_fresh = false;

        for (; ledger->n_settled < ledger->n_entries; ledger->n_settled++) {
                struct ledger_entry *it = &ledger->entries[ledger->n_settled];

                if (it->end != TIME_NEVER)
                        continue;
                if (charge(ledger, it->size) < 0)
                        return -E2BIG;
                it->begin = now;
                it->code = xcalloc(1, it->size);
                if (ledger->memory < 0)
                        continue;
                if (!is_fresh && !is_executable(ledger, it)) {
                        read_mappings(ledger);
                        is_fresh = true;
                }

                it->copied = is_executable(ledger, it);
                if ((it->copied ? io_read_at(ledger->memory, it->code, it->size, it->address)
                                : io_read_at(ledger->memory, &(char){ 0 }, 1, it->address)) < 0)
                        end_entry(ledger, it, now);
        }
        return 0;
}

/* Runtimes patch calls and constants, and that leaves most bytes as they were. */
static bool is_replaced(const struct ledger *ledger, const struct ledger_entry *entry)
{
        size_t size = min_u64(entry->size, COMPARED_MAX), n_changed = 0;
        uint8_t code[COMPARED_MAX];

        int r = io_read_at(ledger->memory, code, size, entry->address);
        if (r < 0)
                return r != -ENODATA;
        for (size_t i = 0; i < size; i++)
                n_changed += code[i] != entry->code[i];
        return entry->copied && size >= COMPARED_MIN && n_changed > size / 2;
}

void ledger_compare(struct ledger *ledger, uint64_t now)
{
        uint64_t address = 0;

        for (const struct range *it;
             ledger->memory >= 0 && (it = rangemap_next(&ledger->live, address));) {
                struct ledger_entry *entry = &ledger->entries[it->value];

                address = it->end;
                if (is_replaced(ledger, entry))
                        end_entry(ledger, entry, max_u64(ledger->compared, entry->begin));
        }
        ledger->compared = now;
        rangemap_deinit(&ledger->executable);
        ledger->executable = (struct rangemap){ 0 };
}

/* Both files are then empty. An address that is merely not mapped gives an error instead. */
bool ledger_is_orphaned(const struct ledger *ledger)
{
        int fd = ledger->memory < 0 && ledger->mappings ? fileno(ledger->mappings) : ledger->memory;

        return fd >= 0 && pread(fd, &(char){ 0 }, 1, 0) == 0;
}

/* The gaps go first, so that no failure on the way can leave a name that has no end. */
int ledger_send(const struct ledger *ledger, uint64_t end, struct feed *feed, struct error *error)
{
        uint64_t low = UINT64_MAX, high = 0;

        for (size_t i = 0; i < ledger->n_entries; i++) {
                const struct ledger_entry *it = &ledger->entries[i];

                low = min_u64(low, it->address);
                high = max_u64(high, it->address + it->size);
                if (it->end < end)
                        feed_add_gap(feed, it->end, it->address, it->size);
        }
        if (low < high)
                feed_add_gap(feed, end, low, high - low);

        int r = feed_flush(feed, error);
        for (size_t i = 0; r == 0 && i < ledger->n_entries; i++) {
                const struct ledger_entry *it = &ledger->entries[i];

                if (!it->name || it->begin >= end)
                        continue;
                feed_add_function(feed, it->begin, it->address, bytes_of_string(it->name),
                                  (struct bytes){ it->code, it->size });
                r = feed_send(feed, error);
        }
        return r ?: feed_flush(feed, error);
}
