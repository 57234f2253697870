/* SPDX-License-Identifier: MIT */
/*
 * Reading a jitdump that someone else wrote, and may still be writing: whole functions, with the
 * writer's quirks undone, and a way past damage. There is no state but the place in the file, so a
 * reader can stop after any item and go on later.
 */
#pragma once

#include "base/macro.h"
#include "base/rangemap.h"
#include "model/fact.h"
#include "store/dumpfile.h"
#include "store/framing.h"

enum foreign_kind {
        FOREIGN_FUNCTION, /* a LOAD, with the tables before it */
        FOREIGN_MOVE,
        FOREIGN_UNMAP,
        FOREIGN_OTHER,   /* records that say nothing about code */
        FOREIGN_DAMAGE,  /* bytes up to where a record may begin */
        FOREIGN_PARTIAL, /* the next item is not all there; nothing was taken */
};

struct foreign_item {
        uint64_t time;
        uint64_t index;

        struct function function; /* a move or an unmap has only its address and size */
        uint64_t target;          /* of a move */
        struct bytes raw_eh_frame;
        uint64_t raw_eh_frame_address;
        struct bytes v8_lines;    /* as written, for v8_mend_lines() */
        bool v8_names_inlined;    /* by the header's flag */
        struct bytes stray_lines; /* the body of a DEBUG_INFO that is for another function */

        /*
         * Of damage: the code that it may have told of. If its time is lost too, that is 0, and
         * `until` is the next record's.
         */
        struct fact gap;
        bool dropped; /* the bytes are whole, and say themselves that records are missing */

        size_t wanted; /* of a partial item: its size is at least this */
};

static inline struct fact foreign_unmap_fact(const struct foreign_item *item)
{
        return (struct fact){ item->time, item->function.address, .size = item->function.code.size,
                              .type = FACT_UNMAP };
}

/*
 * Takes the next item off `rest`. With `final`, no more will follow it: only an empty `rest` is
 * partial then, and an unfinished item is damage.
 */
enum foreign_kind foreign_take(const struct dump_header *header, struct bytes *rest, bool final,
                               struct foreign_item *ret_item);

/*
 * Line tables that wait for their functions: LLVM's JITLink writes all of an object's tables, and
 * then all of its loads. A zeroed batch is empty.
 */
struct foreign_batch {
        struct rangemap tables; /* by address, with sizes as times and places as values */
        bool loading;           /* so the next table begins another batch */
};

/*
 * For each item in turn, with the place where the caller keeps its stray lines. Returns 1 and the
 * size and place of an earlier table if that is the item's, or 0, or -ENOMEM.
 */
int foreign_batch_pass(struct foreign_batch *batch, enum foreign_kind kind,
                       const struct foreign_item *item, uint64_t place, struct range *ret_table);

/* Gives a function the lines of its batch. `body` was an earlier item's `stray_lines`. */
void foreign_adopt_lines(struct foreign_item *item, struct bytes body);

/* A daemon puts this after the header of a dump that it follows, as it frees what it has stored. */
struct foreign_bookmark {
        struct dump_record record; /* with the time of the last of that */
        struct dump_gap gap;
};

/* Fails with -ENOENT if there is none. `size` is the file's. */
int foreign_read_bookmark(int fd, const struct dump_header *header, uint64_t size,
                          struct foreign_bookmark *ret_bookmark);

/* What the writer has added to the addresses of these lines. */
uint64_t foreign_line_shift(const struct dump_header *header, const struct dump_load *load,
                            struct bytes lines);
