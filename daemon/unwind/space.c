/* SPDX-License-Identifier: MIT */
#include "unwind/space.h"

#include "base/alloc.h"
#include "store/versions.h"

#define CALL_BYTES_MAX 7 /* without prefixes */

void code_cache_deinit(struct code_cache *cache)
{
        const struct range *it;

        RANGEMAP_FOREACH(it, &cache->layouts)
                free((void *)(uintptr_t)it->value);
        rangemap_deinit(&cache->layouts);
        RANGEMAP_FOREACH(it, &cache->tables) {
                cfi_deinit((struct cfi *)(uintptr_t)it->value);
                free((void *)(uintptr_t)it->value);
        }
        rangemap_deinit(&cache->tables);
        RANGEMAP_FOREACH(it, &cache->methods)
                free((void *)(uintptr_t)it->value);
        rangemap_deinit(&cache->methods);
        libraries_deinit(&cache->libraries);
}

static struct site find_in_file(const struct space *space, const struct mapping *mapping)
{
        struct site site = { SITE_FILE, mapping->start, .offset = mapping->offset };

        site.library = libraries_find(&space->cache->libraries, space->process, mapping);
        site.code = site.library->bytes;
        site.code.size = bytes_skip(&site.code, site.offset)
                                 ? min_u64(site.code.size, mapping->end - mapping->start)
                                 : 0;
        return site;
}

struct site space_find(const struct space *space, uint64_t address)
{
        const struct mapping *mapping = process_mapping_at(space->process, address, space->time);
        struct site site = { .kind = SITE_NONE };

        if (!mapping)
                return site;
        site.frame = symbolize(space->process, space->time, address);
        if (!site.frame.version && mapping->path)
                return find_in_file(space, mapping);

        struct frame frame = site.frame.version
                                     ? site.frame
                                     : symbolize_stub(space->process, space->time, address);
        site.kind = site.frame.version ? SITE_FUNCTION : SITE_UNNAMED;
        if (frame.version &&
            history_read(frame.image->source->history, frame.version, &site.function) == 0) {
                site.start = frame.version->address;
                site.code = site.function.code;
        }
        return site;
}

Dwarf_Frame *space_find_rules(const struct space *space, const struct site *site, uint64_t address)
{
        uint64_t key = (uintptr_t)site->function.eh_frame.data;

        if (site->kind == SITE_FILE)
                return library_find_rules(site->library, site_offset_of(site, address));
        if (site->function.eh_frame.size == 0)
                return NULL;

        const struct range *known = rangemap_at(&space->cache->tables, key);
        struct cfi *cfi = known ? (struct cfi *)(uintptr_t)known->value : xcalloc(1, sizeof(*cfi));
        if (!known) {
                elf_version(EV_CURRENT);
                cfi_init_function(cfi, &site->function);
                xrangemap_insert(&space->cache->tables,
                                 &(struct range){ key, key + 1, .value = (uintptr_t)cfi });
        }
        return cfi_find(cfi, address - site->start);
}

/* Whether these bytes are one call: E8, or FF /2 with its operand. */
static bool is_call(const uint8_t *code, size_t size)
{
        unsigned mode = code[1] >> 6, base = code[1] & 7;
        bool indexed = mode != 3 && base == 4;

        if (code[0] != 0xff || (code[1] >> 3 & 7) != 2)
                return code[0] == 0xe8 && size == 5;
        if (indexed && size > 2)
                base = code[2] & 7;
        return size == 2U + indexed +
                               (mode == 1                               ? 1
                                : mode == 2 || (mode == 0 && base == 5) ? 4
                                                                        : 0);
}

bool space_may_return_to(const struct space *space, uint64_t word)
{
        struct site site = space_find(space, word - 1);
        uint64_t offset = word - site.start;

        if (site.kind == SITE_NONE || site.code.size == 0)
                return site.kind != SITE_NONE;
        for (size_t size = 2; size <= min_u64(offset, CALL_BYTES_MAX) && offset <= site.code.size;
             size++)
                if (is_call(site.code.data + offset - size, size))
                        return true;
        return false;
}

uint64_t site_branch_target(const struct site *site, uint64_t address, uint8_t opcode)
{
        struct bytes code = site_code_at(site, address);
        int32_t distance;

        if (code.size < X86_BRANCH_BYTES || code.data[0] != opcode)
                return 0;
        memcpy(&distance, code.data + 1, sizeof(distance));
        return address + X86_BRANCH_BYTES + (uint64_t)distance;
}

uint64_t space_call_target(const struct space *space, uint64_t ip)
{
        struct site site = space_find(space, ip - 1);

        return site_branch_target(&site, ip - X86_BRANCH_BYTES, 0xe8);
}
