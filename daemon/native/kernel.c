/* SPDX-License-Identifier: MIT */
#include "native/kernel.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/alloc.h"
#include "base/now.h"
#include "base/text.h"
#include "perfdata/buildids.h"
#include "symbolize/binaries.h"

#define CONTESTED UINT64_MAX
#define NOTES_SIZE_MAX 4096

/* How far the wall clock may have been set since a recording that is still of this boot. */
#define WALL_SLACK (5 * NS_PER_S)

/* A line of kallsyms: "ffffffffc0201000 t name\t[module]". */
struct line {
        uint64_t address;
        char type;
        const char *name;
        const char *module; /* or NULL */
};

static bool read_line(FILE *file, char **text, size_t *size, struct line *ret_line)
{
        for (ssize_t length; (length = getline(text, size, file)) > 0;) {
                char *rest;
                uint64_t address = strtoull(*text, &rest, 16);

                if ((*text)[length - 1] != '\n' || rest[0] != ' ' || !rest[1] || rest[2] != ' ')
                        continue;
                (*text)[length - 1] = '\0';
                *ret_line = (struct line){ .address = address, .type = rest[1] };
                rest += 3;
                ret_line->name = strsep(&rest, "\t");
                ret_line->module = rest && *rest++ == '[' ? strsep(&rest, "]") : NULL;
                return true;
        }
        return false;
}

static bool is_image(const struct kernel_range *range)
{
        return !range->is_function && text_has_prefix(range->name, BINARY_KERNEL);
}

static const struct kernel_range *range_at(const struct kernel *kernel, uint64_t address)
{
        const struct range *found = rangemap_at(&kernel->ranges, address);

        return found && found->value != CONTESTED ? &kernel->map->ranges[found->value] : NULL;
}

/* Where one made function has followed another, an address alone does not tell which ran. */
static void add_range(struct kernel *kernel, size_t index)
{
        const struct kernel_range *all = kernel->map->ranges, *new = &all[index];

        for (uint64_t at = new->start; at < new->end;) {
                const struct range *old = rangemap_first_in(&kernel->ranges, at, new->end);
                struct range part = { at, old ? old->start : new->end, .value = index };

                if (old && old->start <= at) {
                        part.end = min_u64(old->end, new->end);
                        if (old->value == CONTESTED ||
                            (all[old->value].is_function &&
                             strcmp(all[old->value].name, new->name) != 0))
                                part.value = CONTESTED;
                }
                xrangemap_assign(&kernel->ranges, part);
                at = part.end;
        }
}

/* snd_hda is recorded as [snd_hda], or as a path such as /lib/modules/6.1/snd-hda.ko.xz. */
static bool is_of_module(const struct kernel_range *range, const char *module)
{
        const char *name = basename(range->name);

        for (name += *name == '['; *module && (*name == '-' ? '_' : *name) == *module; module++)
                name++;
        return !*module && (*name == ']' || *name == '.');
}

static struct build_id read_build_id(const char *notes)
{
        CLEANUP(closep) int fd = open(notes, O_RDONLY | O_CLOEXEC);
        uint8_t data[NOTES_SIZE_MAX];
        ssize_t size = fd >= 0 ? read(fd, data, sizeof(data)) : 0;
        struct bytes id = build_id_in_notes((struct bytes){ data, size > 0 ? (size_t)size : 0 });

        return build_id_from_bytes(id.data, id.size);
}

/* The recorded modules that have not been loaded again since, elsewhere or as another build. */
static void list_unchanged_modules(const struct kernel *kernel, const struct build_id_index *ids,
                                   struct rangemap *unchanged)
{
        CLEANUP(fclosep) FILE *file = fopen("/proc/modules", "re");
        CLEANUP(freep) char *text = NULL;
        size_t size = 0;

        while (file && getline(&text, &size, file) > 0) {
                uint64_t start = strtoull(strstr(text, " 0x") ?: "", NULL, 16);
                const struct kernel_range *range = range_at(kernel, start);

                text[strcspn(text, " ")] = '\0';
                if (!range || range->start != start || !is_of_module(range, text))
                        continue;

                struct build_id recorded =
                        *range->id.text ? range->id : build_id_index_find(ids, range->name);
                struct build_id loaded =
                        read_build_id(PATH("/sys/module/%s/notes/.note.gnu.build-id", text));
                if (!*recorded.text || build_id_matches(&recorded, &loaded))
                        xrangemap_assign(unchanged, *rangemap_at(&kernel->ranges, start));
        }
}

static void add_line(struct kernel *kernel, const struct line *line,
                     const struct kernel_range *range)
{
        bool is_code = strchr("tTwW", line->type) && strcmp(line->name, "_etext") != 0;
        struct symtab_entry entry = { .start = line->address, .end = range->end };

        symtab_add(&kernel->functions, entry, is_code ? line->name : "");
}

/* Where kallsyms has the symbol whose address perf recorded, or 0. */
static uint64_t find_reference(FILE *file, const struct kernel_range *image)
{
        CLEANUP(freep) char *text = NULL;
        struct line it;
        size_t size = 0;

        while (read_line(file, &text, &size, &it))
                if (!it.module && strcmp(it.name, image->name + strlen(BINARY_KERNEL)) == 0)
                        return it.address;
        return 0;
}

/* Each boot may move the kernel, but as a whole. Modules are named only within `modules`. */
static bool load(struct kernel *kernel, const struct kernel_range *image, const char *path,
                 const struct rangemap *modules, bool may_have_moved)
{
        struct stat status;
        CLEANUP(fclosep)
        FILE *file = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "re") : NULL;
        uint64_t reference = file ? find_reference(file, image) : 0, last = 0;
        CLEANUP(freep) char *text = NULL;
        struct line it;
        size_t size = 0;

        if (reference == 0 || (reference != image->reference && !may_have_moved) ||
            fseek(file, 0, SEEK_SET) < 0)
                return false;
        while (read_line(file, &text, &size, &it)) {
                if (!it.module) {
                        it.address += image->reference - reference;
                        last = max_u64(last, it.address);
                }

                const struct kernel_range *range = range_at(kernel, it.address);
                if (it.module ? modules && reference == image->reference &&
                                        rangemap_at(modules, it.address) &&
                                        is_of_module(range, it.module)
                              : range == image)
                        add_line(kernel, &it, range);
        }
        /* A file that was cut short does not say where its last function ends. */
        if (last < image->end)
                symtab_add(&kernel->functions,
                           (struct symtab_entry){ .start = last, .end = image->end }, "");
        symtab_finish(&kernel->functions);
        return true;
}

/* Recordings have no boot id, but each boot has its own offset from uptime to the wall clock. */
static bool is_of_this_boot(const struct recording_info *info)
{
        uint64_t now = now_ns(CLOCK_REALTIME), uptime = now_ns(CLOCK_BOOTTIME);
        struct utsname system;

        if (uname(&system) < 0 || strcmp(info->host, system.nodename) != 0 ||
            strcmp(info->release, system.release) != 0)
                return false;
        if (info->reference_realtime != 0)
                return sum_u64(info->reference_realtime, WALL_SLACK) >= now - uptime;
        return info->last_time <= sum_u64(uptime, WALL_SLACK) &&
               excess_u64(sum_u64(info->modified, WALL_SLACK), info->last_time) >= now - uptime;
}

static const char *load_functions(struct kernel *kernel, const struct header *header,
                                  const struct build_id_index *ids)
{
        const struct kernel_range *image = NULL;

        for (size_t i = 0; i < kernel->map->n_ranges; i++)
                if (is_image(&kernel->map->ranges[i]))
                        image = &kernel->map->ranges[i];
        if (!image || image->reference == 0)
                return "The kernel's functions have no names, as its addresses were hidden from "
                       "perf; "
                       "record as root, with kernel.kptr_restrict at 0 or 1.";

        const struct input *input = header->input;
        const char *archived = PATH_BESIDE(input->name, SYMFS_KALLSYMS);
        struct build_id running = read_build_id("/sys/kernel/notes");
        struct build_id id = *image->id.text ? image->id : build_id_index_find(ids, BINARY_KERNEL);
        CLEANUP(rangemap_deinit) struct rangemap modules = { 0 };
        bool is_this_boot = is_of_this_boot(&header->info);
        struct stat status;

        if (is_this_boot)
                list_unchanged_modules(kernel, ids, &modules);
        bool is_running = *id.text ? build_id_matches(&id, &running) : is_this_boot;
        if ((is_running && load(kernel, image, "/proc/kallsyms", &modules, *id.text)) ||
            (*id.text && load(kernel, image, PATH_IN_PERF_CACHE(&id, "/kallsyms"), NULL, true)) ||
            (stat(archived, &status) == 0 && is_archived_with(input, &status) &&
             load(kernel, image, archived, NULL, true)))
                return NULL;
        if (is_running && *id.text)
                return "The kernel's functions have no names, as /proc/kallsyms hides their "
                       "addresses; "
                       "report as root, with kernel.kptr_restrict at 0 or 1.";
        return "The kernel's functions have no names, as the symbols of the one that ran cannot be "
               "read "
               "here; report, or run 'jitdumpctl archive', as the user and on the machine that "
               "recorded.";
}

void kernel_init(struct kernel *kernel, const struct header *header,
                 const struct build_id_index *ids)
{
        *kernel = (struct kernel){ .map = &header->kernel };

        /* perf may let a module reach to the end of memory, over what the kernel made. */
        for (int functions = 0; functions <= 1; functions++)
                for (size_t i = 0; i < kernel->map->n_ranges; i++)
                        if (kernel->map->ranges[i].is_function == functions)
                                add_range(kernel, i);
        kernel->obstacle = load_functions(kernel, header, ids);
}

void kernel_deinit(struct kernel *kernel)
{
        rangemap_deinit(&kernel->ranges);
        symtab_deinit(&kernel->functions);
}

const char *kernel_find(const struct kernel *kernel, uint64_t address, const char **ret_module)
{
        const struct kernel_range *range = range_at(kernel, address);

        *ret_module =
                range && !is_image(range) && !range->is_function ? range->name : BINARY_KERNEL;
        if (!range)
                return NULL;
        return range->is_function ? range->name : symtab_find(&kernel->functions, address);
}
