/* SPDX-License-Identifier: MIT */
#include "ctl/files/symfs.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/log.h"
#include "base/maps.h"
#include "base/now.h"
#include "base/text.h"
#include "ctl/files/vdso.h"
#include "native/elfreader.h"

struct image {
        struct mapped_file file;
        struct elf_reader reader; /* without an `elf` if it has another format */
};

static void image_deinit(struct image *image)
{
        mapped_file_deinit(&image->file);
        elf_reader_deinit(&image->reader);
}

/* Releases what the image held. */
static int image_load(struct image *image, const char *path)
{
        image_deinit(image);
        elf_reader_open(&image->reader, path);
        return mapped_file_init(&image->file, AT_FDCWD, path);
}

static bool image_load_build(struct image *image, const char *path, const struct build_id *id)
{
        return image_load(image, path) == 0 && build_id_matches(id, &image->reader.id);
}

static int image_pack(const struct image *image, struct tar *tar, const char *folder,
                      const char *name)
{
        return tar_add(tar, folder, name, (struct bytes){ image->file.data, image->file.size });
}

/* Wherever it was found, it goes where perf looks by build id, and where it does without one. */
static int pack_debug_file(struct tar *tar, const char *path, const struct elf_reader *binary)
{
        CLEANUP(image_deinit) struct image debug = { 0 };
        const char *name = PATH_BY_ID(DEBUG_ROOT, &binary->id, ".debug");
        const char *alias = PATH(SYMFS_FOLDER DEBUG_ROOT "%s.debug", path);

        if (!elf_reader_open_debug(&debug.reader, "", path, &binary->id, binary->elf) ||
            mapped_file_init_fd(&debug.file, debug.reader.fd) < 0)
                return 0;
        return image_pack(&debug, tar, SYMFS_FOLDER, name)
                       ?: tar_link(tar, alias, SYMFS_FOLDER, name);
}

static bool is_newer(const char *path, uint64_t time)
{
        struct stat file;

        return stat(path, &file) == 0 && timespec_ns(file.st_mtim) > time;
}

/* Loads the file as it was recorded, or returns why that is not possible. */
static const char *load_recorded(struct image *image, const struct binary *binary, uint64_t time)
{
        int r = image_load(image, binary->place ?: binary->path);

        if (*binary->id.text) {
                if (build_id_matches(&binary->id, &image->reader.id) ||
                    image_load_build(image, PATH_IN_PERF_CACHE(&binary->id, "/elf"), &binary->id))
                        return NULL;
                return r < 0 ? strerror(-r) : "its build id has changed since the recording";
        }
        if (r < 0)
                return strerror(-r);
        if (image->reader.elf && is_newer(binary->path, time))
                return "it is newer than the recording, which has no build id for it";
        return NULL;
}

static int pack_file(struct tar *tar, const struct binary *binary, uint64_t time)
{
        CLEANUP(image_deinit) struct image image = { 0 };
        const char *obstacle = strstr(binary->path, "/../") ? "its path could leave the archive"
                                                            : load_recorded(&image, binary, time);

        if (obstacle)
                log_warning("leaving out %s: %s", binary->path, obstacle);
        if (obstacle || !(image.reader.elf || binary->is_history))
                return 0;

        int r = image_pack(&image, tar, SYMFS_FOLDER, binary->path);
        if (r < 0 || !*image.reader.id.text)
                return r;

        /* --symfs moves perf's cache here, and its libdw unwinder knows no other place. */
        const char *cached = PATH_BY_ID(SYMFS_FOLDER "/.debug", &image.reader.id, "");
        r = tar_link(tar, cached, SYMFS_FOLDER, binary->path);
        return r < 0 ? r : pack_debug_file(tar, binary->path, &image.reader);
}

/* Returns whether perf's cache has it. */
static int pack_cached(struct tar *tar, const struct binary *binary, const char *suffix,
                       const char *folder, const char *name)
{
        CLEANUP(image_deinit) struct image image = { 0 };
        const char *path = PATH_IN_PERF_CACHE(&binary->id, suffix);

        if (!*binary->id.text || image_load(&image, path) < 0) {
                log_warning("leaving out %s: %s", binary->path,
                            *binary->id.text
                                    ? "it is not in perf's build-id cache"
                                    : "the recording has no build id for it, as after -B or -z");
                return 0;
        }
        return image_pack(&image, tar, folder, name) ?: 1;
}

/* perf looks for it by name if the table of build ids has it, and otherwise in its cache. */
static int pack_vdso(struct tar *tar, const struct binary *binary)
{
        struct vdso own;

        if (!*binary->id.text || !vdso_find(&own) || !build_id_matches(&binary->id, &own.id))
                return pack_cached(tar, binary, "/vdso", SYMFS_FOLDER, BINARY_VDSO);
        return tar_add(tar, SYMFS_FOLDER, BINARY_VDSO, own.image)
                       ?: tar_link(tar, PATH_BY_ID(SYMFS_FOLDER "/.debug", &own.id, ""),
                                   SYMFS_FOLDER, BINARY_VDSO);
}

static bool names_a_file(const char *path)
{
        /* perf begins the names that it makes up with two slashes. */
        return path[0] == '/' && path[1] != '/' && maps_memory_kind(path) == MEMORY_NONE;
}

int symfs_pack(struct tar *tar, const struct binaries *binaries, bool *ret_has_kallsyms)
{
        int r = 0;

        *ret_has_kallsyms = false;
        for (size_t i = 0; r >= 0 && i < binaries->n_all; i++) {
                const struct binary *binary = binaries->all[i];

                if (!binary->needed)
                        continue;
                if (strcmp(binary->path, BINARY_KERNEL) == 0) {
                        r = pack_cached(tar, binary, "/kallsyms", "", SYMFS_KALLSYMS);
                        *ret_has_kallsyms = r > 0;
                } else if (strcmp(binary->path, BINARY_VDSO) == 0) {
                        r = pack_vdso(tar, binary);
                } else if (names_a_file(binary->path)) {
                        r = pack_file(tar, binary, binaries->modified);
                }
        }
        return r < 0 ? r : 0;
}
