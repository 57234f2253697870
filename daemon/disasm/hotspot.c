/* SPDX-License-Identifier: MIT */
#include "disasm/hotspot.h"

#define CALL 0xe8
#define JUMP 0xe9
#define SHORT_JUMP 0xeb
#define HALT 0xf4
#define BRANCH_SIZE 5
#define MOVE_SIZE 10 /* of a 64-bit immediate, which follows two bytes */
#define ENTRY_SIZE 7

struct method_code {
        uint8_t *code, *marks;
        size_t size;
};

struct hotspot_frame hotspot_frame_of(const struct history *history,
                                      const struct function *function)
{
        struct hotspot_frame frame = { 0 };

        if (strstr(history->provenance.runtime ?: "", "jvm"))
                bytes_read_padded(function->frame, &frame, sizeof(frame));
        return frame;
}

static bool has_room(const struct method_code *it, size_t offset, size_t size)
{
        return offset <= it->size && size <= it->size - offset;
}

static bool is_move(const struct method_code *it, size_t offset)
{
        return has_room(it, offset, MOVE_SIZE) && (it->code[offset] & 0xfe) == 0x48 &&
               (it->code[offset + 1] & 0xf8) == 0xb8;
}

static void fill_move(struct method_code *it, size_t offset, uint8_t byte)
{
        if (is_move(it, offset))
                memset(it->code + offset + 2, byte, sizeof(uint64_t));
}

static size_t branch_target(const struct method_code *it, size_t offset)
{
        int32_t distance;

        memcpy(&distance, it->code + offset + 1, sizeof(distance));
        return offset + BRANCH_SIZE + (size_t)distance;
}

static void set_branch_target(struct method_code *it, size_t offset, size_t target)
{
        uint32_t distance = (uint32_t)(target - offset - BRANCH_SIZE);

        memcpy(it->code + offset + 1, &distance, sizeof(distance));
}

/* A call of an interpreted method leads to a stub at the caller's end, which must get no label. */
static void unlink_call(struct method_code *it, size_t offset, enum mark mark)
{
        if (!has_room(it, offset, BRANCH_SIZE))
                return;
        it->marks[offset] = mark;
        if (branch_target(it, offset) < it->size)
                set_branch_target(it, offset, SIZE_MAX);
}

static void unlink_relocation(struct method_code *it, size_t offset, unsigned type)
{
        static const uint8_t post_call_nop[] = { 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0 };

        switch (type) {
        case HOTSPOT_OOP:
        case HOTSPOT_METADATA:
                it->marks[offset] = type == HOTSPOT_OOP ? MARK_OOP : MARK_METADATA;
                break;
        case HOTSPOT_VIRTUAL_CALL:
                fill_move(it, offset - MOVE_SIZE, 0xff); /* its inline cache */
                unlink_call(it, offset, MARK_VIRTUAL_CALL);
                break;
        case HOTSPOT_OPT_VIRTUAL_CALL:
        case HOTSPOT_STATIC_CALL:
                unlink_call(it, offset, MARK_BOUND_CALL);
                break;
        case HOTSPOT_STATIC_STUB:
                if (is_move(it, offset) && has_room(it, offset + MOVE_SIZE, BRANCH_SIZE))
                        set_branch_target(it, offset + MOVE_SIZE, offset + MOVE_SIZE);
                break;
        case HOTSPOT_POST_CALL_NOP:
                if (has_room(it, offset, sizeof(post_call_nop)))
                        memcpy(it->code + offset, post_call_nop, sizeof(post_call_nop));
                break;
        case HOTSPOT_ENTRY_GUARD: /* cmp dword ptr [r15+disp8], imm32 */
                if (has_room(it, offset, 8))
                        memset(it->code + offset + 4, 0, 4);
                break;
        default:
                break;
        }
}

/* It follows a copy of an instruction that needs a class which is not loaded yet. */
struct patch_record {
        uint8_t opcode, zero; /* it poses as mov eax, imm32 */
        uint8_t being_initialized_offset;
        uint8_t bytes_to_skip; /* from the copy's end to the record's */
        uint8_t bytes_to_copy;
        uint8_t call[BRANCH_SIZE]; /* of the runtime, which completes the copy and moves it */
        uint8_t jump[BRANCH_SIZE]; /* to the site, which until then jumps to that call */
};

/* As C1's PatchingStub::emit_code() lays it out. */
static void unlink_patch(struct method_code *it, size_t offset)
{
        const struct patch_record *record = (const void *)(it->code + offset);
        size_t call = offset + offsetof(struct patch_record, call), jump = call + BRANCH_SIZE;
        size_t size = record->bytes_to_copy, copy = call - record->bytes_to_skip - size;

        if (record->opcode != 0xb8 || record->zero != 0 || record->call[0] != CALL ||
            (record->jump[0] != JUMP && record->jump[0] != SHORT_JUMP))
                return;

        size_t site = record->jump[0] == JUMP ? branch_target(it, jump)
                                              : jump + 2 + (size_t)(int8_t)record->jump[1];
        if (size < BRANCH_SIZE || copy > offset || site > copy || size > copy - site ||
            size > offset - copy)
                return;

        bool is_patched = memcmp(it->code + site, it->code + copy, size) == 0;
        if (!is_patched && (it->code[site] != JUMP || branch_target(it, site) != call))
                return;

        memcpy(it->code + site, it->code + copy, size);
        memset(it->marks + copy, is_move(it, copy) ? MARK_PATCHED : MARK_FIELD, size);
        memcpy(it->marks + site, it->marks + copy, size);
}

/*
 * A method that is to take no more calls gets a jump over the first 5 bytes of its entry, which
 * probes the stack or makes room on it. The two bytes that stay are the top of a small number.
 */
static void unlink_entry(struct method_code *it, size_t offset)
{
        static const uint8_t nop[ENTRY_SIZE] = { 0x0f, 0x1f, 0x80 };

        if (!has_room(it, offset, ENTRY_SIZE) ||
            (it->code[offset + ENTRY_SIZE - 1] != 0 && it->code[offset + ENTRY_SIZE - 1] != 0xff))
                return;
        memcpy(it->code + offset, nop, sizeof(nop));
        it->marks[offset] = MARK_ENTRY;
}

/*
 * A vtable or itable stub ends with jmp [rbx+disp8], but for a jump that throws. The rest of its
 * room has whatever was there before.
 */
static void clear_slack(struct method_code *it)
{
        const uint8_t *jump = memmem(it->code, it->size, "\xff\x63", 2);
        size_t end = jump ? (size_t)(jump - it->code) + 3 : it->size;

        if (end < it->size)
                memset(it->code + end, HALT, it->size - end);
}

void hotspot_unlink(const struct hotspot_frame *frame, const struct function *function,
                    uint8_t *code, uint8_t *marks)
{
        struct method_code it = { code, marks, function->code.size };
        struct bytes table = function->frame;
        struct hotspot_relocation entry;

        if (frame->kind == HOTSPOT_STUB && strstr((const char *)function->name.data, "table stub"))
                clear_slack(&it);
        if (frame->kind != HOTSPOT_COMPILED)
                return;
        if (frame->relocations_offset > 0 && bytes_skip(&table, frame->relocations_offset))
                while (bytes_read(&table, &entry, sizeof(entry)))
                        if (entry.offset < it.size)
                                unlink_relocation(&it, entry.offset, entry.type);
        if (frame->tier > 0 && frame->tier < 4)
                for (size_t at = 0; has_room(&it, at, sizeof(struct patch_record)); at++)
                        unlink_patch(&it, at);
        if (frame->tier > 0 && !frame->osr)
                unlink_entry(&it, frame->verified_entry_offset);
}

/* The number that an instruction moves to a register, if the next one adds or subtracts; or 0. */
static uint64_t find_addend(struct bytes code, const struct instruction *instruction)
{
        size_t size = instruction->size, width = size == MOVE_SIZE ? 8 : 4;
        const uint8_t *end = code.data + instruction->offset + size;
        uint64_t value = 0;

        if (instruction->flow != FLOW_NEXT || size < 5 ||
            code.size - instruction->offset - size < 2 || (end[0] & 0xf8) != 0x48 ||
            (end[1] != 0x03 && end[1] != 0x2b))
                return 0;

        memcpy(&value, end - width, width);
        if (size == 7 && end[-6] == 0xc7)
                return (uint64_t)(int32_t)value;
        return (*(end - width - 1) & 0xf8) == 0xb8 ? value : 0;
}

static bool is_padding(struct bytes code, const struct instruction *instruction)
{
        const uint8_t *at = code.data + instruction->offset, *last = at + instruction->size - 1;

        while (at < last && *at == 0x66)
                at++;
        return instruction->flow != FLOW_DATA &&
               (at == last ? *at == 0x90 || *at == HALT : at[0] == 0x0f && at[1] == 0x1f);
}

bool hotspot_mark(const struct hotspot_frame *frame, struct bytes code,
                  const struct instruction *instructions, size_t count, uint8_t *marks)
{
        bool varies = false;

        for (size_t i = 0; frame->class_base != 0 && i < count; i++) {
                uint64_t addend = find_addend(code, &instructions[i]);

                if (addend == frame->class_base || addend == -frame->class_base)
                        marks[instructions[i].offset] = MARK_CLASS_BASE;
                /* The base is random, and this instruction is shorter if that lies below 2 GiB. */
                varies |= addend == -frame->class_base && frame->class_base <= UINT32_MAX;
        }
        for (size_t i = 0; varies && i < count; i++)
                if (marks[instructions[i].offset] == MARK_NONE &&
                    is_padding(code, &instructions[i]))
                        marks[instructions[i].offset] = MARK_PADDING;
        return varies;
}

bool hotspot_is_buffer(const struct hotspot_frame *frame, const struct function *function)
{
        const char *name = (const char *)function->name.data;

        return frame->kind == HOTSPOT_INTERPRETER ||
               (frame->kind == HOTSPOT_STUB &&
                (strcasestr(name, "buffer") || strcmp(name, "native signature handlers") == 0 ||
                 strcmp(name, "adapters") == 0));
}
