/* SPDX-License-Identifier: MIT */
#include "inject/heads.h"

#include "base/alloc.h"
#include "base/cleanup.h"

/* What a reader has mapped by now. The values are the changes that mapped a function. */
struct view {
        struct changes *additions;
        uint32_t pid;
        uint64_t time;
        bool is_forked; /* and so has its parent's mappings too, in whatever state */
        struct rangemap functions;
        struct rangemap heads;     /* with how many bytes of their functions are mapped as `time` */
        const struct change *base; /* a function of the head that Hotspot counts from, or NULL */
};

static void view_reset(struct view *view)
{
        rangemap_deinit(&view->functions);
        rangemap_deinit(&view->heads);
        view->base = NULL;
}

static bool is_recorded(const struct change *change)
{
        return change->kind == CHANGE_RECORDED_FILE || change->kind == CHANGE_RECORDED_MEMORY;
}

static int compare_changes(const void *left, const void *right)
{
        const struct change *a = left, *b = right;

        return compare_u64(a->time, b->time)
                       ?: compare_u64(is_recorded(a), is_recorded(b))
                       ?: compare_u64(a->order, b->order);
}

void changes_sort(struct changes *changes)
{
        ARRAY_SORT(changes->all, changes->count, compare_changes);
}

static const struct change *function_of(const struct range *range)
{
        return (const struct change *)(uintptr_t)range->value;
}

static uint64_t head_address(const struct change *function)
{
        return function->mapping.address - function->mapping.offset;
}

static bool share_head(const struct change *a, const struct change *b)
{
        return a && a->object == b->object && head_address(a) == head_address(b);
}

static void append(struct view *view, enum change_kind kind, const struct object *object,
                   struct object_mapping mapping)
{
        struct changes *additions = view->additions;

        XAPPEND(additions->all, additions->count,
                (struct change){ view->time, (uint32_t)additions->count, view->pid, kind,
                                 .object = object, .mapping = mapping });
}

/* Hotspot passes over a mapping that it has already, as it may have from the process's parent. */
static void clear_byte(struct view *view, uint64_t address)
{
        append(view, CHANGE_UNKNOWN, NULL, (struct object_mapping){ address, 1, address });
}

static void map_head(struct view *view, const struct change *function)
{
        struct object_mapping head = { head_address(function), function->head_size, 0 };
        const struct range *old = rangemap_at(&view->heads, head.address);

        /* It takes no new base for a file above the present one, which this makes it forget. */
        if (function->object->has_many_heads &&
            (!view->base ||
             (view->base->object == function->object && head_address(view->base) < head.address))) {
                append(view, CHANGE_OBJECT, function->object, (struct object_mapping){ 0, 1, 1 });
                clear_byte(view, 0);
        }
        clear_byte(view, head.address);
        append(view, CHANGE_OBJECT, function->object, head);
        if (!old)
                xrangemap_assign(&view->heads,
                                 (struct range){ head.address, head.address + head.size,
                                                 .value = (uintptr_t)function });
        view->base = function;
}

/* Hotspot keeps a file open for each head until something is mapped over one. */
static void count_bytes(struct view *view, const struct change *function, uint64_t added,
                        uint64_t removed)
{
        const struct range *known = rangemap_at(&view->heads, head_address(function));

        if (!known || function->head_size != LAYOUT_RUN_HEAD_SIZE)
                return;

        struct range head = *known;
        head.time += added - removed;
        if (head.time > 0) {
                xrangemap_insert(&view->heads, &head);
                return;
        }
        clear_byte(view, head.start);
        rangemap_remove(&view->heads, head.start);
        if (share_head(view->base, function))
                view->base = NULL;
}

static void remove_functions(struct view *view, uint64_t start, uint64_t end)
{
        for (const struct range *it; (it = rangemap_first_in(&view->functions, start, end));) {
                count_bytes(view, function_of(it), 0,
                            min_u64(it->end, end) - max_u64(it->start, start));
                exit_unless_allocated(rangemap_cut(&view->functions, *it, start, end) == 0);
        }
}

static void map_part(struct view *view, struct range part)
{
        const struct change *function = function_of(&part);

        if (!share_head(view->base, function))
                map_head(view, function);
        append(view, CHANGE_OBJECT, function->object,
               (struct object_mapping){ part.start, part.end - part.start,
                                        part.start - head_address(function) });
}

/*
 * For a byte whose mapping may have been cut. Mapping its function again gives a base to all that
 * was merged with it. Returns the function's size, or 0 if there is none.
 */
static uint64_t mend(struct view *view, uint64_t address)
{
        const struct range *part = rangemap_at(&view->functions, address);

        if (!part)
                return 0;
        clear_byte(view, address);
        map_part(view, *part);
        return part->end - part->start;
}

static bool continues(const struct view *view, const struct change *change, uint64_t address)
{
        const struct range *part = rangemap_at(&view->functions, address);

        return part && share_head(change, function_of(part));
}

static void restore_heads(struct view *view, uint64_t start, uint64_t end)
{
        for (const struct range *it; (it = rangemap_first_in(&view->heads, start, end));) {
                struct range head = *it;

                start = head.end;
                map_head(view, function_of(&head));
        }
}

static void append_hidden(struct view *view, const struct change *change)
{
        if (change->head_size > 0 && !rangemap_at(&view->heads, head_address(change)))
                map_head(view, change);
        append(view, change->kind, change->object, change->mapping);
        view->additions->all[view->additions->count - 1].hidden = true;
}

static void apply(struct view *view, const struct change *change)
{
        struct range range = { change->mapping.address,
                               sum_u64(change->mapping.address, change->mapping.size),
                               .value = (uintptr_t)change };

        view->time = sum_u64(change->time, is_recorded(change));
        if (range.start == range.end)
                return;
        if (change->hidden) {
                append_hidden(view, change);
                return;
        }
        remove_functions(view, range.start, range.end);
        if (change->head_size > 0) {
                if (view->is_forked)
                        clear_byte(view, range.start);
                map_part(view, range);
                xrangemap_insert(&view->functions, &range);
                count_bytes(view, change, range.end - range.start, 0);
        } else {
                if (!is_recorded(change))
                        append(view, change->kind, change->object, change->mapping);
                if (change->object || change->kind == CHANGE_RECORDED_FILE)
                        view->base = NULL;
                restore_heads(view, range.start, range.end);
        }

        if (!continues(view, change, range.start - 1))
                mend(view, range.start - 1);

        /* A mapping is not merged with one that starts at its end, as after a cleared last byte. */
        if (!continues(view, change, range.end) || (view->is_forked && change->mapping.size == 1))
                while (mend(view, range.end) == 1)
                        range.end++;
}

void heads_add(const struct changes *changes, struct changes *additions)
{
        CLEANUP(view_reset) struct view view = { .additions = additions };

        for (size_t i = 0; i < changes->count; i++) {
                const struct change *change = &changes->all[i];

                view.pid = change->pid;
                if (change->kind == CHANGE_FORK || change->kind == CHANGE_EXEC) {
                        view_reset(&view);
                        view.is_forked = change->kind == CHANGE_FORK;
                } else {
                        apply(&view, change);
                }
        }
}
