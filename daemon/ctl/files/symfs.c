/* SPDX-License-Identifier: MIT */
#include "ctl/files/symfs.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "ctl/files/vdso.h"

#define DEBUG_ROOT "/usr/lib/debug"

#define PATH(...) TEXT_PRINT((size_t)2 * PATH_MAX, __VA_ARGS__)
#define BY_ID(root, id, suffix)                                                                    \
        PATH("%s/.build-id/%.2s/%s%s", root, (id)->text, (id)->text + 2, suffix)
#define IN_PERF_CACHE(id, suffix) BY_ID(PATH("%s/.debug", getenv("HOME") ?: "."), id, suffix)

struct image {
        struct mapped_file file;
        bool is_elf;
        struct build_id id;
        char debug_link[NAME_MAX + 1];
};

static void image_deinit(struct image *image)
{
        mapped_file_deinit(&image->file);
        *image = (struct image){ 0 };
}

/* Releases what the image held. */
static int image_load(struct image *image, const char *path)
{
        GElf_Word checksum;
        const void *id;

        image_deinit(image);
        int r = mapped_file_init(&image->file, AT_FDCWD, path);
        if (r < 0)
                return r;

        CLEANUP(closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
        Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
        image->is_elf = elf_kind(elf) == ELF_K_ELF;
        if (image->is_elf) {
                ssize_t size = dwelf_elf_gnu_build_id(elf, &id);

                if (size > 0)
                        image->id = build_id_from_bytes(id, (size_t)size);
                snprintf(image->debug_link, sizeof(image->debug_link), "%s",
                         dwelf_elf_gnu_debuglink(elf, &checksum) ?: "");
        }
        elf_end(elf);
        return 0;
}

static bool image_load_build(struct image *image, const char *path, const struct build_id *id)
{
        return image_load(image, path) == 0 && build_id_matches(id, &image->id);
}

static int image_pack(const struct image *image, struct tar *tar, const char *folder,
                      const char *name)
{
        return tar_add(tar, folder, name, (struct bytes){ image->file.data, image->file.size });
}

/* Wherever it was found, it goes where perf looks by build id, and where it does without one. */
static int pack_debug_file(struct tar *tar, const char *path, const struct image *binary)
{
        CLEANUP(image_deinit) struct image debug = { 0 };
        const struct build_id *id = &binary->id;
        const char *link = binary->debug_link;
        int folder = (int)(basename(path) - path);
        const char *name = BY_ID(DEBUG_ROOT, id, ".debug");
        const char *alias = PATH(SYMFS_FOLDER DEBUG_ROOT "%s.debug", path);
        const char *const searched[] = {
                name,
                PATH("%.*s.debug/%s", folder, path, link),
                PATH(DEBUG_ROOT "%.*s%s", folder, path, link),
                PATH(DEBUG_ROOT "%s.debug", path),
                PATH(DEBUG_ROOT "%s", path),
                IN_PERF_CACHE(id, "/debug"),
                PATH("%.*s%s", folder, path, link),
        };

        for (size_t i = 0; i < N_ELEMENTS(searched); i++)
                if (strcmp(searched[i], path) != 0 && image_load_build(&debug, searched[i], id))
                        return image_pack(&debug, tar, SYMFS_FOLDER, name)
                                       ?: tar_link(tar, alias, SYMFS_FOLDER, name);
        return 0;
}

static bool is_newer(const char *path, uint64_t time)
{
        struct stat file;

        return stat(path, &file) == 0 &&
               (uint64_t)file.st_mtim.tv_sec * NS_PER_S + (uint64_t)file.st_mtim.tv_nsec > time;
}

/* Loads the file as it was recorded, or returns why that is not possible. */
static const char *load_recorded(struct image *image, const struct binary *binary, uint64_t time)
{
        int r = image_load(image, binary->path);

        if (*binary->id.text) {
                if (build_id_matches(&binary->id, &image->id) ||
                    image_load_build(image, IN_PERF_CACHE(&binary->id, "/elf"), &binary->id))
                        return NULL;
                return r < 0 ? strerror(-r) : "its build id has changed since the recording";
        }
        if (r < 0)
                return strerror(-r);
        if (image->is_elf && is_newer(binary->path, time))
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
        if (obstacle || !image.is_elf)
                return 0;

        int r = image_pack(&image, tar, SYMFS_FOLDER, binary->path);
        if (r < 0 || !*image.id.text)
                return r;

        /* --symfs moves perf's cache here, and its libdw unwinder knows no other place. */
        const char *cached = BY_ID(SYMFS_FOLDER "/.debug", &image.id, "");
        r = tar_link(tar, cached, SYMFS_FOLDER, binary->path);
        return r < 0 ? r : pack_debug_file(tar, binary->path, &image);
}

/* Returns whether perf's cache has it. */
static int pack_cached(struct tar *tar, const struct binary *binary, const char *suffix,
                       const char *folder, const char *name)
{
        CLEANUP(image_deinit) struct image image = { 0 };
        const char *path = IN_PERF_CACHE(&binary->id, suffix);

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
                       ?: tar_link(tar, BY_ID(SYMFS_FOLDER "/.debug", &own.id, ""), SYMFS_FOLDER,
                                   BINARY_VDSO);
}

static bool names_a_file(const char *path)
{
        static const char *const memory[] = { "//*", "/memfd:*", "/dev/zero*", "/SYSV*",
                                              "/anon_hugepage*" };

        for (size_t i = 0; i < N_ELEMENTS(memory); i++)
                if (fnmatch(memory[i], path, 0) == 0)
                        return false;
        return *path == '/';
}

int symfs_pack(struct tar *tar, const struct binaries *binaries, bool *ret_has_kallsyms)
{
        int r = 0;

        elf_version(EV_CURRENT);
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
