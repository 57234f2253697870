/* SPDX-License-Identifier: MIT */
#include "perfdata/objects.h"

#include <fcntl.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "perfdata/elffile.h"

/* Not "jitted-", by which perf and samply know stock inject's files and assume their layout. */
static char *path_of(const char *directory, const uint8_t build_id[BUILD_ID_SIZE])
{
        char hex[2 * BUILD_ID_SIZE + 1];

        for (size_t i = 0; i < BUILD_ID_SIZE; i++)
                snprintf(hex + 2 * i, 3, "%02x", build_id[i]);
        return text_format("%s/jit-%s.so", directory, hex);
}

static int fill_and_name(struct object *object, const struct objects_request *request,
                         const struct layout_file *file, int fd, const char *temporary)
{
        int r = elf_file_write(fd, request->machine, file, object->build_id);

        if (r < 0)
                return r;
        object->path = path_of(request->directory, object->build_id);
        if (!object->path)
                return -ENOMEM;
        if (fchown(fd, request->owner, request->group) < 0 || rename(temporary, object->path) < 0)
                return negative_errno();

        if (file->head.size > 0)
                object->extra[object->n_extra++] = file->head;
        return 0;
}

static int write_object(struct object *object, const struct objects_request *request,
                        const struct layout_file *file)
{
        CLEANUP(freep) char *temporary = text_format("%s/.jit-XXXXXX", request->directory);

        if (!temporary)
                return -ENOMEM;

        CLEANUP(closep) int fd = mkostemp(temporary, O_CLOEXEC);
        if (fd < 0)
                return negative_errno();

        int r = fill_and_name(object, request, file, fd, temporary);
        if (r < 0)
                unlink(temporary);
        return r;
}

int objects_init(struct objects *objects, const struct objects_request *request,
                 struct placement *placements, size_t n_placements, struct fault *fault)
{
        CLEANUP(layout_deinit) struct layout layout = { 0 };
        int r = layout_init(&layout, request, placements, n_placements);

        *objects = (struct objects){ 0 };
        for (size_t i = 0; r == 0 && i < layout.n_files; i++) {
                r = ARRAY_APPEND(objects->files, objects->n_files, (struct object){ 0 });
                if (r == 0)
                        r = write_object(&objects->files[i], request, &layout.files[i]);
        }
        if (r == 0)
                return 0;
        objects_deinit(objects);
        return fault_set(fault, r, "cannot write an ELF file in %s: %m", request->directory);
}

void objects_deinit(struct objects *objects)
{
        for (size_t i = 0; i < objects->n_files; i++)
                free(objects->files[i].path);
        free(objects->files);
        *objects = (struct objects){ 0 };
}
