/* SPDX-License-Identifier: MIT */
#include "elf/buildid.h"

#include <elfutils/libdwelf.h>
#include <stdio.h>

#include "base/macro.h"

struct build_id build_id_from_bytes(const uint8_t *bytes, size_t size)
{
        struct build_id id = { "" };

        for (size_t i = 0; i < min_u64(size, BUILD_ID_SIZE); i++)
                snprintf(id.text + 2 * i, 3, "%02x", bytes[i]);
        return id;
}

struct build_id build_id_of_elf(Elf *elf)
{
        const void *id = NULL;
        ssize_t size = elf ? dwelf_elf_gnu_build_id(elf, &id) : 0;

        return build_id_from_bytes(id, size > 0 ? (size_t)size : 0);
}

struct bytes build_id_in_notes(struct bytes notes)
{
        struct bytes name, content;
        Elf64_Nhdr note;

        while (bytes_read(&notes, &note, sizeof(note)) &&
               bytes_take(&notes, align_up(note.n_namesz, 4), &name) &&
               bytes_take(&notes, align_up(note.n_descsz, 4), &content))
                if (note.n_type == NT_GNU_BUILD_ID &&
                    bytes_equal(name, (struct bytes){ (const uint8_t *)ELF_NOTE_GNU,
                                                      sizeof(ELF_NOTE_GNU) }))
                        return (struct bytes){ content.data, note.n_descsz };
        return (struct bytes){ 0 };
}

bool build_id_matches(const struct build_id *recorded, const struct build_id *actual)
{
        size_t length = strlen(actual->text);

        return length > 0 && strncmp(recorded->text, actual->text, length) == 0 &&
               length + strspn(recorded->text + length, "0") == strlen(recorded->text);
}
