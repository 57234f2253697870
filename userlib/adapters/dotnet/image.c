/* SPDX-License-Identifier: MIT */
#include <stdlib.h>
#include <unistd.h>

#include "image.h"
#include "inflate.h"

#define PE_HEADER_POINTER 0x3c
#define PE32_MAGIC 0x10b
#define PE32_PLUS_MAGIC 0x20b
#define DEBUG_DIRECTORY 6
#define SECTIONS_MAX 96
#define ENTRIES_MAX 64

#define TYPE_CODEVIEW 2
#define TYPE_EMBEDDED_PDB 17
#define PORTABLE_CODEVIEW 0x504d
#define EMBEDDED_VERSION 0x100

struct range {
        uint32_t address, size;
};

struct pe_header {
        char signature[4];
        uint16_t machine, n_sections;
        uint32_t stamp, symbols, n_symbols;
        uint16_t optional_size, characteristics;
};

struct section {
        char name[8];
        uint32_t size, address, raw_size, raw_offset;
        uint32_t others[4];
};

struct debug_entry {
        uint32_t characteristics, stamp;
        uint16_t major, minor;
        uint32_t type, size, address, raw_offset;
};

static bool read_at(const struct image *image, uint64_t offset, void *buffer, size_t size)
{
        return pread(image->fd, buffer, size, (off_t)(image->start + offset)) == (ssize_t)size;
}

static bool read_directory(const struct image *image, uint64_t optional_header, struct range *ret)
{
        struct {
                uint32_t count;
                struct range ranges[DEBUG_DIRECTORY + 1];
        } directories;
        uint16_t magic;

        if (!read_at(image, optional_header, &magic, sizeof(magic)) ||
            (magic != PE32_MAGIC && magic != PE32_PLUS_MAGIC) ||
            !read_at(image, optional_header + (magic == PE32_MAGIC ? 92 : 108), &directories,
                     sizeof(directories)))
                return false;
        *ret = directories.ranges[DEBUG_DIRECTORY];
        return directories.count > DEBUG_DIRECTORY;
}

/* Gives it an offset in the image in place of its virtual address. */
static bool find_directory(const struct image *image, struct range *ret, uint64_t *ret_image_size)
{
        struct pe_header header;
        struct range directory;
        uint32_t pointer;

        *ret = (struct range){ 0 };
        *ret_image_size = 0;
        if (!read_at(image, PE_HEADER_POINTER, &pointer, sizeof(pointer)) ||
            !read_at(image, pointer, &header, sizeof(header)) ||
            memcmp(header.signature, "PE\0", 4) != 0 || header.n_sections > SECTIONS_MAX ||
            !read_directory(image, (uint64_t)pointer + sizeof(header), &directory))
                return false;

        uint64_t sections = (uint64_t)pointer + sizeof(header) + header.optional_size;
        for (unsigned i = 0; i < header.n_sections; i++) {
                struct section section;

                if (!read_at(image, sections + i * sizeof(section), &section, sizeof(section)))
                        return false;

                uint32_t start = image->flat ? section.raw_offset : section.address;
                uint32_t within = directory.address - section.address;
                if ((uint64_t)within + directory.size <= section.raw_size)
                        *ret = (struct range){ start + within, directory.size };
                if ((uint64_t)start + section.raw_size > *ret_image_size)
                        *ret_image_size = (uint64_t)start + section.raw_size;
        }
        return true;
}

static bool read_codeview(const struct image *image, const struct debug_entry *entry,
                          uint32_t offset, struct image_debug *debug)
{
        struct {
                char signature[4];
                uint8_t guid[16];
                uint32_t age;
        } head;
        size_t path_size = entry->size - sizeof(head);

        if (entry->size < sizeof(head) || !read_at(image, offset, &head, sizeof(head)) ||
            memcmp(head.signature, "RSDS", 4) != 0)
                return false;

        memcpy(debug->pdb_id, head.guid, sizeof(head.guid));
        memcpy(debug->pdb_id + sizeof(head.guid), &entry->stamp, sizeof(entry->stamp));
        if (path_size >= sizeof(debug->pdb_path) ||
            !read_at(image, offset + sizeof(head), debug->pdb_path, path_size))
                path_size = 0;
        debug->pdb_path[path_size] = '\0';
        return true;
}

bool image_read_debug(const struct image *image, struct image_debug *ret)
{
        struct debug_entry entry;
        struct range directory;
        bool found = false;

        ret->embedded_offset = ret->embedded_size = 0;
        if (!find_directory(image, &directory, &ret->image_size))
                return false;

        /* A precompiled image has a CodeView entry for its native code too. */
        for (size_t i = 0; i < directory.size / sizeof(entry) && i < ENTRIES_MAX; i++) {
                if (!read_at(image, directory.address + i * sizeof(entry), &entry, sizeof(entry)))
                        return false;

                uint32_t offset = image->flat ? entry.raw_offset : entry.address;
                if ((uint64_t)offset + entry.size > ret->image_size)
                        continue;
                if (entry.type == TYPE_CODEVIEW && entry.minor == PORTABLE_CODEVIEW && !found) {
                        found = read_codeview(image, &entry, offset, ret);
                } else if (entry.type == TYPE_EMBEDDED_PDB && entry.minor == EMBEDDED_VERSION) {
                        ret->embedded_offset = offset;
                        ret->embedded_size = entry.size;
                }
        }
        return found;
}

uint8_t *image_read_embedded(const struct image *image, const struct image_debug *debug,
                             size_t limit, size_t *ret_size)
{
        struct {
                char signature[4];
                uint32_t size;
        } head;
        size_t stream_size = debug->embedded_size - sizeof(head);

        if (debug->embedded_size <= sizeof(head) || stream_size > limit ||
            !read_at(image, debug->embedded_offset, &head, sizeof(head)) ||
            memcmp(head.signature, "MPDB", 4) != 0 || head.size == 0 || head.size > limit)
                return NULL;

        uint8_t *stream = malloc(stream_size), *pdb = malloc(head.size);
        if (!stream || !pdb ||
            !read_at(image, debug->embedded_offset + sizeof(head), stream, stream_size) ||
            !inflate_exactly((struct payload){ stream, stream_size }, pdb, head.size)) {
                free(pdb);
                pdb = NULL;
        }
        free(stream);
        *ret_size = head.size;
        return pdb;
}
