/* SPDX-License-Identifier: MIT */
#include "segments.h"

#include <link.h>
#include <stdint.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include "system.h"

struct search {
        const void *address;
        struct segments *found;
};

static uintptr_t page_size(void)
{
        return (uintptr_t)sysconf(_SC_PAGESIZE);
}

/* The last place is kept for the sealed part, without which we would write there and crash. */
struct segments segments_of(const struct dl_phdr_info *object)
{
        struct segments segments = { 0 };

        for (size_t i = 0; i < object->dlpi_phnum && segments.count < SEGMENTS_MAX; i++) {
                const ElfW(Phdr) *header = &object->dlpi_phdr[i];
                uintptr_t start = object->dlpi_addr + header->p_vaddr;
                uintptr_t end = start + header->p_memsz;
                int protection = (header->p_flags & PF_R ? PROT_READ : 0) |
                                 (header->p_flags & PF_W ? PROT_WRITE : 0) |
                                 (header->p_flags & PF_X ? PROT_EXEC : 0);

                /* The loader has taken writing away from the pages that this ends with. */
                if (header->p_type == PT_GNU_RELRO) {
                        end &= -page_size();
                        protection = PROT_READ;
                } else if (header->p_type != PT_LOAD || segments.count == SEGMENTS_MAX - 1) {
                        continue;
                }
                if (end > start)
                        segments.items[segments.count++] =
                                (struct segment){ (char *)start, end - start, protection };
        }
        return segments;
}

static int read_object(struct dl_phdr_info *object, size_t size, void *userdata)
{
        const struct search *search = userdata;
        struct segments segments = segments_of(object);

        if (segments_protection(&segments, search->address) == PROT_NONE)
                return 0;
        *search->found = segments;
        return 1;
}

void segments_read(const void *address, struct segments *ret_segments)
{
        ret_segments->count = 0;
        dl_iterate_phdr(read_object, &(struct search){ address, ret_segments });
}

void segments_read_program(struct segments *ret_segments)
{
        segments_read((void *)getauxval(AT_PHDR), ret_segments);
}

/* Some linkers put constants into the segment of the code, so that is searched last. */
const char *segments_find_text(const char *text)
{
        static const int protections[] = { PROT_READ, PROT_READ | PROT_EXEC };
        struct segments program;
        const char *found = NULL;

        segments_read_program(&program);
        for (size_t i = 0; i < N_ELEMENTS(protections); i++)
                for (const struct segment *it = program.items;
                     it < program.items + program.count && !found; it++)
                        if (it->protection == protections[i])
                                found = memmem(it->start, it->size, text, strlen(text));
        return found;
}

int segments_protection(const struct segments *segments, const void *address)
{
        int protection = PROT_NONE;

        for (const struct segment *it = segments->items; it < segments->items + segments->count;
             it++)
                if ((uintptr_t)address - (uintptr_t)it->start < it->size)
                        protection = protection ? protection & it->protection : it->protection;
        return protection;
}

/* For a page that has this protection otherwise. */
static bool set_writable(void *address, int protection, bool writable)
{
        return (protection & PROT_WRITE) ||
               mprotect((void *)((uintptr_t)address & -page_size()), page_size(),
                        protection | (writable ? PROT_WRITE : 0)) == 0;
}

bool segments_write(void *address, const void *data, size_t size, int protection)
{
        if (!set_writable(address, protection, true))
                return false;
        memcpy(address, data, size);
        set_writable(address, protection, false);
        return true;
}

bool segments_store_pointer(const struct segments *segments, void **place, void *value)
{
        int protection = segments_protection(segments, place);

        if (protection == PROT_NONE || !set_writable(place, protection, true))
                return false;
        *place = value;
        set_writable(place, protection, false);
        return true;
}
