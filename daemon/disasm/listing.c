/* SPDX-License-Identifier: MIT */
#include "disasm/listing.h"

#include "base/alloc.h"
#include "disasm/sweep.h"
#include "store/versions.h"
#include "symbolize/symbols.h"

/* Bounds the search from each backward branch, which keeps the whole linear. */
#define LOOP_BLOCKS_MAX 2048

static bool starts_block(const struct instruction *previous, const struct instruction *next)
{
        /* Padding is a run of traps, and one block. */
        if (previous->flow == FLOW_DATA || previous->flow == FLOW_TRAP)
                return next->flow != previous->flow;
        return previous->flow == FLOW_BRANCH || previous->flow == FLOW_JUMP ||
               next->flow == FLOW_DATA;
}

/* Where an instruction leads, or what a word of data would point to. */
static bool find_reference(const struct listing *listing, const struct instruction *instruction,
                           uint64_t *ret_address)
{
        *ret_address = instruction->target;
        if (instruction->flow != FLOW_DATA ||
            instruction->size != isa_traits(listing->isa)->pointer_size)
                return instruction->has_target;

        memcpy(ret_address, listing->function.code.data + instruction->offset, instruction->size);
        *ret_address -= listing->isa == ISA_THUMB ? *ret_address % 2 : 0;
        return true;
}

static void find_blocks(struct listing *listing)
{
        CLEANUP(freep) bool *referenced = xcalloc(listing->function.code.size, sizeof(bool));
        const struct instruction *previous = NULL;
        uint64_t address;

        for (size_t i = 0; i < listing->n_instructions; i++)
                if (find_reference(listing, &listing->instructions[i], &address) &&
                    listing_contains(listing, address))
                        referenced[address - listing->address] = true;

        for (uint32_t i = 0; i < listing->n_instructions; i++) {
                const struct instruction *instruction = &listing->instructions[i];
                struct block block = { .offset = instruction->offset, .first = i };
                bool counts = listing_mark(listing, instruction) != MARK_PADDING;

                if (i == 0 || referenced[block.offset] ||
                    (counts && previous && starts_block(previous, instruction))) {
                        XAPPEND(listing->blocks, listing->n_blocks, block);
                        previous = NULL;
                }
                previous = counts ? instruction : previous;
                listing->blocks[listing->n_blocks - 1].size += instruction->size;
                listing->blocks[listing->n_blocks - 1].count++;
        }
}

static int compare_offset_to_block(const void *key, const void *element)
{
        uint64_t offset = *(const uint64_t *)key;
        const struct block *block = element;

        return offset < block->offset ? -1 : offset - block->offset >= block->size;
}

const struct block *listing_block_at(const struct listing *listing, uint64_t address)
{
        uint64_t offset = address - listing->address;

        if (!listing_contains(listing, address))
                return NULL;
        return bsearch(&offset, listing->blocks, listing->n_blocks, sizeof(struct block),
                       compare_offset_to_block);
}

#define NO_BLOCK UINT32_MAX

struct node {
        uint32_t next;       /* by falling through */
        uint32_t taken;      /* by its branch */
        uint32_t visited_by; /* the latch of the last search that came here */
        uint32_t latch;      /* the last block of the loop that starts here */
};

static struct node make_node(const struct listing *listing, uint32_t index)
{
        const struct block *block = &listing->blocks[index];
        const struct instruction *last = &listing->instructions[block->first + block->count - 1];
        struct node node = { NO_BLOCK, NO_BLOCK, NO_BLOCK, NO_BLOCK };

        if (last->flow != FLOW_JUMP && last->flow != FLOW_TRAP && last->flow != FLOW_DATA)
                node.next = index + 1;
        if ((last->flow == FLOW_JUMP || last->flow == FLOW_BRANCH) && last->has_target &&
            last->read_size == 0) {
                const struct block *target = listing_block_at(listing, last->target);

                if (target && listing->address + target->offset == last->target)
                        node.taken = (uint32_t)(target - listing->blocks);
        }
        return node;
}

/* A slow path at the function's end jumps back too, but the code between does not lead to it. */
static bool leads_to_latch(struct node *nodes, uint32_t top, uint32_t latch)
{
        uint32_t queue[LOOP_BLOCKS_MAX];
        size_t n_queued = 0;

        queue[n_queued++] = top;
        nodes[top].visited_by = latch;
        for (size_t done = 0; done < n_queued; done++) {
                const uint32_t successors[] = { nodes[queue[done]].next, nodes[queue[done]].taken };

                if (queue[done] == latch)
                        return true;
                for (size_t i = 0; i < N_ELEMENTS(successors) && n_queued < LOOP_BLOCKS_MAX; i++) {
                        uint32_t block = successors[i];

                        if (block >= top && block <= latch && nodes[block].visited_by != latch) {
                                nodes[block].visited_by = latch;
                                queue[n_queued++] = block;
                        }
                }
        }
        return false;
}

static void find_loops(struct listing *listing)
{
        CLEANUP(freep) struct node *nodes = xcalloc(listing->n_blocks, sizeof(*nodes));

        for (uint32_t i = 0; i < listing->n_blocks; i++) {
                nodes[i] = make_node(listing, i);
                if (nodes[i].taken <= i && leads_to_latch(nodes, nodes[i].taken, i))
                        nodes[nodes[i].taken].latch = i;
        }

        for (uint32_t i = 0; i < listing->n_blocks; i++) {
                if (nodes[i].latch == NO_BLOCK)
                        continue;

                const struct block *top = &listing->blocks[i];
                const struct block *latch = &listing->blocks[nodes[i].latch];
                struct loop loop = { listing->address + top->offset, top->offset,
                                     latch->offset + latch->size - top->offset, i };

                XAPPEND(listing->loops, listing->n_loops, loop);
        }
}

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

bool listing_is_possible(const struct history *history)
{
        enum isa ignored;

        return choose_isa(history->meta.machine, false, &ignored) == 0;
}

static void unlink_code(struct listing *listing, const struct hotspot_frame *frame)
{
        struct bytes *code = &listing->function.code;

        listing->marks = xcalloc(code->size, 1);
        listing->unlinked = memcpy(xcalloc(code->size, 1), code->data, code->size);
        hotspot_unlink(frame, &listing->function, listing->unlinked, listing->marks);
        code->data = listing->unlinked;
}

static int init(struct listing *listing, const struct history *history,
                const struct version *version, bool thumb, bool diffable)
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

        r = choose_isa(history->meta.machine, thumb || listing->address != version->address,
                       &listing->isa);
        if (r < 0 || listing->function.code.size == 0)
                return r;

        struct hotspot_frame frame = hotspot_frame_of(history, &listing->function);
        if (diffable && frame.kind > HOTSPOT_UNKNOWN && listing->isa == ISA_X86_64)
                unlink_code(listing, &frame);

        listing->instructions = sweep_code(listing->isa, listing->address, listing->function.code,
                                           &listing->n_instructions);
        if (listing->marks)
                listing->layout_varies =
                        hotspot_mark(&frame, listing->function.code, listing->instructions,
                                     listing->n_instructions, listing->marks);
        find_blocks(listing);
        find_loops(listing);
        return 0;
}

int listing_init(struct listing *listing, const struct history *history,
                 const struct version *version, bool thumb)
{
        return init(listing, history, version, thumb, false);
}

int listing_init_diffable(struct listing *listing, const struct history *history,
                          const struct version *version, bool thumb)
{
        return init(listing, history, version, thumb, true);
}

void listing_deinit(struct listing *listing)
{
        free(listing->instructions);
        free(listing->blocks);
        free(listing->loops);
        free(listing->unlinked);
        free(listing->marks);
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
