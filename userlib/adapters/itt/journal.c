/* SPDX-License-Identifier: MIT */
#include "journal.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

#include "system.h"

/* Only the pages in use cost memory. */
#define CAPACITY ((size_t)256 << 20)

struct entry {
        size_t size;
        uint64_t time;
        const void *address;
        size_t code_size;
        char data[]; /* the code, then its name */
};

/* There is one writer at a time, as PHP compiles under a lock that all its workers share. */
struct journal {
        atomic_size_t end;
        alignas(struct entry) char entries[CAPACITY];
};

static struct journal *journal;

/* A forked child inherits it, as it inherits the code that was reported up to here. */
static size_t position;

void journal_open(void)
{
        void *memory = mmap(NULL, sizeof(*journal), PROT_READ | PROT_WRITE,
                            MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

        if (memory == MAP_FAILED)
                return;
        madvise(memory, sizeof(*journal), MADV_DONTDUMP);
        journal = memory;
}

void journal_append(const struct jitdump_code *code)
{
        size_t name_size = strlen(code->name) + 1, mask = alignof(struct entry) - 1;
        size_t size = (sizeof(struct entry) + code->code_size + name_size + mask) & ~mask;

        if (!journal || journal_is_behind() || size > CAPACITY - position)
                return;

        struct entry *entry = (struct entry *)(journal->entries + position);
        *entry = (struct entry){ size, clock_ns(CLOCK_MONOTONIC), code->address, code->code_size };
        memcpy(entry->data, code->address, code->code_size);
        memcpy(entry->data + code->code_size, code->name, name_size);

        position += size;
        atomic_store(&journal->end, position);
}

bool journal_is_behind(void)
{
        return journal && position < atomic_load(&journal->end);
}

void journal_catch_up(struct jitdump *handle)
{
        if (journal && jitdump_poll(handle) == 1)
                position = 0;

        while (journal_is_behind()) {
                const struct entry *entry = (const struct entry *)(journal->entries + position);
                struct jitdump_code code = {
                        .size = sizeof(code),
                        .name = entry->data + entry->code_size,
                        .address = entry->address,
                        .code_size = entry->code_size,
                        .bytes = entry->data,
                        .clock = JITDUMP_CLOCK_MONOTONIC,
                        .timestamp = entry->time,
                };

                jitdump_load_code(handle, &code);
                position += entry->size;
        }
}
