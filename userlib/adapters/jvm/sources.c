/* SPDX-License-Identifier: MIT */
#include <search.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "names.h"
#include "sources.h"

/* With more, all are forgotten. A method takes about 300, but its name alone may take 128 KiB. */
#define KEPT_BYTES_MAX (1 << 20)
#define BUCKET_BITS 12

struct sources {
        jvmtiEnv *jvmti;
        struct source *methods[1 << BUCKET_BITS];
        void *files; /* a tsearch() tree */
        size_t bytes;
        uint64_t turn;
};

static struct sources *_Atomic spare;

static int compare_files(const void *a, const void *b)
{
        return strcmp(a, b);
}

static void free_chain(struct source *source)
{
        for (struct source *next; source; source = next) {
                next = source->next;
                free(source->name);
                free(source->table);
                free(source);
        }
}

struct sources *sources_take(jvmtiEnv *jvmti)
{
        struct sources *sources = atomic_exchange(&spare, NULL) ?: calloc(1, sizeof(*sources));

        if (sources) {
                sources->jvmti = jvmti;
                sources->turn++;
        }
        return sources;
}

void sources_give_back(struct sources *sources)
{
        if (sources && sources->bytes <= KEPT_BYTES_MAX)
                sources = atomic_exchange(&spare, sources);
        if (!sources)
                return;
        for (size_t i = 0; i < 1 << BUCKET_BITS; i++)
                free_chain(sources->methods[i]);
        tdestroy(sources->files, free);
        free(sources);
}

static const char *find_file(struct sources *sources, jmethodID method)
{
        char *file = names_source_file(sources->jvmti, method);
        char **known = file ? tsearch(file, &sources->files, compare_files) : NULL;

        if (known && *known == file)
                sources->bytes += strlen(file);
        else
                free(file);
        return known ? *known : NULL;
}

static bool has_table(const struct source *source, const jvmtiLineNumberEntry *table, jint size)
{
        for (jint i = 0; size == source->table_size && i < size; i++)
                if (table[i].start_location != source->table[i].start_location ||
                    table[i].line_number != source->table[i].line_number)
                        return false;
        return size == source->table_size;
}

/* A method keeps its id and its name when its class is redefined, but not its lines. */
static void refresh(struct sources *sources, struct source *source)
{
        jvmtiEnv *jvmti = sources->jvmti;
        jvmtiLineNumberEntry *table = NULL;
        jint size;

        source->turn = sources->turn;
        if (!source->name && (source->name = names_method(jvmti, source->method)))
                sources->bytes += strlen(source->name);
        if ((*jvmti)->GetLineNumberTable(jvmti, source->method, &size, &table) != JVMTI_ERROR_NONE)
                size = 0;
        if (!has_table(source, table, size)) {
                free(source->table);
                source->table = size > 0 ? calloc((size_t)size, sizeof(*table)) : NULL;
                source->table_size = source->table ? size : 0;
                sources->bytes += (size_t)source->table_size * sizeof(*table);
                source->file = source->table ? find_file(sources, source->method) : NULL;
                for (jint i = 0; i < source->table_size; i++)
                        source->table[i] = table[i];
        }
        (*jvmti)->Deallocate(jvmti, (unsigned char *)table);
}

static struct source *find_source(struct sources *sources, jmethodID method)
{
        /* Fibonacci hashing, as an id may be a pointer or a count. */
        uint64_t hash = (uintptr_t)method * UINT64_C(0x9e3779b97f4a7c15);
        struct source **bucket = &sources->methods[hash >> (64 - BUCKET_BITS)], *source = *bucket;

        while (source && source->method != method)
                source = source->next;
        if (!source) {
                if (!(source = malloc(sizeof(*source))))
                        return NULL;
                *source = (struct source){ .method = method, .next = *bucket };
                *bucket = source;
                sources->bytes += sizeof(*source);
        }
        return source;
}

const struct source *sources_get(struct sources *sources, jmethodID method)
{
        struct source *source = find_source(sources, method);

        if (source && source->turn != sources->turn)
                refresh(sources, source);
        return source;
}

const struct source *sources_get_anew(struct sources *sources, jmethodID method)
{
        struct source *source = find_source(sources, method);

        if (source && source->name) {
                sources->bytes -= strlen(source->name);
                free(source->name);
                source->name = NULL;
        }
        if (source)
                refresh(sources, source);
        return source;
}

/* The table need not be sorted (JVMS 4.7.12). */
uint32_t source_line(const struct source *source, jint bytecode_index)
{
        const jvmtiLineNumberEntry *best = NULL;

        if (!source->file)
                return 0;
        for (jint i = 0; i < source->table_size; i++) {
                const jvmtiLineNumberEntry *entry = &source->table[i];

                if (entry->start_location <= bytecode_index &&
                    (!best || entry->start_location > best->start_location))
                        best = entry;
        }
        return (uint32_t)(best ?: source->table)->line_number;
}
