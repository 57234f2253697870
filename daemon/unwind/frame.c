/* SPDX-License-Identifier: MIT */
#include "unwind/frame.h"

#include "unwind/arm64.h"
#include "unwind/bare.h"
#include "unwind/roles.h"

static enum unwound x86_step(const struct space *space, const struct site *site,
                             struct cursor *cursor)
{
        Dwarf_Frame *rules = space_find_rules(space, site, cursor_address(cursor));

        if (!rules)
                return bare_step(space, site, cursor);
        return site->kind == SITE_FILE ? cfi_step(rules, cursor)
                                       : bare_step_by_rules(space, site, rules, cursor);
}

enum unwound frame_step(const struct space *space, const struct site *site, struct cursor *cursor,
                        struct shown *shown)
{
        enum role role = role_of(site, cursor_address(cursor));

        if (role == ROLE_OUTERMOST)
                return UNWOUND_WHOLE;
        if (role == ROLE_CALLERS_OFF_STACK)
                return UNWOUND_LOST;

        enum unwound step = space->cache->is_arm64 ? arm64_step(space, site, cursor)
                                                   : x86_step(space, site, cursor);

        shown->is_mute = role == ROLE_MUTE_INTERPRETER;
        if (role == ROLE_INTERPRETER || shown->is_mute ||
            (role == ROLE_BEHIND_TRAMPOLINE &&
             space_find(space, cursor_address(cursor)).kind == SITE_FILE))
                shown->nameless = true;
        return step;
}
