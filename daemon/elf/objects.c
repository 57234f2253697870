/* SPDX-License-Identifier: MIT */
#include "elf/objects.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/newfile.h"
#include "base/text.h"
#include "elf/elffile.h"

static int write_object(struct object *object, const struct objects_request *request,
                        const struct layout_file *file)
{
        CLEANUP(freep) char *provisional = allocated(text_format("%s/.jit", request->directory));
        CLEANUP(new_file_deinit) struct new_file output = { .fd = -1 };
        ON_OUT_OF_MEMORY(new_file_abandon, &output);

        int r = new_file_init(&output, provisional, 0600)
                        ?: elf_file_write(output.fd, request->machine, !request->in_one_piece, file,
                                          object->build_id);
        if (r < 0)
                return r;

        /* Not "jitted-", by which perf and samply know stock inject's files and assume their
         * layout. */
        output.path = object->path =
                allocated(text_format("%s/jit-%s.so", request->directory,
                                      build_id_from_bytes(object->build_id, BUILD_ID_SIZE).text));
        if (fchown(output.fd, request->owner, request->group) < 0)
                return negative_errno();

        /* Each head is that of one run of members. */
        object->has_many_heads = placement_head(file->members[0]).address !=
                                 placement_head(file->members[file->n_members - 1]).address;
        return new_file_commit(&output);
}

int objects_init(struct objects *objects, const struct objects_request *request,
                 struct placement *placements, size_t n_placements, struct error *error)
{
        CLEANUP(layout_deinit)
        struct layout layout =
                layout_make(&request->space, request->in_one_piece, placements, n_placements);
        int r = 0;

        *objects = (struct objects){ xcalloc(layout.n_files, sizeof(struct object)), layout.n_files,
                                     layout.heads };
        layout.heads = (struct rangemap){ 0 };
        for (size_t i = 0; r == 0 && i < layout.n_files; i++)
                r = write_object(&objects->files[i], request, &layout.files[i]);
        if (r == 0)
                return 0;
        objects_deinit(objects);
        return error_set(error, r, "cannot write an ELF file in %s: %m", request->directory);
}

void objects_deinit(struct objects *objects)
{
        for (size_t i = 0; i < objects->n_files; i++)
                free(objects->files[i].path);
        free(objects->files);
        rangemap_deinit(&objects->heads);
        *objects = (struct objects){ 0 };
}
