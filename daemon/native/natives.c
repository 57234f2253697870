/* SPDX-License-Identifier: MIT */
#include "native/natives.h"

#include "base/alloc.h"
#include "base/intern.h"
#include "native/demangle.h"
#include "native/kernel.h"
#include "native/module.h"

struct natives {
        const struct header *header;
        struct libraries *libraries;
        struct rangemap modules;   /* by the address of their library */
        struct kernel kernel;      /* without a map until it is needed */
        struct intern paths;       /* as safe text */
        struct rangemap obstacles; /* by the numbers of those */

        /* The strings of the last answer. */
        char *texts[2 * NATIVE_FRAMES_MAX];
        size_t n_texts;
};

struct natives *natives_new(const struct header *header, struct libraries *libraries)
{
        struct natives *natives = xcalloc(1, sizeof(*natives));

        *natives = (struct natives){ .header = header, .libraries = libraries };
        return natives;
}

static const char *keep_text(struct natives *natives, char *text)
{
        return natives->texts[natives->n_texts++] = allocated(text);
}

static void free_texts(struct natives *natives)
{
        while (natives->n_texts > 0)
                free(natives->texts[--natives->n_texts]);
}

void natives_free(struct natives *natives)
{
        const struct range *it;

        if (!natives)
                return;
        RANGEMAP_FOREACH(it, &natives->modules) {
                module_deinit((struct module *)(uintptr_t)it->value);
                free((void *)(uintptr_t)it->value);
        }
        rangemap_deinit(&natives->modules);
        kernel_deinit(&natives->kernel);
        intern_deinit(&natives->paths);
        rangemap_deinit(&natives->obstacles);
        free_texts(natives);
        free(natives);
}

static void note_file(struct natives *natives, const char *path, const char *predicate)
{
        CLEANUP(freep) char *safe = allocated(text_escape(path));
        uint64_t number = intern_string(&natives->paths, safe);

        xrangemap_assign(&natives->obstacles,
                         (struct range){ number, number + 1, .value = (uintptr_t)predicate });
}

static struct module *find_module(struct natives *natives, const struct library *library,
                                  uint32_t pid)
{
        uint64_t key = (uintptr_t)library;
        const struct range *known = rangemap_at(&natives->modules, key);

        if (known)
                return (struct module *)(uintptr_t)known->value;

        struct module *module = xcalloc(1, sizeof(*module));
        module_init(module, library, natives->header->input->name, pid);
        xrangemap_insert(&natives->modules,
                         &(struct range){ key, key + 1, .value = (uintptr_t)module });
        return module;
}

static struct native_frame make_frame(struct natives *natives, const struct debug_frame *frame)
{
        struct native_frame made = { keep_text(natives, demangle(frame->name)), frame->file,
                                     frame->line };

        if (frame->folder)
                made.file = keep_text(natives, text_format("%s/%s", frame->folder, frame->file));
        return made;
}

size_t natives_find(struct natives *natives, const struct process *process,
                    const struct mapping *mapping, uint64_t address,
                    struct native_frame ret_frames[NATIVE_FRAMES_MAX])
{
        const struct library *library = libraries_find(natives->libraries, process, mapping);
        bool is_file = mapping->path[0] == '/';
        struct debug_frame frames[NATIVE_FRAMES_MAX];

        free_texts(natives);
        if (library->bytes.size == 0 && is_file)
                note_file(natives, mapping->path,
                          "has no names, as the file that ran is gone, has changed or cannot be "
                          "read; put it back, or run 'jitdumpctl archive' where it is");
        if (!library->elf)
                return 0;

        struct module *module = find_module(natives, library, process->pid);
        uint64_t own = library_address(library, address - mapping->start + mapping->offset);
        const char *name = module_find(module, own);
        if (!name && module->is_stripped && is_file)
                note_file(natives, mapping->path,
                          "is stripped, so some of its functions have no names; install its debug "
                          "symbols");
        if (!name)
                return 0;

        size_t count = debuginfo_find(&module->debuginfo, own, frames, NATIVE_FRAMES_MAX);
        frames[count - 1].name = name;
        for (size_t i = 0; i < count; i++)
                ret_frames[i] = make_frame(natives, &frames[i]);
        return count;
}

const char *natives_find_kernel(struct natives *natives, uint64_t address, const char **ret_module)
{
        struct kernel *kernel = &natives->kernel;

        free_texts(natives);
        if (!kernel->map)
                kernel_init(kernel, natives->header,
                            &libraries_origins(natives->libraries)->build_ids);

        const char *name = kernel_find(kernel, address, ret_module);
        return name ? keep_text(natives, demangle(name)) : NULL;
}

const char *natives_obstacle(struct natives *natives, const char *safe_path)
{
        const struct range *it =
                rangemap_at(&natives->obstacles, intern_string(&natives->paths, safe_path));

        return it ? (const char *)(uintptr_t)it->value : NULL;
}

const char *natives_kernel_obstacle(const struct natives *natives)
{
        return natives->kernel.obstacle;
}
