/* SPDX-License-Identifier: MIT */
#include <search.h>
#include <stdbool.h>
#include <stdlib.h>

#include "lines.h"
#include "names.h"

/* Uses the types of jvmti.h without including it. */
#include <jvmticmlr.h>

/* What a class file says about one method. Generated classes often say nothing. */
struct source {
        jmethodID method;
        jvmtiEnv *jvmti;
        char *file;
        jvmtiLineNumberEntry *table;
        jint table_size;
};

static int source_compare(const void *a, const void *b)
{
        uintptr_t left = (uintptr_t)((const struct source *)a)->method;
        uintptr_t right = (uintptr_t)((const struct source *)b)->method;

        return (left > right) - (left < right);
}

static void source_free(void *pointer)
{
        struct source *source = pointer;

        (*source->jvmti)->Deallocate(source->jvmti, (unsigned char *)source->table);
        free(source->file);
        free(source);
}

static const struct source *source_get(struct lines *lines, jmethodID method)
{
        jvmtiEnv *jvmti = lines->jvmti;
        struct source key = { .method = method, .jvmti = jvmti };
        struct source **known = tfind(&key, &lines->sources, source_compare);

        if (known)
                return *known;

        struct source *source = malloc(sizeof(*source));
        if (!source)
                return NULL;

        *source = key;
        if ((*jvmti)->GetLineNumberTable(jvmti, method, &source->table_size, &source->table) ==
                    JVMTI_ERROR_NONE &&
            source->table_size > 0)
                source->file = names_source_file(jvmti, method);
        if (!tsearch(source, &lines->sources, source_compare)) {
                source_free(source);
                return NULL;
        }
        return source;
}

/* The table need not be sorted (JVMS 4.7.12). A negative index stands for the method's entry. */
static uint32_t source_line(const struct source *source, jint bytecode_index)
{
        const jvmtiLineNumberEntry *best = NULL;

        for (jint i = 0; i < source->table_size; i++) {
                const jvmtiLineNumberEntry *entry = &source->table[i];

                if (entry->start_location <= bytecode_index &&
                    (!best || entry->start_location > best->start_location))
                        best = entry;
        }
        return (uint32_t)(best ?: source->table)->line_number;
}

static bool add_position(struct lines *lines, size_t offset, jmethodID method, jint bytecode_index)
{
        const struct source *source = source_get(lines, method);

        if (!source || !source->file)
                return false;

        struct jitdump_line *next = &lines->entries[lines->n_entries];
        uint32_t line = source_line(source, bytecode_index);
        if (lines->n_entries == 0 || next[-1].file != source->file || next[-1].line != line) {
                *next = (struct jitdump_line){
                        .file = source->file,
                        .offset = (uint32_t)offset,
                        .line = line,
                };
                lines->n_entries++;
        }
        return true;
}

/* Frames come innermost first. One without a source is charged to its caller. */
static void add_innermost(struct lines *lines, size_t offset, const PCStackInfo *stack)
{
        for (jint i = 0; i < stack->numstackframes; i++)
                if (add_position(lines, offset, stack->methods[i], stack->bcis[i]))
                        return;
}

static const jvmtiCompiledMethodLoadInlineRecord *find_inlining(const void *compile_info)
{
        const jvmtiCompiledMethodLoadRecordHeader *record = compile_info;

        while (record && record->kind != JVMTI_CMLR_INLINE_INFO)
                record = record->next;
        return (const jvmtiCompiledMethodLoadInlineRecord *)record;
}

void lines_init(struct lines *lines, jvmtiEnv *jvmti, jmethodID method, const void *code,
                size_t code_size, const void *compile_info)
{
        const jvmtiCompiledMethodLoadInlineRecord *inlining = find_inlining(compile_info);
        size_t start = 0;

        *lines = (struct lines){ .jvmti = jvmti };
        if (!inlining || inlining->numpcs < 0)
                return;
        lines->entries = calloc((size_t)inlining->numpcs + 1, sizeof(*lines->entries));
        if (!lines->entries)
                return;

        /* Each pc is the end of the code that it describes, which began at the pc before. */
        for (jint i = 0; i < inlining->numpcs; i++) {
                size_t end = (uintptr_t)inlining->pcinfo[i].pc - (uintptr_t)code;

                if (end <= start || end > code_size)
                        continue;
                add_innermost(lines, start, &inlining->pcinfo[i]);
                start = end;
        }

        /* The stubs at the end belong to the method as a whole. */
        if (start < code_size)
                add_position(lines, start, method, 0);
}

void lines_deinit(struct lines *lines)
{
        tdestroy(lines->sources, source_free);
        free(lines->entries);
}
