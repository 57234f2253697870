/* SPDX-License-Identifier: MIT */
#include "server/space/quota.h"

#include "base/now.h"

#define COMMIT_BYTES 512 /* cursors, losses and the commit itself, and later the end */
#define OVERDRAFT_MAX (16 * KIB)

/* Far from every limit, one check stands for the records of so many bytes. */
#define ASSURED_AHEAD (64 * KIB)

/* The daemon keeps offsets in a sidecar in 35 bits. */
#define CAPTURE_SIZE_MAX (16 * GIB)

/* For a record that passes the end of a turn, and for the blocks that files end in. */
#define MARGIN (5 * LEDGER_BLOCK)

#define GAIN_MIN (16 * KIB)
#define GAIN_MIN_SHARE 64

static uint64_t footprint(const struct quota *quota, uint64_t dump, uint64_t sidecar)
{
        return LEDGER_BLOCK + align_up(dump, LEDGER_BLOCK) + align_up(sidecar, LEDGER_BLOCK) +
               quota->item->extra + quota->copy;
}

static uint64_t own_limit(const struct quota *quota)
{
        return min_u64(space_in_bytes(quota->disk->loop->limits->capture_size, quota->disk->size),
                       CAPTURE_SIZE_MAX);
}

static uint64_t size_of(const struct quota *quota)
{
        return quota->writer->dump_size + quota->writer->sidecar_size;
}

uint64_t quota_least_gain(const struct quota *quota)
{
        return max_u64(GAIN_MIN, min_u64(size_of(quota), own_limit(quota)) / GAIN_MIN_SHARE);
}

static uint64_t droppable(const struct quota *quota)
{
        return quota->can_roll && quota->past >= quota_least_gain(quota) ? quota->past : 0;
}

static struct item_status status_of(const struct quota *quota, enum item_state state, uid_t uid)
{
        return (struct item_status){
                .state = state,
                .uid = uid,
                .bytes = footprint(quota, quota->writer->dump_size, quota->writer->sidecar_size),
                .droppable = state == ITEM_OPEN ? droppable(quota) + quota->item->jitted : 0,
                .end = now_ns(CLOCK_REALTIME),
        };
}

int quota_init(struct quota *quota, struct disk *disk, struct writer *writer,
               const struct identity *identity, const char *path)
{
        struct item *item = ledger_get(&disk->ledger, identity->id);

        if (!item)
                return -ENOMEM;
        if (item->status.state != ITEM_ABSENT)
                return -EEXIST;

        *quota = (struct quota){ disk, writer, item, .turn_bytes = 1,
                                 .sidecar_size = writer->sidecar_size };
        free(item->path);
        item->path = strdup(path);
        if (!item->path)
                return -ENOMEM;
        return ledger_update(&disk->ledger, item, status_of(quota, ITEM_OPEN, identity->uid));
}

void quota_deinit(struct quota *quota, bool finished)
{
        struct item *item = quota->item;

        if (item && finished) {
                item->scan = quota->disk->vacuum.scans_begun;
                ledger_update(&quota->disk->ledger, item,
                              status_of(quota, ITEM_FINISHED, item->status.uid));
        } else if (item) {
                vacuum_forget(&quota->disk->vacuum, item);
        }
        quota->item = NULL;
}

uint64_t quota_limit(const struct quota *quota)
{
        const struct users *users = &quota->disk->loop->users;
        bool held = user_held(users, quota->item->status.uid, RESOURCE_HOLDS) > 0 ||
                    user_held(users, 0, RESOURCE_HOLDS) > 0;
        uint64_t shared =
                size_of(quota) + quota->copy + disk_room(quota->disk, quota->item->account);

        return excess_u64(min_u64(held ? CAPTURE_SIZE_MAX : own_limit(quota), shared), MARGIN);
}

void quota_set_copy(struct quota *quota, uint64_t copy)
{
        if (copy == quota->copy &&
            droppable(quota) + quota->item->jitted == quota->item->status.droppable)
                return;
        quota->copy = copy;
        quota_update(quota);
}

/* What the capture's footprint grows by with `more` bytes. UINT64_MAX past its own limit. */
static uint64_t growth(const struct quota *quota, uint64_t more)
{
        const struct writer *writer = quota->writer;
        uint64_t dump = writer->dump_size + writer->batch->dump.size;
        uint64_t sidecar = writer->sidecar_size + writer->batch->sidecar.size + writer->notes.size +
                           more + COMMIT_BYTES;

        if (dump + sidecar > own_limit(quota) + droppable(quota))
                return UINT64_MAX;
        return excess_u64(footprint(quota, dump, sidecar), quota->item->status.bytes);
}

static int make_room(struct quota *quota, uint64_t more, const char **ret_limit)
{
        uint64_t pending = writer_pending(quota->writer) + more;

        *ret_limit = "max-capture-size";
        if (pending < quota->assured)
                return 0;
        quota->assured = 0;

        uint64_t bytes = growth(quota, more);
        int r = bytes == UINT64_MAX
                        ? -EDQUOT
                        : disk_make_room(quota->disk, quota->item->status.uid, bytes, ret_limit);
        if (r < 0 && bytes <= droppable(quota))
                return 0;

        /* A batch that has begun is committed before any other capture can take room. */
        if (r < 0 || quota->writer->batch->sidecar.size == 0)
                return r;

        /* A block more, since the bytes may be split between the two files. */
        bytes = growth(quota, more + ASSURED_AHEAD + LEDGER_BLOCK);
        if (bytes != UINT64_MAX && disk_has_room(quota->disk, quota->item->account, bytes))
                quota->assured = pending + ASSURED_AHEAD;
        return 0;
}

int quota_check(struct quota *quota, uint64_t more)
{
        const char *limit;

        return make_room(quota, more, &limit);
}

/* Acts on what make_room() said about a record of this size. */
static int conclude(struct quota *quota, int r, const char *limit, uint64_t size)
{
        const struct item *item = quota->item;

        if (r == 0)
                quota->overdraft = 0;
        if (r == -ENOSPC)
                disk_note_low(quota->disk);
        if (r != -EDQUOT)
                return r;

        if (!quota->warned)
                loop_warn_about(
                        quota->disk->loop,
                        (&(struct log_subject){ (pid_t)quota->writer->pid, item->status.uid,
                                                item->id }),
                        "%s (uid %u) has reached --%s; what does not fit is counted as lost",
                        item->id, item->status.uid, limit);
        quota->warned = true;
        /* A block more, since the record may start a new one in each file. */
        if (quota->wanted == 0 &&
            (size <= DISK_SMALL_RECORD || quota_check(quota, DISK_SMALL_RECORD) == -EDQUOT))
                quota->wanted = min_u64(size, DISK_SMALL_RECORD) + LEDGER_BLOCK;
        return r;
}

int quota_admit(struct quota *quota, uint64_t more)
{
        const char *limit;

        int r = make_room(quota, more, &limit);
        return conclude(quota, r, limit, more);
}

int quota_admit_since(struct quota *quota, struct writer_mark mark)
{
        uint64_t pending = writer_pending(quota->writer);
        const char *limit;

        int r = make_room(quota, 0, &limit);
        if (r < 0)
                writer_take_back(quota->writer, mark);
        return conclude(quota, r, limit, pending - writer_pending(quota->writer));
}

bool quota_overdraw(struct quota *quota, uint64_t more)
{
        int r = quota_check(quota, more);

        if (r != -EDQUOT || quota->overdraft + more > OVERDRAFT_MAX)
                return r == 0;
        quota->overdraft += more;
        return true;
}

bool quota_allows_commit(struct quota *quota)
{
        /* A batch holds only what was admitted, or the end. Counts leave room for placeholders. */
        return quota->writer->batch->sidecar.size > 0 || quota->overdraft < OVERDRAFT_MAX / 4 ||
               quota_check(quota, 0) == 0;
}

void quota_update(struct quota *quota)
{
        struct item_status status = status_of(quota, ITEM_OPEN, quota->item->status.uid);
        struct disk *disk = quota->disk;

        quota->assured = 0;
        quota->overdraft += excess_u64(quota->writer->sidecar_size, quota->sidecar_size);
        quota->sidecar_size = quota->writer->sidecar_size;
        disk->available = excess_u64(disk->available + quota->item->status.bytes, status.bytes);
        ledger_update(&disk->ledger, quota->item, status);
}

void quota_review(struct quota *quota)
{
        if (quota->wanted > 0 && quota_check(quota, quota->wanted) != -EDQUOT)
                quota->wanted = 0;
}

void quota_keep_parent(struct quota *quota, const struct sidecar_parent *parent)
{
        quota->item->fork_time = parent ? parent->time : 0;
        ledger_set_parent(&quota->disk->ledger, quota->item, parent ? parent->id : "");
}
