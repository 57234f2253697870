/* SPDX-License-Identifier: MIT */
#include "v8-writer.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "dump.h"
#include "loaded.h"
#include "system.h"
#include "text.h"
#include "v8-flags.h"
#include "vtable.h"

/* These hold for each of the layouts below. */
#define JS_OBJECT_TYPE 0x421
#define JS_OBJECT_HEADER_SIZE 24 /* 12 in a build that compresses pointers */
#define FIRST_NONSTRING_TYPE 0x80
#define HEAP_OBJECT_TAG 1
#define OBJECT_MAP 0
#define MAP_INSTANCE_TYPE 12
#define CODE_INSTRUCTION_START 40
#define CODE_FLAGS 48
#define CODE_KIND_MASK 0xf
#define STREAM_CODE 8
#define FIELD(type, object, offset) (*(const type *)((object) + (offset)-HEAP_OBJECT_TAG))

#define INTERNAL "_ZN2v88internal"
#define VTABLE "_ZTVN2v88internal"
#define POSITIONS INTERNAL "27SourcePositionTableIterator"
#define FILTERS "NS1_15IterationFilterENS1_19FunctionEntryFilterE"
#define FIRST_INFO "_ZNK2v88internal14SourcePosition9FirstInfoEPNS0_7IsolateE"
#define FUNCTION_AND_NAME "NS0_11MaybeHandleINS0_18SharedFunctionInfoEEEPKci"

struct layout {
        const char *version;
        unsigned code_type, first_inlining_kind, turbofan_kind;
        size_t code_position_table, code_instruction_size, stream_instructions;
        bool string_is_untagged; /* as `this`, which otherwise points to the tagged pointer */

        /* Symbols. `move` is of JitLogger, a sibling of the writer. */
        const char *vtable, *dump, *load, *move, *begin, *locate;
};

/* Of x86-64. */
static const struct layout layouts[] = {
        {
                .version = "11.3.244.", /* Node 20 */
                .code_type = 0xf5,
                .first_inlining_kind = 13,
                .turbofan_kind = 13,
                .code_position_table = 24,
                .code_instruction_size = 56,
                .stream_instructions = 16,
                .vtable = VTABLE "18LinuxPerfJitLoggerE",
                .dump = INTERNAL "18LinuxPerfJitLogger19perf_output_handle_E",
                .load = INTERNAL "18LinuxPerfJitLogger17LogRecordedBufferE"
                                 "NS0_12AbstractCodeE" FUNCTION_AND_NAME,
                .move = INTERNAL "9JitLogger13CodeMoveEventENS0_17InstructionStreamES2_",
                .begin = POSITIONS "C1ENS0_9ByteArrayE" FILTERS,
                .locate = FIRST_INFO "NS0_4CodeE",
        },
        {
                .version = "12.4.254.", /* Node 22 */
                .code_type = 0xce,
                .first_inlining_kind = 11,
                .turbofan_kind = 12,
                .code_position_table = 16,
                .code_instruction_size = 52,
                .stream_instructions = 32,
                .string_is_untagged = true,
                .vtable = VTABLE "13PerfJitLoggerE",
                .dump = INTERNAL "13PerfJitLogger19perf_output_handle_E",
                .load = INTERNAL "13PerfJitLogger17LogRecordedBufferE"
                                 "NS0_6TaggedINS0_12AbstractCodeEEE" FUNCTION_AND_NAME,
                .move = INTERNAL "9JitLogger13CodeMoveEventE"
                                 "NS0_6TaggedINS0_17InstructionStreamEEES4_",
                .begin = POSITIONS "C1ENS0_6TaggedINS0_16TrustedByteArrayEEE" FILTERS,
                .locate = FIRST_INFO "NS0_6TaggedINS0_4CodeEEE",
        },
};

typedef uintptr_t tagged;

struct writer {
        void *vtable;
        void *isolate;
};

/* The writer's constructor has initialised it. */
struct lazy_mutex {
        uint8_t once;
        pthread_mutex_t mutex;
};

/* SourcePositionTableIterator */
struct positions {
        uint64_t table[3];
        int index; /* -1 at the end */
        uint64_t position;
        int code_offset;
        uint64_t rest[4];
};

/* SourcePositionInfo. Its line and column count from 0. */
struct place {
        uint64_t position;
        const tagged *function;
        const tagged *script;
        int line;
        int column;
};

static struct {
        const struct layout *layout;
        bool *compacts;

        FILE **dump;
        struct lazy_mutex *(*get_mutex)(void);
        void (*load)(struct writer *, tagged code, const tagged *function, const char *, int);
        void (*begin)(struct positions *, tagged table, int filter, int entry_filter);
        void (*advance)(struct positions *);
        struct place (*locate)(const uint64_t *position, void *isolate, tagged code);
        tagged (*get_name)(const tagged *script);
        void (*to_c_string)(char **ret_text, const void *string, int nulls, int robust, int *);
        void (*delete_array)(void *);
} v8;

#define BIND(member, symbol) ((v8.member = loaded_symbol(symbol)) != NULL)

static bool bind_all(void)
{
        return BIND(dump, v8.layout->dump) && BIND(load, v8.layout->load) &&
               BIND(begin, v8.layout->begin) && BIND(locate, v8.layout->locate) &&
               BIND(advance, POSITIONS "7AdvanceEv") &&
               BIND(get_mutex, INTERNAL "12GetFileMutexEv") &&
               BIND(get_name, INTERNAL "6Script18GetNameOrSourceURLEv") &&
               BIND(to_c_string, INTERNAL "6String9ToCStringENS0_14AllowNullsFlagE"
                                          "NS0_14RobustnessFlagEPi") &&
               BIND(delete_array, "_ZdaPv");
}

static const struct layout *find_layout(void)
{
        const char *(*get_version)(void) = loaded_symbol(V8_GET_VERSION);
        int (*get_header_size)(uint16_t type, bool has_prototype_slot) =
                loaded_symbol(INTERNAL "8JSObject13GetHeaderSizeENS0_12InstanceTypeEb");

        if (!IS_X86_64 || !get_version || !get_header_size)
                return NULL;
        for (const struct layout *it = layouts; it < layouts + N_ELEMENTS(layouts); it++)
                if (begins_with(get_version(), it->version) &&
                    get_header_size(JS_OBJECT_TYPE, false) == JS_OBJECT_HEADER_SIZE)
                        return it;
        return NULL;
}

static unsigned type_of(tagged object)
{
        return FIELD(uint16_t, FIELD(tagged, object, OBJECT_MAP), MAP_INSTANCE_TYPE);
}

/* With V8's mutex held. */
static void write_record(const void *record, size_t size)
{
        if (*v8.dump)
                fwrite(record, 1, size, *v8.dump);
}

/* The collector's threads call this, while the code does not run. */
static void on_move(struct writer *writer, tagged from, tagged to)
{
        UNNOTICED;
        tagged code = FIELD(tagged, from, STREAM_CODE);
        size_t start = v8.layout->stream_instructions - HEAP_OBJECT_TAG;

        /* It is still being made, and its load is yet to come. */
        if (!code)
                return;

        struct dump_move move = {
                .type = DUMP_MOVE,
                .size = sizeof(move),
                .pid = (uint32_t)getpid(),
                .tid = (uint32_t)gettid(),
                .vma = to + start,
                .old_address = from + start,
                .new_address = to + start,
                .code_size = FIELD(uint32_t, code, v8.layout->code_instruction_size),
        };

        pthread_mutex_lock(&v8.get_mutex()->mutex);
        move.time = clock_ns(CLOCK_MONOTONIC);
        write_record(&move, sizeof(move));
        pthread_mutex_unlock(&v8.get_mutex()->mutex);
}

/* NULL if it has none. This allocates nothing on V8's heap, which could move the code. */
static char *get_script_name(const tagged *script)
{
        tagged name = v8.get_name(script);
        const void *this = v8.layout->string_is_untagged ? &FIELD(char, name, 0) : (void *)&name;
        char *text = NULL;

        if (name & HEAP_OBJECT_TAG && type_of(name) < FIRST_NONSTRING_TYPE)
                v8.to_c_string(&text, this, 1, 1, NULL);
        return text;
}

/* Returns their number. */
static uint64_t print_lines(FILE *out, void *isolate, tagged code)
{
        uint64_t start = FIELD(uint64_t, code, CODE_INSTRUCTION_START), n_lines = 0;
        tagged table = FIELD(tagged, code, v8.layout->code_position_table);
        struct positions positions;
        tagged script = 0;
        char *name = NULL;

        if (!table)
                return 0;

        v8.begin(&positions, table, 0, 0);
        for (; positions.index != -1; v8.advance(&positions)) {
                struct place place = v8.locate(&positions.position, isolate, code);
                /* V8's own tables begin 64 bytes late, which is how readers tell ours from them. */
                uint64_t offset = n_lines > 0 ? (uint64_t)positions.code_offset : 0;
                struct dump_line line = { start + offset, place.line + 1, place.column + 1 };

                if (!place.script)
                        continue;
                if (*place.script != script) {
                        script = *place.script;
                        v8.delete_array(name);
                        name = get_script_name(&script);
                }
                fwrite(&line, sizeof(line), 1, out);
                fprintf(out, "%s%c", name ?: "<unknown>", '\0');
                n_lines++;
        }
        v8.delete_array(name);
        return n_lines;
}

static void write_lines(void *isolate, tagged code)
{
        UNNOTICED;
        struct dump_debug_info info = { .type = DUMP_DEBUG_INFO,
                                        .time = clock_ns(CLOCK_MONOTONIC),
                                        .address = FIELD(uint64_t, code, CODE_INSTRUCTION_START) };
        char *lines = NULL;
        size_t size = 0;
        FILE *out = open_memstream(&lines, &size);

        if (!out)
                return;
        info.n_lines = print_lines(out, isolate, code);

        bool whole = !ferror(out);
        if (fclose(out) == 0 && whole && info.n_lines > 0) {
                info.size = (uint32_t)(sizeof(info) + size);
                write_record(&info, sizeof(info));
                write_record(lines, size);
        }
        free(lines);
}

/* Given no function, V8 writes no lines of its own. It can find those of TurboFan's code alone. */
static void on_load(struct writer *writer, tagged code, const tagged *function, const char *name,
                    int length)
{
        unsigned kind = type_of(code) == v8.layout->code_type
                                ? FIELD(uint32_t, code, CODE_FLAGS) & CODE_KIND_MASK
                                : 0;

        pthread_mutex_lock(&v8.get_mutex()->mutex);
        if (function && kind == v8.layout->turbofan_kind)
                write_lines(writer->isolate, code);
        v8.load(writer, code, kind < v8.layout->first_inlining_kind ? function : NULL, name,
                length);

        /* V8 switches it off again whenever the program sets a flag. */
        if (v8.compacts)
                *v8.compacts = true;
        pthread_mutex_unlock(&v8.get_mutex()->mutex);
}

bool v8_writer_mend(bool *compacts)
{
        const struct layout *layout = v8.layout = find_layout();

        if (!layout || !bind_all())
                return false;

        int load = vtable_find_slot(layout->vtable, layout->load);
        int move = vtable_find_slot(VTABLE "9JitLoggerE", layout->move);
        if (!vtable_override(layout->vtable, load, on_load) ||
            !vtable_override(layout->vtable, move, on_move))
                return false;
        v8.compacts = compacts;
        return true;
}
