/* SPDX-License-Identifier: MIT */
#include "server/space/disk.h"

#include <string.h>
#include <sys/statvfs.h>

#include "base/now.h"

/* One missing dump fails a whole `perf inject`, which mostly follows soon after the recording. */
#define RECENT (3600 * NS_PER_S)

#define MEASUREMENT_LASTS (100 * NS_PER_MS)

/* On a disk that others have filled, captures still get half of what is left, up to this. */
#define ROOM_ASSURED (64 * MIB)

#define NEW_CAPTURE_BYTES (3 * LEDGER_BLOCK)

void disk_measure(struct disk *disk)
{
        struct statvfs status;

        disk->measured = now_ns(CLOCK_MONOTONIC_COARSE);
        /* Some, such as ramfs, have no size. */
        if (statvfs(disk->directory.path, &status) < 0 || status.f_blocks == 0) {
                disk->size = disk->available = UINT64_MAX / 4;
                return;
        }
        disk->size = (uint64_t)status.f_blocks * status.f_frsize;
        /* What a removal under way has freed so far is still counted as due. */
        disk->available = min_u64((uint64_t)status.f_bavail * status.f_frsize,
                                  disk->vacuum.bytes_due > 0 ? disk->available : UINT64_MAX);
        disk->out_of_inodes = status.f_files > 0 && status.f_favail < 3;
}

static void on_vacuumed(struct vacuum *vacuum, uint64_t freed, bool scanned)
{
        struct disk *disk = (struct disk *)vacuum;

        disk->available += freed;
        if (scanned)
                disk_enforce_all(disk);
        else
                disk_measure(disk);
}

int disk_init(struct disk *disk, struct loop *loop, const char *path)
{
        ledger_init(&disk->ledger);
        disk->loop = loop;

        int r = directory_init(&disk->directory, path);
        if (r < 0)
                return r;
        disk->vacuum = (struct vacuum){ .loop = loop,
                                        .ledger = &disk->ledger,
                                        .path = disk->directory.path,
                                        .done = on_vacuumed };
        disk_measure(disk);
        r = vacuum_start(&disk->vacuum);
        return r < 0 ? log_errno(r, "cannot set up the event loop: %m") : 0;
}

void disk_deinit(struct disk *disk)
{
        vacuum_deinit(&disk->vacuum);
        ledger_deinit(&disk->ledger);
        directory_deinit(&disk->directory);
}

static uint64_t soon_available(const struct disk *disk)
{
        return disk->available + disk->vacuum.bytes_due;
}

struct disk_limits disk_limits(const struct disk *disk)
{
        const struct limits *limits = disk->loop->limits;
        uint64_t use = space_in_bytes(limits->use, disk->size);
        uint64_t room = soon_available(disk) + disk->ledger.total.used;

        return (struct disk_limits){
                .use = use,
                .user_use = limits->user_use.bytes > 0
                                    ? space_in_bytes(limits->user_use, disk->size)
                                    : use / 2,
                .capture_size = space_in_bytes(limits->capture_size, disk->size),
                .keep_free = min_u64(space_in_bytes(limits->keep_free, disk->size),
                                     room - min_u64(room / 2, ROOM_ASSURED)),
        };
}

static bool is_older(const struct item *item, uint64_t age)
{
        return excess_u64(now_ns(CLOCK_REALTIME), item->status.end) > age;
}

/* Frees `bytes` from the captures of one user, or of all if `uid` is NULL. */
static void evict(struct disk *disk, const uid_t *uid, uint64_t bytes)
{
        while (bytes > 0) {
                struct account *account =
                        uid ? ledger_account(&disk->ledger, *uid) : &disk->ledger.total;
                struct item *oldest = account ? TAILQ_FIRST(&account->queue) : NULL;

                if (!oldest || (bytes > account->reclaimable && !is_older(oldest, RECENT)))
                        return;
                bytes = excess_u64(bytes, oldest->status.bytes);
                vacuum_evict(&disk->vacuum, oldest);
        }
}

/* By how much each limit would be passed with `more` bytes. */
struct shortage {
        uint64_t share, use, free;
};

static struct shortage find_shortage(const struct disk *disk, const struct account *user,
                                     uint64_t more)
{
        struct disk_limits limits = disk_limits(disk);

        return (struct shortage){
                .share = excess_u64((user ? user->used : 0) + more, limits.user_use),
                .use = excess_u64(disk->ledger.total.used + more, limits.use),
                .free = excess_u64(limits.keep_free + more, soon_available(disk)),
        };
}

static bool is_short(struct shortage shortage)
{
        return shortage.share > 0 || shortage.use > 0 || shortage.free > 0;
}

uint64_t disk_room(const struct disk *disk, const struct account *user)
{
        const struct account *all = &disk->ledger.total;
        struct disk_limits limits = disk_limits(disk);

        return min_u64(min_u64(excess_u64(limits.user_use, user->used - user->reclaimable),
                               excess_u64(limits.use, all->used - all->reclaimable)),
                       excess_u64(soon_available(disk) + all->reclaimable, limits.keep_free));
}

bool disk_has_room(const struct disk *disk, const struct account *user, uint64_t more)
{
        return !is_short(find_shortage(disk, user, more));
}

static void evict_for_all(struct disk *disk, uint64_t more)
{
        evict(disk, NULL, find_shortage(disk, NULL, more).use);
        evict(disk, NULL, find_shortage(disk, NULL, more).free);
}

/* Live captures roll within a second of a limit being reached. */
static uint64_t freeable(const struct account *account)
{
        return account ? account->reclaimable + account->droppable : 0;
}

int disk_make_room(struct disk *disk, uid_t uid, uint64_t more, const char **ret_limit)
{
        const struct account *user = ledger_account(&disk->ledger, uid);
        struct shortage shortage = find_shortage(disk, user, more);

        if (shortage.free > 0 ||
            now_ns(CLOCK_MONOTONIC_COARSE) - disk->measured > MEASUREMENT_LASTS) {
                disk_measure(disk);
                shortage = find_shortage(disk, user, more);
        }
        if (!is_short(shortage))
                return 0;

        bool over_share = shortage.share > freeable(user);
        if (over_share || shortage.use > freeable(&disk->ledger.total)) {
                *ret_limit = over_share ? "max-user-use" : "max-use";
                return -EDQUOT;
        }
        if (shortage.free > freeable(&disk->ledger.total)) {
                *ret_limit = "keep-free";
                return -ENOSPC;
        }

        evict(disk, &uid, shortage.share);
        evict_for_all(disk, more);

        /* A parent may turn out to be needed by another user's capture. */
        *ret_limit = "max-user-use";
        user = ledger_account(&disk->ledger, uid);
        return find_shortage(disk, user, more).share > (user ? user->droppable : 0) ? -EDQUOT : 0;
}

static bool has_expired(const struct disk *disk, const struct item *item)
{
        uint64_t age = disk->loop->limits->age;

        return item->status.end == ITEM_END_REMOVED || (age > 0 && is_older(item, age));
}

void disk_tick(struct disk *disk)
{
        for (struct item *oldest;
             (oldest = TAILQ_FIRST(&disk->ledger.total.queue)) && has_expired(disk, oldest);)
                vacuum_evict(&disk->vacuum, oldest);

        disk_measure(disk);
        evict(disk, NULL, find_shortage(disk, NULL, 0).use);
        /* What fills the disk may be the very recording that needs the recent ones. */
        for (struct item *oldest; find_shortage(disk, NULL, 0).free > 0 &&
                                  (oldest = TAILQ_FIRST(&disk->ledger.total.queue)) &&
                                  is_older(oldest, RECENT);)
                vacuum_evict(&disk->vacuum, oldest);
        disk->low &= find_shortage(disk, NULL, DISK_SMALL_RECORD).free > 0;
}

void disk_enforce_all(struct disk *disk)
{
        const struct item *item;

        TAILQ_FOREACH(item, &disk->ledger.items, link) {
                uid_t uid = item->status.uid;

                if (item->account)
                        evict(disk, &uid, find_shortage(disk, item->account, 0).share);
        }
        disk_tick(disk);
}

void disk_note_low(struct disk *disk)
{
        if (!disk->low)
                loop_warn(disk->loop, DISK_LOW_FORMAT, disk->directory.path);
        disk->low = true;
}

int disk_admit_capture(struct disk *disk, uid_t uid)
{
        const char *limit = NULL;

        int r = disk_make_room(disk, uid, NEW_CAPTURE_BYTES, &limit);
        if (r == -ENOSPC)
                disk_note_low(disk);
        else if (r < 0)
                loop_warn(disk->loop, "uid %u gets no new capture: live ones have reached --%s",
                          uid, limit);
        return r;
}

void disk_note_failure(struct disk *disk, int error, uint64_t size)
{
        struct item *oldest = TAILQ_FIRST(&disk->ledger.total.queue);

        if ((error != -ENOSPC && error != -EDQUOT) || !oldest || disk->vacuum.bytes_due > 0)
                return;

        disk_measure(disk);
        uint64_t lacking = find_shortage(disk, NULL, size + NEW_CAPTURE_BYTES).free;
        if (lacking > 0)
                evict(disk, NULL, lacking);
        /* For a cause that cannot be measured, such as a quota, no recent one is risked. */
        else if (disk->out_of_inodes || is_older(oldest, RECENT))
                vacuum_evict(&disk->vacuum, oldest);
}

void disk_note_outcome(struct disk *disk, int error)
{
        if (error == disk->write_error)
                return;

        disk->write_error = error;
        if (error < 0)
                loop_warn(disk->loop, "cannot write to %s: %s; %s", disk->directory.path,
                          strerror(-error), directory_remedy(error));
        else if (log_limit_allows(&disk->loop->log_limit))
                log_info("writing to %s works again", disk->directory.path);
}
