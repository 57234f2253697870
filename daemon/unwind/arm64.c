/* SPDX-License-Identifier: MIT */
/*
 * A frame record may lie anywhere in its frame. So after a step without a table, which sets the
 * cursor's `by_frame_pointer`, sp is only a lower bound.
 */
#include "unwind/arm64.h"

#include <dwarf.h>

#include "unwind/arm64-code.h"

/* Above these a return address may have its authentication code. */
#define ADDRESS_MASK ((UINT64_C(1) << 48) - 1)

enum {
        DWARF_FP = 29,
        DWARF_LR,
        DWARF_SP
};

/* JIT code is also returned to where no call ends, as HotSpot's interpreter is. */
static bool may_return_to(const struct space *space, uint64_t word)
{
        uint64_t call = (word & ADDRESS_MASK) - ARM64_INSTRUCTION_BYTES;

        if (call % ARM64_INSTRUCTION_BYTES != 0)
                return false;

        struct site site = space_find(space, call);
        if (site.kind == SITE_FILE && site.code.size > 0)
                return arm64_is_call(&site, call);
        return site.kind != SITE_NONE;
}

/* A frame that it skipped would have left its return address. */
static bool is_nearest_record(const struct space *space, const struct cursor *cursor)
{
        uint64_t at = cursor_get(cursor, ARM64_SP), fp = cursor_get(cursor, ARM64_FP), word;

        while (at < fp && cursor_read(cursor, at, &word) && !may_return_to(space, word))
                at += WORD;
        return at == fp;
}

static enum unwound return_to(struct cursor *cursor, uint64_t pc, uint64_t sp, uint64_t fp,
                              bool is_sp_exact)
{
        cursor_return(cursor, pc & ADDRESS_MASK, sp, fp);
        cursor->by_frame_pointer = !is_sp_exact;
        return UNWOUND_CALLER;
}

static enum unwound by_link(const struct space *space, struct cursor *cursor)
{
        uint64_t link = cursor_get(cursor, ARM64_LR);

        return may_return_to(space, link) ? return_to(cursor, link, cursor_get(cursor, ARM64_SP),
                                                      cursor_get(cursor, ARM64_FP), false)
                                          : UNWOUND_LOST;
}

static enum unwound by_record(const struct space *space, const struct site *site,
                              struct cursor *cursor)
{
        uint64_t fp = cursor_get(cursor, ARM64_FP), caller_fp, pc;

        if (fp < cursor_get(cursor, ARM64_SP) || fp % WORD != 0 ||
            arm64_has_copied_link(site, cursor_get(cursor, ARM64_PC)) ||
            !(is_nearest_record(space, cursor) ||
              arm64_has_made_record(site, cursor_get(cursor, ARM64_PC))))
                return UNWOUND_LOST;
        if (!cursor_read(cursor, fp, &caller_fp) || !cursor_read(cursor, fp + WORD, &pc))
                return cursor_why_unread(cursor, fp);
        return may_return_to(space, pc) ? return_to(cursor, pc, fp + 2 * WORD, caller_fp, false)
                                        : UNWOUND_LOST;
}

/* Whether x30 can name no other caller than the record at x29 does. */
static bool link_adds_nothing(const struct space *space, const struct site *site,
                              const struct cursor *cursor)
{
        uint64_t link = cursor_get(cursor, ARM64_LR), saved = 0;

        return !may_return_to(space, link) ||
               (site->kind == SITE_FUNCTION && link - site->start < site->code.size) ||
               (cursor_read(cursor, cursor_get(cursor, ARM64_FP) + WORD, &saved) && saved == link);
}

/* Where the caller's value of a register is. */
struct place {
        enum {
                PLACE_OTHER,
                PLACE_NOWHERE,
                PLACE_SAME,
                PLACE_STACK
        } kind;
        uint64_t offset; /* from the CFA */
};

static struct place find_place(Dwarf_Frame *rules, int reg)
{
        Dwarf_Op storage[3], *ops;
        size_t n_ops;

        if (dwarf_frame_register(rules, reg, storage, &ops, &n_ops) != 0)
                return (struct place){ .kind = PLACE_OTHER };
        if (n_ops == 0)
                return (struct place){ .kind = ops ? PLACE_NOWHERE : PLACE_SAME };
        if (n_ops == 2 && ops[0].atom == DW_OP_call_frame_cfa && ops[1].atom == DW_OP_plus_uconst)
                return (struct place){ PLACE_STACK, ops[1].number };
        return (struct place){ .kind = PLACE_OTHER };
}

/* 0 if it cannot be told. */
static uint64_t find_cfa(const struct space *space, Dwarf_Frame *rules, const struct cursor *cursor,
                         struct place fp, struct place link)
{
        Dwarf_Op *ops;
        size_t n_ops;

        if (dwarf_frame_cfa(rules, &ops, &n_ops) != 0 || n_ops != 1 || ops->atom != DW_OP_bregx)
                return 0;
        if (ops->number == DWARF_FP)
                return cursor_get(cursor, ARM64_FP) + ops->number2;
        if (ops->number == DWARF_SP && !cursor->by_frame_pointer)
                return cursor_get(cursor, ARM64_SP) + ops->number2;
        if (fp.kind == PLACE_STACK && link.offset == fp.offset + WORD &&
            is_nearest_record(space, cursor))
                return cursor_get(cursor, ARM64_FP) - fp.offset;
        return 0;
}

static enum unwound by_rules(const struct space *space, Dwarf_Frame *rules, struct cursor *cursor)
{
        struct place fp = find_place(rules, DWARF_FP), link = find_place(rules, DWARF_LR);
        uint64_t caller_fp = fp.kind == PLACE_SAME ? cursor_get(cursor, ARM64_FP) : 0;
        uint64_t pc = link.kind == PLACE_SAME ? cursor_get(cursor, ARM64_LR) : 0;

        if (dwarf_frame_info(rules, NULL, NULL, NULL) != DWARF_LR)
                return UNWOUND_LOST;
        if (link.kind == PLACE_NOWHERE)
                return UNWOUND_WHOLE;

        uint64_t cfa = find_cfa(space, rules, cursor, fp, link);
        if (cfa < cursor_get(cursor, ARM64_SP))
                return UNWOUND_LOST;
        if ((link.kind == PLACE_STACK && !cursor_read(cursor, cfa + link.offset, &pc)) ||
            (fp.kind == PLACE_STACK && !cursor_read(cursor, cfa + fp.offset, &caller_fp)))
                return cursor_why_unread(cursor, cfa);
        return may_return_to(space, pc) ? return_to(cursor, pc, cfa, caller_fp, true)
                                        : UNWOUND_LOST;
}

enum unwound arm64_step(const struct space *space, const struct site *site, struct cursor *cursor)
{
        if (site->code.size == 0)
                return site->kind == SITE_FILE ? UNWOUND_MISSING_FILE : UNWOUND_UNKNOWN_CODE;

        Dwarf_Frame *rules = site->kind == SITE_FILE
                                     ? space_find_rules(space, site, cursor_address(cursor))
                                     : NULL;
        enum link_use use = cursor->interrupted
                                    ? arm64_find_link_use(site, cursor_get(cursor, ARM64_PC))
                                    : LINK_DEAD;
        if (rules) {
                struct cursor caller = *cursor;
                enum unwound step = by_rules(space, rules, &caller);

                /* Older compilers describe no epilogue, so there the instructions win. */
                if (use != LINK_LIVE || step == UNWOUND_WHOLE ||
                    (step == UNWOUND_CALLER &&
                     cursor_get(&caller, ARM64_PC) ==
                             (cursor_get(cursor, ARM64_LR) & ADDRESS_MASK))) {
                        *cursor = caller;
                        return step;
                }
        }
        if (use == LINK_LIVE)
                return by_link(space, cursor);
        if (use == LINK_UNCLEAR && !link_adds_nothing(space, site, cursor))
                return UNWOUND_LOST;
        return by_record(space, site, cursor);
}
