/* SPDX-License-Identifier: MIT */
#include "base/intern.h"

#include "base/alloc.h"

#define SLOTS_MIN 64

struct intern_slot {
        uint32_t hash;
        uint32_t number; /* from 1; 0 if the slot is free */
};

void intern_deinit(struct intern *table)
{
        buffer_deinit(&table->keys);
        free(table->ends);
        free(table->slots);
        *table = (struct intern){ 0 };
}

static uint64_t mix(uint64_t hash, uint64_t word)
{
        hash = (hash ^ word) * HASH_FACTOR;
        return hash ^ hash >> 32;
}

/* By words, since bytes_hash() would take most of a lookup's time. */
static uint32_t hash_key(struct bytes key)
{
        uint64_t hash = key.size, word;

        while (bytes_read(&key, &word, sizeof(word)))
                hash = mix(hash, word);
        word = 0;
        for (size_t i = 0; i < key.size; i++)
                word = word << 8 | key.data[i];
        return (uint32_t)mix(mix(hash, word), 0);
}

static void grow(struct intern *table)
{
        size_t n_slots = 2 * table->n_slots ?: SLOTS_MIN;

        exit_unless_allocated(n_slots <= UINT32_MAX);
        struct intern_slot *slots = xcalloc(n_slots, sizeof(*slots));
        for (size_t i = 0; i < table->n_slots; i++) {
                size_t at = table->slots[i].hash;

                if (table->slots[i].number == 0)
                        continue;
                while (slots[at & (n_slots - 1)].number != 0)
                        at++;
                slots[at & (n_slots - 1)] = table->slots[i];
        }
        free(table->slots);
        table->slots = slots;
        table->n_slots = n_slots;

        /* So that even an empty key has an address. */
        if (!table->keys.data) {
                allocated(buffer_extend(&table->keys, 1));
                table->keys.size = 0;
        }
}

uint32_t intern(struct intern *table, const void *key, size_t size)
{
        struct bytes wanted = { key, size };
        uint32_t hash = hash_key(wanted);

        if (2 * table->count >= table->n_slots)
                grow(table);

        for (size_t at = hash;; at++) {
                struct intern_slot *slot = &table->slots[at & (table->n_slots - 1)];

                if (slot->number == 0) {
                        table->key_size = table->count == 0 || table->key_size == size ? size : 0;
                        buffer_append(&table->keys, key, size);
                        exit_unless_allocated(!table->keys.failed);
                        XAPPEND(table->ends, table->count, table->keys.size);
                        *slot = (struct intern_slot){ hash, (uint32_t)table->count };
                        return slot->number - 1;
                }
                if (slot->hash == hash && bytes_equal(intern_key(table, slot->number - 1), wanted))
                        return slot->number - 1;
        }
}
