/* SPDX-License-Identifier: MIT */
#include <classfile_constants.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "lines.h"
#include "names.h"
#include "sources.h"

/* Uses the types of jvmti.h without including it. */
#include <jvmticmlr.h>

/* The method itself, which is number 0, or a call that was inlined into it. */
struct scope {
        const struct source *source;
        jint call_index; /* in its caller's bytecode */
        uint32_t child, sibling;
};

struct builder {
        struct lines *lines;
        struct scope *scopes;
        size_t capacity;
        bool has_line;
        jvmtiEnv *jvmti;
        size_t n_leaf_calls; /* for which there is still room; the JVM may patch the code meanwhile
                              */
};

/* movabs $function, %r10; call *%r10 */
#define LEAF_CALL_SIZE 13

static const struct source unknown_callee = { .name = (char *)"[unknown inlined method]" };

static bool make_room(struct builder *builder)
{
        struct lines *lines = builder->lines;
        size_t capacity = 2 * builder->capacity + 16;

        if (lines->n_inlines + 1 < builder->capacity)
                return true;

        struct scope *scopes = reallocarray(builder->scopes, capacity, sizeof(*scopes));
        if (!scopes)
                return false;
        builder->scopes = scopes;

        struct jitdump_inline *inlines = reallocarray(lines->inlines, capacity, sizeof(*inlines));
        if (!inlines)
                return false;
        lines->inlines = inlines;
        builder->capacity = capacity;
        return true;
}

/* The number of that call, or 0 if there is no room for it. `method` is NULL if it is unknown. */
static uint32_t enter(struct builder *builder, uint32_t caller, jint call_index, jmethodID method)
{
        struct lines *lines = builder->lines;
        const struct scope outer = builder->scopes[caller];

        for (uint32_t at = outer.child; at != 0; at = builder->scopes[at].sibling)
                if (builder->scopes[at].call_index == call_index &&
                    builder->scopes[at].source->method == method)
                        return at;

        const struct source *source =
                method ? sources_get(lines->sources, method) : &unknown_callee;
        if (!source || lines->n_inlines == JITDUMP_INLINES_MAX || !make_room(builder))
                return 0;

        lines->inlines[lines->n_inlines++] = (struct jitdump_inline){
                .name = source->name ?: UNKNOWN_METHOD,
                .call_file = outer.source->file,
                .call_line = method ? source_line(outer.source, call_index) : 0,
                .caller = caller,
        };
        builder->scopes[lines->n_inlines] = (struct scope){ source, call_index, 0, outer.child };
        return builder->scopes[caller].child = (uint32_t)lines->n_inlines;
}

static void add_position(struct builder *builder, size_t offset, uint32_t scope, jint index)
{
        const struct source *source = builder->scopes[scope].source;
        struct lines *lines = builder->lines;
        struct jitdump_line *next = &lines->entries[lines->n_entries];

        *next = (struct jitdump_line){
                .file = source->file ?: "",
                .offset = (uint32_t)offset,
                .line = source_line(source, index),
                .inlined = scope,
        };
        builder->has_line |= next->line > 0;
        if (lines->n_entries == 0 || next[-1].inlined != scope || next[-1].line != next->line)
                lines->n_entries++;
}

/* Frames come innermost first. */
static void add_stack(struct builder *builder, size_t offset, const PCStackInfo *stack)
{
        jint at = stack->numstackframes - 1;
        uint32_t scope = 0;

        for (unsigned depth = 0; at > 0 && depth < JITDUMP_INLINE_DEPTH_MAX; at--, depth++) {
                uint32_t inner = enter(builder, scope, stack->bcis[at], stack->methods[at - 1]);

                if (inner == 0)
                        break;
                scope = inner;
        }
        add_position(builder, offset, scope, stack->bcis[at]);
}

/* Whether the `size` bytes of code before `pc` may end with a call, as HotSpot makes them. */
static bool may_follow_call(const uint8_t *pc, size_t size)
{
#if defined(__x86_64__) || defined(__i386__)
        return size < 5 || pc[-5] == 0xe8 || (pc[-2] == 0xff && (pc[-1] & 0xf8) == 0xd0);
#elif defined(__aarch64__)
        return size < 4 || (pc[-1] & 0xfc) == 0x94 || (pc[-1] == 0xd6 && pc[-2] == 0x3f);
#else
        return true;
#endif
}

/*
 * HotSpot describes other instructions than safepoints only if an agent listened, or a flag asked,
 * when it compiled the method, and does not say which it did. But where a method begins, its
 * operand stack is empty and nothing can trap, so the only safepoints there are calls.
 */
static bool describes_all(const jvmtiCompiledMethodLoadInlineRecord *inlining, const void *code,
                          size_t code_size)
{
        for (jint i = 0; i < inlining->numpcs; i++) {
                const PCStackInfo *stack = &inlining->pcinfo[i];
                size_t end = (uintptr_t)stack->pc - (uintptr_t)code;

                if (end <= code_size && stack->numstackframes > 0 && stack->bcis[0] <= 0 &&
                    !may_follow_call(stack->pc, end))
                        return true;
        }
        return false;
}

static bool is_leaf_call(const uint8_t *code)
{
#ifdef __x86_64__
        return code[0] == 0x49 && code[1] == 0xba && memcmp(code + 10, "\x41\xff\xd2", 3) == 0;
#else
        return false;
#endif
}

static size_t count_leaf_calls(const uint8_t *code, size_t size)
{
        size_t count = 0;

        /* Its second byte is far rarer in code than its first. */
        for (size_t at = 0; at + LEAF_CALL_SIZE <= size; at++) {
                const uint8_t *second = memchr(code + at + 1, 0xba, size - LEAF_CALL_SIZE - at + 1);

                if (!second)
                        break;
                at = (size_t)(second - code) - 1;
                count += is_leaf_call(code + at);
        }
        return count;
}

/* A method that is an intrinsic, or a remainder of floats. */
static bool may_make_leaf_call(jvmtiEnv *jvmti, jmethodID method, jint index)
{
        unsigned char *code;
        jint size;

        if ((*jvmti)->GetBytecodes(jvmti, method, &size, &code) != JVMTI_ERROR_NONE)
                return false;

        unsigned opcode = index >= 0 && index < size ? code[index] : JVM_OPC_nop;
        (*jvmti)->Deallocate(jvmti, code);
        return (opcode >= JVM_OPC_invokevirtual && opcode <= JVM_OPC_invokedynamic) ||
               opcode == JVM_OPC_frem || opcode == JVM_OPC_drem;
}

/*
 * A leaf call is no safepoint, and C2 at times gives it the record of quite another place. All of
 * its callee's samples would then have a wrong caller. `start` and `end` bound that record's code.
 */
static void doubt_leaf_calls(struct builder *builder, const uint8_t *code, size_t start, size_t end,
                             const PCStackInfo *stack)
{
        for (size_t after = MAX(start + 2, LEAF_CALL_SIZE); after <= end; after++) {
                if (builder->n_leaf_calls == 0 || !is_leaf_call(code + after - LEAF_CALL_SIZE))
                        continue;
                builder->n_leaf_calls--;
                if (may_make_leaf_call(builder->jvmti, stack->methods[0], stack->bcis[0]))
                        return;
                add_position(builder, after - 1, enter(builder, 0, 0, NULL), 0);
                if (after < end)
                        add_stack(builder, after, stack);
        }
}

static bool inlines_any(const jvmtiCompiledMethodLoadInlineRecord *inlining)
{
        for (jint i = 0; i < inlining->numpcs; i++)
                if (inlining->pcinfo[i].numstackframes > 1)
                        return true;
        return false;
}

static void add_records(struct builder *builder,
                        const jvmtiCompiledMethodLoadInlineRecord *inlining, const void *code,
                        size_t code_size)
{
        bool all = describes_all(inlining, code, code_size),
             doubts = all && builder->n_leaf_calls > 0;
        size_t start = 0;

        /* Each pc is the end of the code that it describes. */
        for (jint i = 0; i < inlining->numpcs; i++) {
                const PCStackInfo *stack = &inlining->pcinfo[i];
                size_t end = (uintptr_t)stack->pc - (uintptr_t)code;

                if (end <= start || end > code_size || stack->numstackframes <= 0)
                        continue;
                /*
                 * That code began at the pc before, but for the prologue. A safepoint vouches only
                 * for its last byte, which is where a caller's frame is looked up.
                 */
                if ((!all || start == 0) && start < end - 1) {
                        add_position(builder, start, 0, stack->bcis[stack->numstackframes - 1]);
                        start = end - 1;
                }
                add_stack(builder, start, stack);
                if (doubts)
                        doubt_leaf_calls(builder, code, start, end, stack);
                start = end;
        }

        /* The stubs at the end belong to the method as a whole. */
        if (start < code_size)
                add_position(builder, start, 0, 0);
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
        struct builder builder = { .lines = lines, .jvmti = jvmti };

        *lines = (struct lines){ 0 };
        if (!inlining || inlining->numpcs < 0)
                return;
        lines->sources = sources_take(jvmti);

        builder.n_leaf_calls = inlines_any(inlining) ? count_leaf_calls(code, code_size) : 0;
        lines->entries =
                reallocarray(NULL, 2 * ((size_t)inlining->numpcs + builder.n_leaf_calls) + 1,
                             sizeof(*lines->entries));

        const struct source *source =
                lines->sources ? sources_get_anew(lines->sources, method) : NULL;
        if (source && lines->entries && make_room(&builder)) {
                builder.scopes[0] = (struct scope){ .source = source };
                lines->name = source->name;
                add_records(&builder, inlining, code, code_size);
        }
        if (!builder.has_line && lines->n_inlines == 0)
                lines->n_entries = 0;
        free(builder.scopes);
}

void lines_deinit(struct lines *lines)
{
        sources_give_back(lines->sources);
        free(lines->entries);
        free(lines->inlines);
}
