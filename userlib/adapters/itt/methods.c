/* SPDX-License-Identifier: MIT */
#include "methods.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

struct region {
        const char *address;
        size_t size;
        struct method *method;
        LIST_ENTRY(region) link;
};

static void *methods_by_id, *regions_by_address;

static int compare_methods(const void *left, const void *right)
{
        const struct method *a = left, *b = right;

        if (a->engine != b->engine)
                return (uintptr_t)a->engine > (uintptr_t)b->engine ? 1 : -1;
        return (a->id > b->id) - (a->id < b->id);
}

/* Those in the tree are disjoint, so a search finds one that overlaps the key. */
static int compare_regions(const void *left, const void *right)
{
        const struct region *a = left, *b = right;
        uintptr_t a_begin = (uintptr_t)a->address, b_begin = (uintptr_t)b->address;

        return (a_begin >= b_begin + b->size) - (b_begin >= a_begin + a->size);
}

static struct method *method_find(const void *engine, unsigned id)
{
        struct method **node = tfind(&(struct method){ .engine = engine, .id = id }, &methods_by_id,
                                     compare_methods);

        return node ? *node : NULL;
}

static void method_free(struct method *method)
{
        tdelete(method, &methods_by_id, compare_methods);
        free(method->name);
        free(method->file);
        free(method);
}

static struct method *method_new(const void *engine, unsigned id, const char *name,
                                 const char *file)
{
        struct method *method = name ? malloc(sizeof(*method)) : NULL;

        if (!method)
                return NULL;
        *method = (struct method){ .engine = engine, .id = id, .name = strdup(name) };
        if (file)
                method->file = strdup(file);
        if (method->name && tsearch(method, &methods_by_id, compare_methods))
                return method;
        method_free(method);
        return NULL;
}

/* A method goes with its last region. */
static void region_free(struct region *region)
{
        struct method *method = region->method;

        tdelete(region, &regions_by_address, compare_regions);
        LIST_REMOVE(region, link);
        free(region);
        if (LIST_EMPTY(&method->regions))
                method_free(method);
}

void methods_forget(const void *address, size_t size)
{
        struct region key = { .address = address, .size = size }, **overwritten;

        while ((overwritten = tfind(&key, &regions_by_address, compare_regions)))
                region_free(*overwritten);
}

const struct method *methods_add(const void *engine, const struct itt_method *event,
                                 const char *file)
{
        struct region *region = malloc(sizeof(*region));

        if (!region)
                return NULL;

        struct method *method =
                method_find(engine, event->id) ?: method_new(engine, event->id, event->name, file);
        if (!method) {
                free(region);
                return NULL;
        }

        /* First, so that a method that is compiled again in place keeps its name. */
        *region = (struct region){ event->address, event->size, method, { 0 } };
        LIST_INSERT_HEAD(&method->regions, region, link);

        methods_forget(event->address, event->size);
        if (tsearch(region, &regions_by_address, compare_regions))
                return method;
        region_free(region);
        return NULL;
}

void methods_unload(struct jitdump *handle, const void *engine, unsigned id)
{
        struct method *method = method_find(engine, id);
        struct region *region = method ? LIST_FIRST(&method->regions) : NULL;

        while (region) {
                struct region *next = LIST_NEXT(region, link);

                jitdump_unload(handle, region->address);
                region_free(region);
                region = next;
        }
}

static struct jitdump *restating_to;

static void restate_region(const void *node, VISIT visit, int depth)
{
        const struct region *region = *(const struct region *const *)node;
        struct jitdump_code code = {
                .size = sizeof(code),
                .name = region->method->name,
                .address = region->address,
                .code_size = region->size,
                .flags = JITDUMP_CODE_MAY_FAULT,
        };

        if (visit == postorder || visit == leaf)
                jitdump_load_code(restating_to, &code);
}

void methods_restate(struct jitdump *handle)
{
        restating_to = handle;
        twalk(regions_by_address, restate_region);
}
