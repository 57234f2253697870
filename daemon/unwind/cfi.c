/* SPDX-License-Identifier: MIT */
#include "unwind/cfi.h"

#include <dwarf.h>

#include "base/alloc.h"

#define DEPTH_MAX 8

void cfi_init(struct cfi *cfi, Elf *elf)
{
        *cfi = (struct cfi){ .tables = dwarf_getcfi_elf(elf) };
}

void cfi_init_function(struct cfi *cfi, const struct function *function)
{
        struct image {
                Elf64_Ehdr header;
                Elf64_Shdr sections[3];
                char names[16];
                uint8_t table[];
        } *image = xcalloc(1, sizeof(*image) + function->eh_frame.size);

        *image = (struct image){
                .header = { .e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64,
                                         ELFDATA2LSB, EV_CURRENT },
                            .e_type = ET_DYN,
                            .e_machine = EM_X86_64,
                            .e_version = EV_CURRENT,
                            .e_shoff = offsetof(struct image, sections),
                            .e_ehsize = sizeof(Elf64_Ehdr),
                            .e_shentsize = sizeof(Elf64_Shdr),
                            .e_shnum = N_ELEMENTS(image->sections),
                            .e_shstrndx = 1 },
                .sections = { [1] = { .sh_type = SHT_STRTAB,
                                      .sh_offset = offsetof(struct image, names),
                                      .sh_size = sizeof(image->names) },
                              [2] = { .sh_name = 1,
                                      .sh_type = SHT_PROGBITS,
                                      .sh_addr = align_up(function->code.size, 8),
                                      .sh_offset = offsetof(struct image, table),
                                      .sh_size = function->eh_frame.size } },
                .names = "\0.eh_frame",
        };
        memcpy(image->table, function->eh_frame.data, function->eh_frame.size);

        Elf *elf = elf_memory((char *)image, sizeof(*image) + function->eh_frame.size);
        cfi_init(cfi, elf);
        cfi->elf = elf;
        cfi->image = image;
}

void cfi_deinit(struct cfi *cfi)
{
        const struct range *it;

        RANGEMAP_FOREACH(it, &cfi->rules)
                free((void *)(uintptr_t)it->value);
        rangemap_deinit(&cfi->rules);
        dwarf_cfi_end(cfi->tables);
        elf_end(cfi->elf);
        free(cfi->image);
}

Dwarf_Frame *cfi_find(struct cfi *cfi, uint64_t address)
{
        const struct range *known = rangemap_at(&cfi->rules, address);
        Dwarf_Frame *rules = NULL;

        if (known)
                return (Dwarf_Frame *)(uintptr_t)known->value;
        if (!cfi->tables || address == UINT64_MAX)
                return NULL;
        if (dwarf_cfi_addrframe(cfi->tables, address, &rules) != 0)
                rules = NULL;
        xrangemap_insert(&cfi->rules,
                         &(struct range){ address, address + 1, .value = (uintptr_t)rules });
        return rules;
}

struct machine {
        const struct cursor *cursor;
        uint64_t cfa;
        uint64_t stack[DEPTH_MAX];
        size_t depth;
        bool is_value; /* and not the address of one */
};

static enum unwound push(struct machine *machine, uint64_t value)
{
        if (machine->depth == DEPTH_MAX)
                return UNWOUND_LOST;
        machine->stack[machine->depth++] = value;
        return UNWOUND_CALLER;
}

static enum unwound push_register(struct machine *machine, uint64_t reg, uint64_t offset)
{
        const struct registers *registers = &machine->cursor->registers;

        return reg < X86_COUNT && registers_have(registers, (enum reg)reg)
                       ? push(machine, registers->values[reg] + offset)
                       : UNWOUND_LOST;
}

static enum unwound dereference(const struct cursor *cursor, uint64_t *word)
{
        return cursor_read(cursor, *word, word) ? UNWOUND_CALLER : cursor_why_unread(cursor, *word);
}

static enum unwound combine(struct machine *machine, unsigned atom)
{
        if (machine->depth < 2)
                return UNWOUND_LOST;

        uint64_t b = machine->stack[--machine->depth], a = machine->stack[--machine->depth];
        switch (atom) {
        case DW_OP_plus:
                return push(machine, a + b);
        case DW_OP_minus:
                return push(machine, a - b);
        case DW_OP_mul:
                return push(machine, a * b);
        case DW_OP_and:
                return push(machine, a & b);
        case DW_OP_shl:
                return push(machine, a << (b & 63));
        case DW_OP_ge:
                return push(machine, (int64_t)a >= (int64_t)b);
        default:
                return UNWOUND_LOST;
        }
}

/* Only what compilers, PLTs and signal trampolines use. */
static enum unwound execute(struct machine *machine, const Dwarf_Op *op)
{
        if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31)
                return push(machine, op->atom - (uint64_t)DW_OP_lit0);
        if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31)
                return push_register(machine, op->atom - (uint64_t)DW_OP_breg0, op->number);
        if (op->atom >= DW_OP_const1u && op->atom <= DW_OP_consts)
                return push(machine, op->number);

        switch (op->atom) {
        case DW_OP_call_frame_cfa:
                return push(machine, machine->cfa);
        case DW_OP_bregx:
                return push_register(machine, op->number, op->number2);
        case DW_OP_regx:
                machine->is_value = true;
                return push_register(machine, op->number, 0);
        case DW_OP_stack_value:
                machine->is_value = true;
                return UNWOUND_CALLER;
        case DW_OP_plus_uconst:
                return push(machine, op->number) ?: combine(machine, DW_OP_plus);
        case DW_OP_deref:
                return machine->depth == 0
                               ? UNWOUND_LOST
                               : dereference(machine->cursor, &machine->stack[machine->depth - 1]);
        default:
                return combine(machine, op->atom);
        }
}

static enum unwound evaluate(struct machine machine, const Dwarf_Op *ops, size_t n_ops,
                             uint64_t *ret_value)
{
        enum unwound step = UNWOUND_CALLER;

        for (size_t i = 0; step == UNWOUND_CALLER && i < n_ops; i++)
                step = execute(&machine, &ops[i]);
        if (step != UNWOUND_CALLER || machine.depth == 0)
                return step ?: UNWOUND_LOST;
        *ret_value = machine.stack[machine.depth - 1];
        return machine.is_value ? UNWOUND_CALLER : dereference(machine.cursor, ret_value);
}

/* UNWOUND_WHOLE stands for one that is undefined. */
static enum unwound restore(Dwarf_Frame *rules, const struct cursor *cursor, uint64_t cfa,
                            enum reg reg, struct registers *caller)
{
        Dwarf_Op storage[3], *ops;
        uint64_t value = 0;
        size_t n_ops;

        if (dwarf_frame_register(rules, (int)reg, storage, &ops, &n_ops) != 0)
                return UNWOUND_LOST;

        enum unwound step =
                n_ops == 0 ? UNWOUND_WHOLE
                           : evaluate((struct machine){ cursor, .cfa = cfa }, ops, n_ops, &value);
        if (step == UNWOUND_CALLER)
                registers_set(caller, reg, value);
        /* An epilogue's rules may still point to what it has popped, which the copy lacks. */
        else if (step != UNWOUND_WHOLE && !(cursor->interrupted && value < cursor->stack_address))
                registers_forget(caller, reg);
        return step;
}

bool cfi_is_signal_frame(Dwarf_Frame *rules)
{
        bool is_signal = false;

        return rules && dwarf_frame_info(rules, NULL, NULL, &is_signal) >= 0 && is_signal;
}

enum unwound cfi_step(Dwarf_Frame *rules, struct cursor *cursor)
{
        struct registers caller = cursor->registers;
        bool is_signal = false;
        uint64_t cfa = 0;
        Dwarf_Op *ops;
        size_t n_ops;

        if (dwarf_frame_info(rules, NULL, NULL, &is_signal) != X86_RIP ||
            dwarf_frame_cfa(rules, &ops, &n_ops) != 0)
                return UNWOUND_LOST;

        caller.known &= CALLEE_SAVED;
        enum unwound step = evaluate((struct machine){ cursor, .is_value = true }, ops, n_ops, &cfa)
                                    ?: restore(rules, cursor, cfa, X86_RIP, &caller);
        if (step != UNWOUND_CALLER)
                return step;

        registers_set(&caller, X86_RSP, cfa);
        for (enum reg reg = 0; reg < X86_RIP; reg++)
                if (is_signal || (CALLEE_SAVED >> reg & 1))
                        (void)restore(rules, cursor, cfa, reg, &caller);
        cursor->registers = caller;
        cursor->interrupted = is_signal;
        cursor->by_frame_pointer = false;
        return UNWOUND_CALLER;
}
