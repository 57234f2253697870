/* SPDX-License-Identifier: MIT */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "pdb.h"

#define METADATA_MAGIC 0x424a5342
#define METHOD_TABLE 0x06
#define DOCUMENT_TABLE 0x30
#define METHOD_DEBUG_TABLE 0x31

#define WIDE_GUIDS 0x02
#define WIDE_BLOBS 0x04
#define KNOWN_HEAPS 0x07

#define IL_OFFSET_END 0x20000000
#define LINE_END 0x20000000
#define COLUMN_END 0x10000
#define HIDDEN_LINE 0xfeefee

/* Ours, for one method. */
#define POINTS_MAX 0x40000
#define FILES_SIZE_MAX 0x100000

/* Empty if there is none. */
static struct payload find_stream(struct payload file, const char *name)
{
        struct {
                uint32_t magic, version, reserved, text_size;
        } root;
        struct {
                uint16_t flags, n_streams;
        } list;
        struct payload rest = file, found = { 0 };

        if (!payload_read(&rest, &root, sizeof(root)) || root.magic != METADATA_MAGIC ||
            !payload_skip(&rest, root.text_size) || !payload_read(&rest, &list, sizeof(list)))
                return found;

        /* All are looked at, so that a file that is cut short anywhere has none. */
        for (unsigned i = 0; i < list.n_streams; i++) {
                struct {
                        uint32_t offset, size;
                } header;
                struct payload from = file, stream, its_name;

                if (!payload_read(&rest, &header, sizeof(header)) ||
                    !payload_take(&rest, (strnlen((const char *)rest.data, rest.size) + 4) & ~3UL,
                                  &its_name) ||
                    !payload_skip(&from, header.offset) ||
                    !payload_take(&from, header.size, &stream))
                        return (struct payload){ 0 };
                if (strcmp((const char *)its_name.data, name) == 0)
                        found = stream;
        }
        return found;
}

/* Its name, hash algorithm, hash and language. */
static size_t document_size(const struct pdb *pdb)
{
        return (size_t)2 * (pdb->blob_index_size + pdb->guid_index_size);
}

/* Its document and its sequence points. */
static size_t method_size(const struct pdb *pdb)
{
        return pdb->document_index_size + pdb->blob_index_size;
}

bool pdb_parse(struct pdb *pdb, struct payload file, const uint8_t id[PDB_ID_SIZE])
{
        struct payload own_id = find_stream(file, "#Pdb"), tables = find_stream(file, "#~");
        struct {
                uint8_t version[6], heaps, reserved;
                uint64_t present, sorted;
                uint32_t n_documents, n_methods;
        } head;

        /* The two that we need must come first: the type system's tables have no place here. */
        if (own_id.size < PDB_ID_SIZE || memcmp(own_id.data, id, PDB_ID_SIZE) != 0 ||
            !payload_read(&tables, &head, sizeof(head)) || head.heaps & ~KNOWN_HEAPS ||
            head.present << (63 - METHOD_DEBUG_TABLE) >> (63 - METHOD_DEBUG_TABLE) !=
                    UINT64_C(3) << DOCUMENT_TABLE)
                return false;

        *pdb = (struct pdb){
                .blobs = find_stream(file, "#Blob"),
                .blob_index_size = head.heaps & WIDE_BLOBS ? 4 : 2,
                .guid_index_size = head.heaps & WIDE_GUIDS ? 4 : 2,
                .document_index_size = head.n_documents > UINT16_MAX ? 4 : 2,
        };
        uint64_t n_other_tables = (uint64_t)__builtin_popcountll(head.present) - 2;
        return pdb->blobs.size > 0 && payload_skip(&tables, n_other_tables * sizeof(uint32_t)) &&
               payload_take(&tables, (uint64_t)head.n_documents * document_size(pdb),
                            &pdb->documents) &&
               payload_take(&tables, (uint64_t)head.n_methods * method_size(pdb), &pdb->methods);
}

/* Rows count from 1. */
static bool find_row(struct payload table, size_t row_size, uint32_t row, struct payload *ret)
{
        return row > 0 && payload_skip(&table, (uint64_t)(row - 1) * row_size) &&
               payload_take(&table, row_size, ret);
}

static uint32_t take_index(struct payload *row, unsigned size)
{
        uint32_t index = 0;

        payload_read(row, &index, size);
        return index;
}

/* A compressed integer. Returns how many bits it had room for, or 0. */
static unsigned take_unsigned(struct payload *blob, uint32_t *ret)
{
        uint8_t byte;

        if (!payload_read(blob, &byte, 1) || byte >= 0xe0)
                return 0;

        unsigned bits = byte < 0x80 ? 7 : byte < 0xc0 ? 14 : 29;
        *ret = byte & ((1U << (bits % 8)) - 1);
        for (unsigned i = 0; i < bits / 8; i++) {
                if (!payload_read(blob, &byte, 1))
                        return 0;
                *ret = *ret << 8 | byte;
        }
        return bits;
}

/* A signed one is rotated, so that its sign is the lowest bit. The result is modulo 2^32. */
static bool take_delta(struct payload *blob, bool is_signed, uint32_t *ret)
{
        unsigned bits = take_unsigned(blob, ret);

        if (bits > 0 && is_signed)
                *ret = (*ret >> 1) - ((*ret & 1) << (bits - 1));
        return bits > 0;
}

static bool find_blob(const struct pdb *pdb, uint32_t index, struct payload *ret)
{
        struct payload rest = pdb->blobs;
        uint32_t size = 0;

        return payload_skip(&rest, index) && (index == 0 || take_unsigned(&rest, &size)) &&
               payload_take(&rest, size, ret);
}

/* A name is a separator, which is one character of UTF-8 or else 0, and the parts between. */
static bool write_document_name(const struct pdb *pdb, uint32_t document, FILE *out)
{
        struct payload row, name, separator, part;
        size_t length = 0;

        if (!find_row(pdb->documents, document_size(pdb), document, &row) ||
            !find_blob(pdb, take_index(&row, pdb->blob_index_size), &name) || name.size == 0 ||
            name.size > PATH_MAX)
                return false;

        uint8_t lead = name.data[0];
        if (!payload_take(&name, 1U + (lead >= 0xc0) + (lead >= 0xe0) + (lead >= 0xf0), &separator))
                return false;

        for (bool first = true; name.size > 0; first = false) {
                uint32_t index;

                if (!take_unsigned(&name, &index) || !find_blob(pdb, index, &part) ||
                    part.size > PATH_MAX - length || memchr(part.data, 0, part.size))
                        return false;
                if (!first && lead != 0)
                        fwrite(separator.data, 1, separator.size, out);
                fwrite(part.data, 1, part.size, out);
                length += part.size;
        }
        return fputc(0, out) == 0;
}

struct decoder {
        const struct pdb *pdb;
        struct payload blob;
        FILE *files;
        struct sequence_point visible; /* the latest file, and the latest line that is not hidden */
        bool has_visible;
};

static bool enter_document(struct decoder *decoder, uint32_t document)
{
        long offset = ftell(decoder->files);

        decoder->visible.file = (uint32_t)offset;
        return offset >= 0 && offset < FILES_SIZE_MAX &&
               write_document_name(decoder->pdb, document, decoder->files);
}

/* What follows the IL offset in a record. */
static bool take_position(struct decoder *decoder, struct sequence_point *ret)
{
        struct sequence_point *visible = &decoder->visible;
        uint32_t height, width, lines, columns;

        if (!take_unsigned(&decoder->blob, &height) ||
            !take_delta(&decoder->blob, height > 0, &width))
                return false;
        if (height == 0 && width == 0) {
                *ret = (struct sequence_point){ .file = visible->file };
                return true;
        }
        if (!take_delta(&decoder->blob, decoder->has_visible, &lines) ||
            !take_delta(&decoder->blob, decoder->has_visible, &columns))
                return false;

        decoder->has_visible = true;
        visible->line += lines;
        visible->column += columns;
        *ret = *visible;
        return ret->line < LINE_END && ret->line != HIDDEN_LINE && ret->column < COLUMN_END;
}

static bool decode(struct decoder *decoder, uint32_t document, struct sequence_points *all,
                   size_t capacity)
{
        uint32_t local_signature, il_offset = 0, step;

        if (!take_unsigned(&decoder->blob, &local_signature) ||
            (document == 0 && !take_unsigned(&decoder->blob, &document)) ||
            !enter_document(decoder, document))
                return false;

        while (decoder->blob.size > 0) {
                if (!take_unsigned(&decoder->blob, &step))
                        return false;
                if (step == 0 && all->count > 0) {
                        if (!take_unsigned(&decoder->blob, &document) ||
                            !enter_document(decoder, document))
                                return false;
                        continue;
                }
                il_offset += step;
                if (il_offset >= IL_OFFSET_END || all->count == capacity ||
                    !take_position(decoder, &all->points[all->count]))
                        return false;
                all->points[all->count++].il_offset = il_offset;
        }
        return decoder->has_visible;
}

bool pdb_read_method(const struct pdb *pdb, uint32_t token, struct sequence_points *ret)
{
        struct decoder decoder = { .pdb = pdb };
        struct payload row;
        size_t files_size;

        *ret = (struct sequence_points){ 0 };
        if (token >> 24 != METHOD_TABLE ||
            !find_row(pdb->methods, method_size(pdb), token & 0xffffff, &row))
                return false;

        uint32_t document = take_index(&row, pdb->document_index_size);
        if (!find_blob(pdb, take_index(&row, pdb->blob_index_size), &decoder.blob))
                return false;

        /* A point takes three bytes at least. */
        size_t capacity = decoder.blob.size / 3;
        if (capacity == 0 || capacity > POINTS_MAX)
                return false;

        ret->points = calloc(capacity, sizeof(*ret->points));
        decoder.files = ret->points ? open_memstream(&ret->files, &files_size) : NULL;

        bool valid = decoder.files && decode(&decoder, document, ret, capacity) &&
                     !ferror(decoder.files);
        if ((decoder.files && fclose(decoder.files) != 0) || !valid || !ret->files) {
                sequence_points_deinit(ret);
                return false;
        }
        return true;
}

void sequence_points_deinit(struct sequence_points *points)
{
        free(points->points);
        free(points->files);
        *points = (struct sequence_points){ 0 };
}
