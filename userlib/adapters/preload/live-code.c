/* SPDX-License-Identifier: MIT */
#include "live-code.h"

#include <search.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

struct function {
        const char *address, *name;
        size_t size, n_lines;
        struct jitdump_line lines[]; /* then the name, and the lines' files */
};

static void *functions;
static live_code_visitor *visitor; /* twalk() passes no argument */

/* Those in the tree are disjoint, so a search finds one that overlaps the key. */
static int compare(const void *left, const void *right)
{
        const struct function *a = left, *b = right;
        uintptr_t a_begin = (uintptr_t)a->address, b_begin = (uintptr_t)b->address;

        return (a_begin >= b_begin + b->size) - (b_begin >= a_begin + a->size);
}

static bool repeats_file(const struct jitdump_line *lines, size_t index)
{
        return index > 0 && strcmp(lines[index].file, lines[index - 1].file) == 0;
}

static const char *put_text(char **cursor, const char *text)
{
        char *copy = *cursor;

        *cursor = stpcpy(copy, text) + 1;
        return copy;
}

static struct function *function_new(const struct jitdump_code *code)
{
        size_t n_lines = code->n_inlines == 0 ? code->n_lines : 0;
        size_t size = n_lines * sizeof(struct jitdump_line) + strlen(code->name) + 1;

        for (size_t i = 0; i < n_lines; i++)
                if (!repeats_file(code->lines, i))
                        size += strlen(code->lines[i].file) + 1;

        struct function *function = malloc(sizeof(*function) + size);
        if (!function)
                return NULL;

        char *cursor = (char *)(function->lines + n_lines);
        *function = (struct function){ code->address, put_text(&cursor, code->name),
                                       code->code_size, n_lines };
        for (size_t i = 0; i < n_lines; i++) {
                function->lines[i] = code->lines[i];
                function->lines[i].file = repeats_file(code->lines, i)
                                                  ? function->lines[i - 1].file
                                                  : put_text(&cursor, code->lines[i].file);
        }
        return function;
}

static void show(const struct function *function, live_code_visitor *visit)
{
        visit(&(struct jitdump_code){ .size = sizeof(struct jitdump_code),
                                      .name = function->name,
                                      .address = function->address,
                                      .code_size = function->size,
                                      .flags = JITDUMP_CODE_MAY_FAULT,
                                      .lines = function->lines,
                                      .n_lines = function->n_lines });
}

void live_code_add(const struct jitdump_code *code)
{
        struct function *function = function_new(code);

        live_code_remove(code->address, code->code_size, NULL);
        if (function && !tsearch(function, &functions, compare))
                free(function);
}

void live_code_remove(const void *address, size_t size, live_code_visitor *on_removal)
{
        const struct function range = { .address = address, .size = size };

        for (struct function **node; size > 0 && (node = tfind(&range, &functions, compare));) {
                struct function *function = *node;

                if (on_removal)
                        show(function, on_removal);
                tdelete(function, &functions, compare);
                free(function);
        }
}

static void visit_node(const void *node, VISIT order, int depth)
{
        if (order == postorder || order == leaf)
                show(*(struct function *const *)node, visitor);
}

void live_code_visit(live_code_visitor *visit)
{
        visitor = visit;
        twalk(functions, visit_node);
}

/* A search finds any one that overlaps, so look below each find until there is none. */
static const struct function *find_first(uintptr_t begin, uintptr_t end)
{
        const struct function *first = NULL;

        while (begin < end) {
                const struct function range = { .address = (char *)begin, .size = end - begin };
                struct function **node = tfind(&range, &functions, compare);

                if (!node)
                        break;
                first = *node;
                end = (uintptr_t)first->address;
        }
        return first;
}

void live_code_visit_range(const void *address, size_t size, live_code_visitor *visit)
{
        uintptr_t at = (uintptr_t)address, end = at + size;

        for (const struct function *function; (function = find_first(at, end));) {
                show(function, visit);
                at = (uintptr_t)function->address + function->size;
        }
}
