/* SPDX-License-Identifier: MIT */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "adapters/agent/name.h"
#include "image.h"
#include "symbols.h"
#include "system.h"

/* Copies, since a mapped file that a build cuts short would kill the process. */
#define KEPT_BYTES_MAX ((size_t)64 << 20)
#define KEPT_COLLECTIBLE_MAX 16

struct module {
        uintptr_t id;
        const uint8_t *base;
        uint32_t flags;
};

/* Of one module, which may have none. */
struct symbols {
        struct symbols *next;
        struct module module;
        uint64_t image_size;
        uint8_t pdb_id[PDB_ID_SIZE];
        uint8_t *file;
        size_t size;
        struct pdb pdb;
};

static struct {
        pthread_mutex_t lock; /* never held over a call into the runtime */
        struct symbols *list; /* the latest first */
        size_t bytes;
} kept = { .lock = PTHREAD_MUTEX_INITIALIZER };

/* O_PATH neither waits for a FIFO's writer nor wakes a device. */
static uint8_t *read_regular_file(const char *path, size_t limit, size_t *ret_size)
{
        int handle = open(path, O_PATH | O_CLOEXEC), fd = -1;
        uint8_t *data = NULL;
        struct stat status;
        char link[32];

        if (handle < 0)
                return NULL;
        snprintf(link, sizeof(link), "/proc/self/fd/%d", handle);
        if (fstat(handle, &status) == 0 && S_ISREG(status.st_mode) && status.st_size > 0 &&
            (uint64_t)status.st_size <= limit)
                fd = open(link, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
        close(handle);
        if (fd < 0)
                return NULL;

        *ret_size = (size_t)status.st_size;
        data = malloc(*ret_size);
        if (data && read(fd, data, *ret_size) != status.st_size) {
                free(data);
                data = NULL;
        }
        close(fd);
        return data;
}

/* Takes the file over. */
static bool adopt(struct symbols *symbols, uint8_t *file, size_t size)
{
        if (!file || !pdb_parse(&symbols->pdb, (struct payload){ file, size }, symbols->pdb_id)) {
                free(file);
                return false;
        }
        symbols->file = file;
        symbols->size = size;
        kept.bytes += size;
        return true;
}

static bool try_path(struct symbols *symbols, const char *front, const char *front_end,
                     const char *back)
{
        size_t size = 0;
        char *path;

        if (asprintf(&path, "%.*s%s", (int)(front_end - front), front, back) < 0)
                return false;

        /* A relative path was the compiler's, and means nothing here. */
        uint8_t *file =
                *path == '/' ? read_regular_file(path, KEPT_BYTES_MAX - kept.bytes, &size) : NULL;
        free(path);
        return adopt(symbols, file, size);
}

/* It may have been built on Windows. */
static const char *file_name(const char *path)
{
        const char *name = basename(path), *backslash = strrchr(name, '\\');

        return backslash ? backslash + 1 : name;
}

static void find_pdb(struct symbols *symbols, const struct image *image,
                     const struct image_debug *debug, const char *assembly)
{
        const char *name = basename(assembly), *suffix = strrchr(name, '.');
        size_t size = 0;

        if (try_path(symbols, assembly, name, file_name(debug->pdb_path)) ||
            (suffix && try_path(symbols, assembly, suffix, ".pdb")) ||
            try_path(symbols, assembly, assembly, debug->pdb_path))
                return;

        uint8_t *file = image_read_embedded(image, debug, KEPT_BYTES_MAX - kept.bytes, &size);
        adopt(symbols, file, size);
}

static void forget(struct symbols **link)
{
        struct symbols *symbols = *link;

        *link = symbols->next;
        kept.bytes -= symbols->size;
        free(symbols->file);
        free(symbols);
}

/* Nothing tells us when a collectible module goes, so only the latest are kept. */
static void make_room(uintptr_t id)
{
        unsigned n_collectible = 0;

        for (struct symbols **link = &kept.list; *link;) {
                const struct module *module = &(*link)->module;

                if (module->id == id || (module->flags & CLR_MODULE_COLLECTIBLE &&
                                         ++n_collectible >= KEPT_COLLECTIBLE_MAX))
                        forget(link);
                else
                        link = &(*link)->next;
        }
}

static struct symbols *find_kept(const struct module *module)
{
        struct symbols *it = kept.list;

        while (it && (it->module.id != module->id || it->module.base != module->base ||
                      it->module.flags != module->flags))
                it = it->next;
        return it;
}

/* The image in memory has the id that counts: its file may have been built again since. */
static struct symbols *load(const struct module *module, const char *assembly)
{
        struct image image = { open("/proc/self/mem", O_RDONLY | O_CLOEXEC),
                               (uintptr_t)module->base, module->flags & CLR_MODULE_FLAT_LAYOUT };
        struct symbols *symbols = find_kept(module);
        struct image_debug debug = { 0 };

        if (image.fd < 0)
                return NULL;

        bool names_pdb = image_read_debug(&image, &debug);
        if (!symbols || memcmp(symbols->pdb_id, debug.pdb_id, PDB_ID_SIZE) != 0) {
                make_room(module->id);
                symbols = malloc(sizeof(*symbols));
                if (symbols) {
                        *symbols = (struct symbols){ kept.list, *module,
                                                     .image_size = debug.image_size };
                        kept.list = symbols;
                        memcpy(symbols->pdb_id, debug.pdb_id, PDB_ID_SIZE);
                        if (names_pdb)
                                find_pdb(symbols, &image, &debug, assembly);
                }
        }
        close(image.fd);
        return symbols;
}

/* One from a single-file program has none, and its PDB lies beside the program. */
static char *assembly_path(struct clr_info *runtime, uintptr_t module)
{
        char16_t units[PATH_MAX];
        struct name path;
        uint32_t length;

        if (CLR_CALL(runtime, get_module_info, module, NULL, PATH_MAX, &length, units, NULL) < 0 ||
            units[0] != '/')
                return realpath("/proc/self/exe", NULL);
        if (!name_begin(&path))
                return NULL;
        for (size_t i = 0; i + 1 < PATH_MAX && units[i]; i++)
                i += name_put_utf16(path.out, units[i], units[i + 1]);
        return name_end(&path);
}

/* Hot reload, or another profiler, may have given the method other IL than the PDB describes. */
static bool has_own_il(struct clr_info *runtime, const struct module *module, uint32_t token,
                       uint64_t image_size)
{
        const uint8_t *body;
        uint32_t size;

        return CLR_CALL(runtime, get_il_function_body, module->id, token, &body, &size) >= 0 &&
               (uintptr_t)body - (uintptr_t)module->base < image_size;
}

bool symbols_read_method(struct clr_info *runtime, uintptr_t id, uint32_t token,
                         struct sequence_points *ret)
{
        struct module module = { .id = id };

        *ret = (struct sequence_points){ 0 };
        if (CLR_CALL(runtime, get_module_info_2, id, &module.base, 0, NULL, NULL, NULL,
                     &module.flags) < 0 ||
            !module.base)
                return false;

        pthread_mutex_lock(&kept.lock);
        const struct symbols *symbols = find_kept(&module);

        /* Another module may have taken the place of a collectible one. */
        if (!symbols || module.flags & CLR_MODULE_COLLECTIBLE) {
                pthread_mutex_unlock(&kept.lock);
                char *assembly = assembly_path(runtime, id);
                pthread_mutex_lock(&kept.lock);
                symbols = load(&module, assembly ?: "");
                free(assembly);
        }
        bool found = symbols && symbols->file && pdb_read_method(&symbols->pdb, token, ret);
        uint64_t image_size = found ? symbols->image_size : 0;
        pthread_mutex_unlock(&kept.lock);

        if (found && has_own_il(runtime, &module, token, image_size))
                return true;
        sequence_points_deinit(ret);
        return false;
}
