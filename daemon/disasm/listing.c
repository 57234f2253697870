/* SPDX-License-Identifier: MIT */
#include "disasm/listing.h"

#include <elf.h>

#include "base/macro.h"
#include "disasm/atlas.h"

static int choose_isa(uint32_t machine, bool thumb, enum isa *ret_isa)
{
        switch (machine) {
        case EM_X86_64:
                *ret_isa = ISA_X86_64;
                return 0;
        case EM_386:
                *ret_isa = ISA_X86;
                return 0;
        case EM_AARCH64:
                *ret_isa = ISA_ARM64;
                return 0;
        case EM_ARM:
                *ret_isa = thumb ? ISA_THUMB : ISA_ARM;
                return 0;
        default:
                return -ENOEXEC;
        }
}

int listing_init(struct listing *listing, const struct history *history,
                 const struct version *version, bool thumb)
{
        *listing = (struct listing){
                .history = history,
                .version = version,
                .address = code_address(history, version->address),
        };

        int r = history_read(history, version, &listing->function);
        if (r < 0)
                return r;
        if (listing->function.code_unknown)
                return -ENODATA;

        r = choose_isa(history->machine, thumb || listing->address != version->address,
                       &listing->isa);
        if (r < 0 || listing->function.code.size == 0)
                return r;
        return listing_sweep(listing) ?: listing_find_blocks(listing) ?: listing_find_loops(listing);
}

void listing_deinit(struct listing *listing)
{
        free(listing->instructions);
        free(listing->blocks);
        free(listing->loops);
        *listing = (struct listing){ 0 };
}

const char *listing_strerror(int error)
{
        switch (error) {
        case -ENODATA:
                return "its bytes were not recorded: a perf map has only names, addresses and "
                       "sizes";
        case -ENOEXEC:
                return "the machine is none of x86-64, x86, arm64 and Arm";
        case -EBADMSG:
                return "its record is damaged";
        default:
                return strerror(-error);
        }
}
