/* SPDX-License-Identifier: MIT */
#include "journal.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

#include "adapters/agent/replay.h"
#include "system.h"

/* Only the pages in use cost memory. */
#define CAPACITY ((size_t)256 << 20)

struct entry {
        size_t size;
        uint64_t time;
        const void *address;
        size_t code_size; /* 0 in the entry that fills the journal */
        char data[];      /* the code, then its name */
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

bool journal_is_open(void)
{
        return journal;
}

bool journal_append(const struct jitdump_code *code)
{
        size_t name_size = strlen(code->name) + 1, mask = alignof(struct entry) - 1;
        size_t size = (sizeof(struct entry) + code->code_size + name_size + mask) & ~mask;

        if (!journal || journal_is_behind() || position == CAPACITY)
                return position < CAPACITY;

        struct entry *entry = (struct entry *)(journal->entries + position);
        *entry = (struct entry){ size, clock_ns(CLOCK_MONOTONIC), code->address, code->code_size };
        if (size + sizeof(*entry) > CAPACITY - position) {
                *entry = (struct entry){ .size = CAPACITY - position, .time = entry->time };
                atomic_store(&journal->end, CAPACITY);
                return false;
        }
        memcpy(entry->data, code->address, code->code_size);
        memcpy(entry->data + code->code_size, code->name, name_size);

        position += size;
        atomic_store(&journal->end, position);
        return true;
}

bool journal_is_behind(void)
{
        return journal && position < atomic_load(&journal->end);
}

/* Returns the entry's size. What the library cannot take, it notes as a gap. */
static size_t report(struct jitdump *handle, size_t offset, bool with_time)
{
        const struct entry *entry = (const struct entry *)(journal->entries + offset);
        struct jitdump_code code = {
                .size = sizeof(code),
                .name = entry->data + entry->code_size,
                .address = entry->address,
                .code_size = entry->code_size,
                .bytes = entry->data,
                .clock = with_time ? JITDUMP_CLOCK_MONOTONIC : JITDUMP_CLOCK_NOW,
                .timestamp = with_time ? entry->time : 0,
        };

        if (entry->code_size == 0)
                replay_leave_gap(handle, NULL, UINT64_MAX, code.timestamp);
        else if (jitdump_load_code(handle, &code) == -EINVAL)
                replay_leave_gap(handle, code.address, code.code_size, 0);
        return entry->size;
}

void journal_catch_up(struct jitdump *handle)
{
        while (journal_is_behind())
                position += report(handle, position, true);
}

void journal_rewind(void)
{
        position = 0;
}

void journal_restate(struct jitdump *handle)
{
        for (size_t offset = 0; offset < position && position < CAPACITY;)
                offset += report(handle, offset, false);
}
