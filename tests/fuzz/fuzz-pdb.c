/* SPDX-License-Identifier: MIT */
/* A portable PDB, and an assembly that names or holds one. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "adapters/dotnet/image.h"
#include "base/cleanup.h"
#include "fuzz.h"

#define METHODS 8
#define EMBEDDED_MAX (1 << 20)

static void read_pdb(struct payload file, const uint8_t id[PDB_ID_SIZE])
{
        struct sequence_points method;
        struct pdb pdb;

        if (!pdb_parse(&pdb, file, id))
                return;
        for (uint32_t row = 0; row < METHODS; row++) {
                if (!pdb_read_method(&pdb, 0x06000000 | row, &method))
                        continue;

                assert(method.count > 0);
                for (size_t i = 0; i < method.count; i++) {
                        const struct sequence_point *point = &method.points[i];

                        assert(i == 0 || point->il_offset > point[-1].il_offset);
                        assert(strlen(method.files + point->file) <= (size_t)5 * PATH_MAX);
                }
                sequence_points_deinit(&method);
        }
}

static void read_image(const struct image *image)
{
        struct image_debug debug;
        size_t size = 0;

        if (!image_read_debug(image, &debug))
                return;
        assert(strlen(debug.pdb_path) < PATH_MAX);

        CLEANUP(freep) uint8_t *pdb = image_read_embedded(image, &debug, EMBEDDED_MAX, &size);
        if (pdb)
                read_pdb((struct payload){ pdb, size }, debug.pdb_id);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
        CLEANUP(closep) int fd = memfd_create("image", MFD_CLOEXEC);
        ssize_t written = write(fd, data, size);

        assert(written == (ssize_t)size);
        read_image(&(struct image){ fd, .flat = true });
        read_image(&(struct image){ fd, .flat = false });
        read_pdb((struct payload){ data, size }, (uint8_t[PDB_ID_SIZE]){ 0 });
        return 0;
}
