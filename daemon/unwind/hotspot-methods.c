/* SPDX-License-Identifier: MIT */
#include "unwind/hotspot-methods.h"

#include "base/alloc.h"
#include "base/bisect.h"
#include "store/versions.h"
#include "unwind/hotspot-code.h"

struct method {
        uint64_t pointer;
        const struct version *bytecodes;
};

/* Of one source, by pointer. A pointer comes again if its class was unloaded or redefined. */
struct methods {
        size_t count;
        struct method all[];
};

static int compare_methods(const void *left, const void *right)
{
        const struct method *a = left, *b = right;

        return compare_u64(a->pointer, b->pointer);
}

static struct methods *list_methods(const struct source *source)
{
        const struct timeline *timeline = &source->reported;
        struct methods *methods =
                xcalloc(1, sizeof(*methods) + timeline->n_versions * sizeof(*methods->all));

        for (size_t i = 0; i < timeline->n_versions; i++) {
                const struct version *version = &timeline->versions[i];
                struct function function;

                if (!version->bytecode ||
                    history_read_without_lines(source->history, version, &function) < 0)
                        continue;

                struct hotspot_frame frame = hotspot_describe(&function);
                if (frame.kind == HOTSPOT_BYTECODE)
                        methods->all[methods->count++] = (struct method){ frame.method, version };
        }
        qsort(methods->all, methods->count, sizeof(*methods->all), compare_methods);
        return methods;
}

static const struct methods *methods_of(struct code_cache *cache, const struct source *source)
{
        const struct range *known = rangemap_at(&cache->methods, source->number);

        if (known)
                return (const struct methods *)(uintptr_t)known->value;

        struct methods *methods = list_methods(source);
        xrangemap_insert(&cache->methods, &(struct range){ source->number, source->number + 1,
                                                           .value = (uintptr_t)methods });
        return methods;
}

static size_t first_from(const struct methods *methods, uint64_t pointer)
{
        return BISECT(i, methods->count, methods->all[i].pointer < pointer);
}

const struct version *hotspot_find_bytecodes(const struct space *space, uint64_t method)
{
        const struct process *process = space->process;
        const struct version *latest = NULL; /* an unloaded method's are not reported as gone */

        for (size_t i = 0; i < process->n_images; i++) {
                const struct methods *methods = methods_of(space->cache, process->images[i].source);

                for (const struct method *it = methods->all + first_from(methods, method);
                     it < methods->all + methods->count && it->pointer == method; it++)
                        if ((!latest || it->bytecodes->begin > latest->begin) &&
                            symbolize(process, space->time, it->bytecodes->address).version ==
                                    it->bytecodes)
                                latest = it->bytecodes;
        }
        return latest;
}
