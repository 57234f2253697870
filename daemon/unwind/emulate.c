/* SPDX-License-Identifier: MIT */
#include "unwind/emulate.h"

#include <Zydis/Zydis.h>

#include "base/alloc.h"

#define INSTRUCTIONS_MAX 2000
#define INSTRUCTIONS_TO_GOAL_MAX 10000
#define WAYS_MAX 32
#define PROLOGUE_INSTRUCTIONS_MAX 48

struct instruction {
        ZydisDecodedInstruction is;
        ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

struct value {
        uint64_t number;
        bool known;
};

#define UNKNOWN ((struct value){ 0 })

static struct value known(uint64_t number)
{
        return (struct value){ number, true };
}

static struct value plus(struct value a, struct value b)
{
        return (struct value){ a.number + b.number, a.known && b.known };
}

static bool decode(struct bytes code, struct instruction *ret_instruction)
{
        ZydisDecoder decoder;

        ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
        return code.size > 0 && ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code.data, code.size,
                                                                    &ret_instruction->is,
                                                                    ret_instruction->operands));
}

/* X86_COUNT for any but the general ones. */
static enum reg number_of(ZydisRegister reg)
{
        ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg);

        return x86_register((unsigned)whole - ZYDIS_REGISTER_RAX);
}

static struct value get(const struct emulation *way, enum reg reg)
{
        const struct registers *registers = &way->cursor.registers;

        return reg != X86_COUNT && registers_have(registers, reg) ? known(registers->values[reg])
                                                                  : UNKNOWN;
}

static void set(struct emulation *way, enum reg reg, struct value value)
{
        if (reg != X86_COUNT && value.known)
                registers_set(&way->cursor.registers, reg, value.number);
        else if (reg != X86_COUNT)
                registers_forget(&way->cursor.registers, reg);
}

static bool is_symbolic(const struct emulation *way)
{
        return way->cursor.stack_address == SYMBOL_SP;
}

bool emulation_read(const struct emulation *emulation, uint64_t address, uint64_t *ret_word)
{
        for (size_t i = emulation->writes.count; i-- > 0;) {
                if (emulation->writes.all[i].address == address) {
                        *ret_word = emulation->writes.all[i].value;
                        return emulation->writes.all[i].known;
                }
        }
        if (!is_symbolic(emulation))
                return cursor_read(&emulation->cursor, address, ret_word);
        *ret_word = address ^ SYMBOL_CONTENT;
        return symbol_is_near(address, SYMBOL_SP) || symbol_is_near(address, SYMBOL_BP);
}

static struct value load(const struct emulation *way, struct value address)
{
        struct value value = UNKNOWN;

        value.known = address.known && emulation_read(way, address.number, &value.number);
        return value;
}

/* The first writes are the ones that save registers, so later ones may be forgotten. */
static void store(struct emulation *way, struct value address, struct value value)
{
        struct writes *writes = &way->writes;
        size_t i = 0;

        while (i < writes->count && writes->all[i].address != address.number)
                i++;
        if (!address.known || i == EMULATION_WRITES_MAX)
                return;
        writes->all[i].address = address.number;
        writes->all[i].value = value.number;
        writes->all[i].known = value.known;
        writes->count = max_u64(writes->count, i + 1);
}

static struct value address_of(const struct emulation *way, const struct instruction *instruction,
                               const ZydisDecodedOperandMem *memory)
{
        struct value address = known((uint64_t)memory->disp.value), index = known(0);

        if (instruction->is.address_width != 64 || memory->segment == ZYDIS_REGISTER_FS ||
            memory->segment == ZYDIS_REGISTER_GS)
                return UNKNOWN;
        if (memory->base != ZYDIS_REGISTER_NONE)
                address = plus(address, get(way, memory->base == ZYDIS_REGISTER_RIP
                                                         ? X86_RIP
                                                         : number_of(memory->base)));
        if (memory->index != ZYDIS_REGISTER_NONE)
                index = get(way, number_of(memory->index));
        index.number *= memory->scale;
        return plus(address, index);
}

static struct value read_operand(const struct emulation *way, const struct instruction *instruction,
                                 size_t position)
{
        const ZydisDecodedOperand *it = &instruction->operands[position];

        if (it->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
                return it->imm.is_relative ? plus(get(way, X86_RIP), known(it->imm.value.u))
                                           : known(it->imm.value.u);
        if (it->size != 64)
                return UNKNOWN;
        if (it->type == ZYDIS_OPERAND_TYPE_REGISTER)
                return get(way, number_of(it->reg.value));
        return it->type == ZYDIS_OPERAND_TYPE_MEMORY
                       ? load(way, address_of(way, instruction, &it->mem))
                       : UNKNOWN;
}

static void write_operand(struct emulation *way, const struct instruction *instruction,
                          size_t position, struct value value)
{
        const ZydisDecodedOperand *it = &instruction->operands[position];

        value.known &= it->size == 64;
        if (it->type == ZYDIS_OPERAND_TYPE_REGISTER)
                set(way, number_of(it->reg.value), value);
        else if (it->type == ZYDIS_OPERAND_TYPE_MEMORY && value.known &&
                 number_of(it->mem.base) == X86_RSP)
                store(way, address_of(way, instruction, &it->mem), value);
}

static void push(struct emulation *way, struct value value)
{
        set(way, X86_RSP, plus(get(way, X86_RSP), known(-WORD)));
        store(way, get(way, X86_RSP), value);
}

static struct value pop(struct emulation *way)
{
        struct value value = load(way, get(way, X86_RSP));

        set(way, X86_RSP, plus(get(way, X86_RSP), known(WORD)));
        return value;
}

/* Any but a branch. X86_RIP is past it already. */
static void execute(struct emulation *way, const struct instruction *instruction)
{
        const ZydisDecodedOperand *operands = instruction->operands;
        struct value a = UNKNOWN, b = UNKNOWN;

        if (instruction->is.operand_count_visible > 0)
                a = read_operand(way, instruction, 0);
        if (instruction->is.operand_count_visible > 1)
                b = read_operand(way, instruction, 1);

        switch (instruction->is.mnemonic) {
        case ZYDIS_MNEMONIC_PUSH:
        case ZYDIS_MNEMONIC_PUSHFQ:
                push(way, a);
                break;
        case ZYDIS_MNEMONIC_POP:
                write_operand(way, instruction, 0, pop(way));
                break;
        case ZYDIS_MNEMONIC_POPFQ:
                (void)pop(way);
                break;
        case ZYDIS_MNEMONIC_LEAVE:
                set(way, X86_RSP, get(way, X86_RBP));
                set(way, X86_RBP, pop(way));
                break;
        case ZYDIS_MNEMONIC_MOV:
                write_operand(way, instruction, 0, b);
                break;
        case ZYDIS_MNEMONIC_XCHG:
                write_operand(way, instruction, 0, b);
                write_operand(way, instruction, 1, a);
                break;
        case ZYDIS_MNEMONIC_LEA:
                write_operand(way, instruction, 0, address_of(way, instruction, &operands[1].mem));
                break;
        case ZYDIS_MNEMONIC_SUB:
                b.number = -b.number;
                /* fall through */
        case ZYDIS_MNEMONIC_ADD:
                write_operand(way, instruction, 0, plus(a, b));
                break;
        case ZYDIS_MNEMONIC_AND:
                write_operand(way, instruction, 0,
                              (struct value){ a.number & b.number,
                                              a.known && b.known && !is_symbolic(way) });
                break;
        default:
                for (size_t i = 0; i < instruction->is.operand_count; i++)
                        if (operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
                                write_operand(way, instruction, i, UNKNOWN);
        }
}

/* What follows these is not theirs to run. */
static bool is_dead_end(const struct instruction *instruction)
{
        return instruction->is.meta.category == ZYDIS_CATEGORY_INTERRUPT ||
               instruction->is.mnemonic == ZYDIS_MNEMONIC_HLT ||
               instruction->is.mnemonic == ZYDIS_MNEMONIC_UD2;
}

struct search {
        const struct space *space;
        unsigned flags;
        uint64_t goal; /* or 0 */
        struct site site;
        struct rangemap visited;
        size_t n_instructions;
        bool is_at_goal;

        struct emulation *ways; /* that are yet to be tried */
        size_t n_ways;
};

static bool fetch(struct search *search, uint64_t address, struct instruction *ret_instruction)
{
        if (search->n_instructions++ >=
                    (search->goal ? INSTRUCTIONS_TO_GOAL_MAX : INSTRUCTIONS_MAX) ||
            rangemap_at(&search->visited, address))
                return false;
        if (address - search->site.start >= search->site.code.size)
                search->site = space_find(search->space, address);
        if (!decode(site_code_at(&search->site, address), ret_instruction))
                return false;
        xrangemap_cover(&search->visited, address, address + ret_instruction->is.length);
        return !is_dead_end(ret_instruction);
}

static uint32_t kept_by_calls(const struct search *search)
{
        /* The prologue of a large frame keeps the new rsp there while it calls a stack probe. */
        if (search->goal != 0)
                return 1U << X86_RBP | 1U << X86_R11;
        return search->flags & EMULATE_C_CALLS ? CALLEE_SAVED : 1U << X86_RBP;
}

static enum stop take_return(const struct search *search, struct emulation *way, struct value ip)
{
        uint32_t kept = way->cursor.registers.known & kept_by_calls(search);
        struct value sp = get(way, X86_RSP);

        if (!ip.known || search->goal != 0)
                return STOP_NOWHERE;
        if (is_symbolic(way)
                    ? !symbol_is_near(ip.number ^ SYMBOL_CONTENT, SYMBOL_SP) &&
                              !symbol_is_near(ip.number ^ SYMBOL_CONTENT, SYMBOL_BP)
                    : !sp.known || space_find(search->space, ip.number - 1).kind == SITE_NONE)
                return STOP_NOWHERE;
        cursor_return(&way->cursor, ip.number, sp.number, cursor_get(&way->cursor, X86_RBP));
        way->cursor.registers.known |= kept;
        return STOP_RETURN;
}

static bool may_go_to(const struct search *search, struct value address)
{
        return !(search->flags & EMULATE_CONFINED) ||
               address.number - search->site.start < search->site.code.size;
}

static enum stop stop_at(const struct search *search, struct emulation *way, uint64_t address,
                         enum stop stop)
{
        set(way, X86_RIP, known(address));
        return get(way, X86_RSP).known || (search->flags & EMULATE_ANY_SP) ? stop : STOP_NOWHERE;
}

static enum stop follow(struct search *search, struct emulation *way)
{
        for (struct instruction it;;) {
                uint64_t address = cursor_get(&way->cursor, X86_RIP);

                if (!fetch(search, address, &it))
                        return STOP_NOWHERE;
                search->is_at_goal = search->goal - address < it.is.length;
                if (search->is_at_goal)
                        return STOP_NOWHERE;
                set(way, X86_RIP, known(address + it.is.length));
                switch (it.is.meta.category) {
                case ZYDIS_CATEGORY_RET:
                        return take_return(search, way, pop(way));
                case ZYDIS_CATEGORY_CALL:
                        way->cursor.registers.known &=
                                1U << X86_RIP | 1U << X86_RSP | kept_by_calls(search);
                        if (!(search->flags & EMULATE_PAST_CALLS))
                                return stop_at(search, way, address + it.is.length, STOP_CALL);
                        /* A call that never returns may be the last thing in a function. */
                        if (address + it.is.length - search->site.start >= search->site.code.size)
                                return STOP_NOWHERE;
                        break;
                case ZYDIS_CATEGORY_UNCOND_BR:
                        /* A register's value may be of a way through a loop that was not taken. */
                        if (it.operands[0].type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
                                return stop_at(search, way, address, STOP_JUMP);
                        if (!may_go_to(search, read_operand(way, &it, 0)))
                                return stop_at(search, way, address, STOP_EXIT);
                        set(way, X86_RIP, read_operand(way, &it, 0));
                        break;
                case ZYDIS_CATEGORY_COND_BR:
                        if (it.is.operand_count_visible > 0 && search->n_ways < WAYS_MAX &&
                            may_go_to(search, read_operand(way, &it, 0))) {
                                search->ways[search->n_ways] = *way;
                                set(&search->ways[search->n_ways++], X86_RIP,
                                    read_operand(way, &it, 0));
                        }
                        break;
                default:
                        execute(way, &it);
                }
        }
}

enum stop emulate(const struct space *space, struct emulation *emulation, unsigned flags)
{
        struct emulation ways[WAYS_MAX];
        struct search search = { space, flags, .ways = ways, .n_ways = 1 };
        enum stop best = STOP_NOWHERE;

        ways[0] = *emulation;
        while (search.n_ways > 0 && best != STOP_RETURN && best != STOP_CALL) {
                struct emulation way = ways[--search.n_ways];
                enum stop stop = follow(&search, &way);

                if (stop == STOP_NOWHERE || (best != STOP_NOWHERE && stop >= best))
                        continue;
                best = stop;
                *emulation = way;
        }
        if (best == STOP_CALL)
                emulation->cursor.interrupted = false;
        rangemap_deinit(&search.visited);
        return best;
}

bool emulate_to(const struct space *space, struct emulation *emulation, uint64_t address)
{
        struct emulation ways[WAYS_MAX], way;
        struct search search = { space, EMULATE_PAST_CALLS | EMULATE_CONFINED, address,
                                 .ways = ways, .n_ways = 1 };

        ways[0] = *emulation;
        while (search.n_ways > 0 && !search.is_at_goal) {
                way = ways[--search.n_ways];
                (void)follow(&search, &way);
        }
        if (search.is_at_goal)
                *emulation = way;
        rangemap_deinit(&search.visited);
        return search.is_at_goal;
}

enum prologue emulate_prologue(const struct site *function, uint64_t address)
{
        /* Any values will do that nothing else comes to by chance. */
        const uint64_t sp = UINT64_C(0x7e57) << 48, bp = UINT64_C(0x7e58) << 48;
        struct emulation way = { 0 };
        struct instruction it;
        uint64_t saved;

        cursor_return(&way.cursor, function->start, sp, bp);
        for (size_t i = 0; i < PROLOGUE_INSTRUCTIONS_MAX; i++) {
                uint64_t at = cursor_get(&way.cursor, X86_RIP);

                if (cursor_get(&way.cursor, X86_RBP) == sp - WORD)
                        return emulation_read(&way, sp - WORD, &saved) && saved == bp
                                       ? PROLOGUE_FRAME_POINTER
                                       : PROLOGUE_UNKNOWN;
                if (!decode(site_code_at(function, at), &it) || is_dead_end(&it))
                        break;
                if (address - at < it.is.length)
                        return cursor_get(&way.cursor, X86_RSP) == sp &&
                                               cursor_get(&way.cursor, X86_RBP) == bp
                                       ? PROLOGUE_NOT_YET
                                       : PROLOGUE_UNKNOWN;

                set(&way, X86_RIP, known(at + it.is.length));
                if (it.is.meta.branch_type == ZYDIS_BRANCH_TYPE_NONE)
                        execute(&way, &it);
                else if (it.is.meta.category != ZYDIS_CATEGORY_COND_BR)
                        break;
        }
        return PROLOGUE_UNKNOWN;
}
