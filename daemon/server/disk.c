/* SPDX-License-Identifier: MIT */
#include "server/disk.h"

#include <sys/statvfs.h>

#include "base/now.h"
#include "server/stream.h"

/* One missing dump fails a whole `perf inject`, which mostly follows soon after the recording. */
#define RECENT (3600 * NS_PER_S)

#define MEASUREMENT_LASTS (100 * NS_PER_MS)

/* On a disk that others have filled, captures still get half of what is left, up to this. */
#define ROOM_ASSURED (64 * MIB)

#define NEW_CAPTURE_BYTES (3 * LEDGER_BLOCK)
#define COMMIT_BYTES 512 /* cursors, losses and the commit itself, and later the end */
#define OVERDRAFT_MAX (16 * KIB)

/* A larger record that does not fit says nothing about the next. */
#define WANTED_MAX (64 * KIB)

/* Far from every limit, one check stands for the records of so many bytes. */
#define ASSURED_AHEAD (64 * KIB)

void disk_measure(struct server *server)
{
        struct disk *disk = &server->disk;
        struct statvfs status;

        disk->measured = now_ns(CLOCK_MONOTONIC_COARSE);
        /* Some, such as ramfs, have no size. */
        if (statvfs(server->place.path, &status) < 0 || status.f_blocks == 0) {
                disk->size = disk->available = UINT64_MAX / 4;
                return;
        }
        disk->size = (uint64_t)status.f_blocks * status.f_frsize;
        /* What a removal under way has freed so far is still counted as due. */
        disk->available = min_u64((uint64_t)status.f_bavail * status.f_frsize,
                                  disk->vacuum.bytes_due > 0 ? disk->available : UINT64_MAX);
        disk->out_of_inodes = status.f_files > 0 && status.f_favail < 3;
}

int disk_init(struct server *server)
{
        ledger_init(&server->disk.ledger);
        disk_measure(server);

        int r = vacuum_init(&server->disk.vacuum, server);
        return r < 0 ? log_errno(r, "cannot set up the event loop: %m") : 0;
}

void disk_deinit(struct server *server)
{
        vacuum_deinit(&server->disk.vacuum);
        ledger_deinit(&server->disk.ledger);
}

static uint64_t soon_available(const struct disk *disk)
{
        return disk->available + disk->vacuum.bytes_due;
}

struct disk_limits disk_limits(const struct server *server)
{
        const struct limits *limits = &server->settings.limits;
        const struct disk *disk = &server->disk;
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
        return excess_u64(now_ns(CLOCK_REALTIME), item->facts.end) > age;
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
                bytes = excess_u64(bytes, oldest->facts.bytes);
                vacuum_condemn(&disk->vacuum, oldest);
        }
}

/* By how much each limit would be passed with `more` bytes. */
struct shortage {
        uint64_t share, use, free;
};

static struct shortage find_shortage(const struct server *server, const struct account *user,
                                     uint64_t more)
{
        struct disk_limits limits = disk_limits(server);

        return (struct shortage){
                .share = excess_u64((user ? user->used : 0) + more, limits.user_use),
                .use = excess_u64(server->disk.ledger.total.used + more, limits.use),
                .free = excess_u64(limits.keep_free + more, soon_available(&server->disk)),
        };
}

static bool is_short(struct shortage shortage)
{
        return shortage.share > 0 || shortage.use > 0 || shortage.free > 0;
}

static void evict_for_all(struct server *server, uint64_t more)
{
        evict(&server->disk, NULL, find_shortage(server, NULL, more).use);
        evict(&server->disk, NULL, find_shortage(server, NULL, more).free);
}

/* Removes nothing unless that is enough. On failure, names the setting that is in the way. */
static int make_room(struct server *server, uid_t uid, uint64_t more, const char **ret_limit)
{
        struct disk *disk = &server->disk;
        const struct account *user = ledger_account(&disk->ledger, uid);
        struct shortage shortage = find_shortage(server, user, more);

        if (shortage.free > 0 ||
            now_ns(CLOCK_MONOTONIC_COARSE) - disk->measured > MEASUREMENT_LASTS) {
                disk_measure(server);
                shortage = find_shortage(server, user, more);
        }
        if (!is_short(shortage))
                return 0;

        bool over_share = shortage.share > (user ? user->reclaimable : 0);
        if (over_share || shortage.use > disk->ledger.total.reclaimable) {
                *ret_limit = over_share ? "max-user-use" : "max-use";
                return -EDQUOT;
        }
        if (shortage.free > disk->ledger.total.reclaimable) {
                *ret_limit = "keep-free";
                return -ENOSPC;
        }

        evict(disk, &uid, shortage.share);
        evict_for_all(server, more);

        /* A parent may turn out to be needed by another user's capture. */
        *ret_limit = "max-user-use";
        return find_shortage(server, ledger_account(&disk->ledger, uid), more).share > 0 ? -EDQUOT
                                                                                         : 0;
}

void disk_tick(struct server *server)
{
        struct disk *disk = &server->disk;
        uint64_t age = server->settings.limits.age;

        for (struct item *oldest;
             age > 0 && (oldest = TAILQ_FIRST(&disk->ledger.total.queue)) && is_older(oldest, age);)
                vacuum_condemn(&disk->vacuum, oldest);

        disk_measure(server);
        evict(disk, NULL, find_shortage(server, NULL, 0).use);
        /* What fills the disk may be the very recording that needs the recent ones. */
        for (struct item *oldest; find_shortage(server, NULL, 0).free > 0 &&
                                  (oldest = TAILQ_FIRST(&disk->ledger.total.queue)) &&
                                  is_older(oldest, RECENT);)
                vacuum_condemn(&disk->vacuum, oldest);
        disk->low &= find_shortage(server, NULL, WANTED_MAX).free > 0;
}

void disk_enforce_all(struct server *server)
{
        const struct item *item;

        TAILQ_FOREACH(item, &server->disk.ledger.items, link) {
                uid_t uid = item->facts.uid;

                if (item->account)
                        evict(&server->disk, &uid, find_shortage(server, item->account, 0).share);
        }
        disk_tick(server);
}

static void note_low(struct server *server)
{
        if (!server->disk.low)
                server_warn(server, DISK_LOW_FORMAT, server->place.path);
        server->disk.low = true;
}

int disk_admit_capture(struct server *server, uid_t uid)
{
        const char *limit = NULL;

        int r = make_room(server, uid, NEW_CAPTURE_BYTES, &limit);
        if (r == -ENOSPC)
                note_low(server);
        else if (r < 0)
                server_warn(server, "uid %u gets no new capture: live ones have reached --%s", uid,
                            limit);
        return r;
}

static uint64_t footprint(const struct capture *capture, uint64_t dump, uint64_t sidecar)
{
        return LEDGER_BLOCK + align_up(dump, LEDGER_BLOCK) + align_up(sidecar, LEDGER_BLOCK) +
               capture->allowance.item->extra;
}

/* What the capture's footprint grows by with `more` bytes. UINT64_MAX past its own limit. */
static uint64_t growth(const struct capture *capture, uint64_t more)
{
        const struct writer *writer = &capture->writer;
        const struct server *server = capture->server;
        uint64_t dump = writer->dump_size + writer->batch->dump.size;
        uint64_t sidecar = writer->sidecar_size + writer->batch->sidecar.size + writer->notes.size +
                           more + COMMIT_BYTES;

        if (dump + sidecar >
            space_in_bytes(server->settings.limits.capture_size, server->disk.size))
                return UINT64_MAX;
        return excess_u64(footprint(capture, dump, sidecar), capture->allowance.item->facts.bytes);
}

static bool has_room_to_spare(const struct capture *capture, uint64_t more)
{
        /* A block more, since the bytes may be split between the two files. */
        uint64_t bytes = growth(capture, more + LEDGER_BLOCK);

        return bytes != UINT64_MAX &&
               !is_short(find_shortage(capture->server, capture->allowance.item->account, bytes));
}

static int make_room_for(struct capture *capture, uint64_t more, const char **ret_limit)
{
        struct allowance *allowance = &capture->allowance;
        uint64_t pending = writer_pending(&capture->writer) + more;

        *ret_limit = "max-capture-size";
        if (pending < allowance->assured)
                return 0;
        allowance->assured = 0;

        uint64_t bytes = growth(capture, more);
        int r = bytes == UINT64_MAX
                        ? -EDQUOT
                        : make_room(capture->server, capture->identity.uid, bytes, ret_limit);

        /* A batch that has begun is committed before any other capture can take room. */
        if (r == 0 && capture->writer.batch->sidecar.size > 0 &&
            has_room_to_spare(capture, more + ASSURED_AHEAD))
                allowance->assured = pending + ASSURED_AHEAD;
        return r;
}

static void tell_clients(struct capture *capture)
{
        uint32_t refusal = capture->allowance.wanted > 0;
        struct stream *stream;

        TAILQ_FOREACH(stream, &capture->streams, link)
                if (stream_has_ring(stream) && stream->ring.shared->refusal != refusal)
                        atomic_store(&stream->ring.shared->refusal, refusal);
}

/* Acts on what make_room_for() said about a record of this size. */
static int conclude(struct capture *capture, int verdict, const char *limit, uint64_t size)
{
        struct allowance *allowance = &capture->allowance;

        if (verdict == 0)
                allowance->overdraft = 0;
        if (verdict == -ENOSPC)
                note_low(capture->server);
        if (verdict != -EDQUOT)
                return verdict;

        if (!allowance->warned)
                capture_warn(capture,
                             "%s (uid %u) has reached --%s; what does not fit is counted as lost",
                             capture->identity.id, capture->identity.uid, limit);
        allowance->warned = true;
        if (allowance->wanted == 0 &&
            (size <= WANTED_MAX || make_room_for(capture, WANTED_MAX, &limit) == -EDQUOT)) {
                /* A block more, since the record may start a new one in each file. */
                allowance->wanted = min_u64(size, WANTED_MAX) + LEDGER_BLOCK;
                tell_clients(capture);
        }
        return verdict;
}

int disk_admit(struct capture *capture, uint64_t more)
{
        const char *limit;

        int r = make_room_for(capture, more, &limit);
        return conclude(capture, r, limit, more);
}

int disk_admit_function(struct capture *capture, struct writer_mark mark)
{
        const char *limit;

        int r = make_room_for(capture, 0, &limit);
        return conclude(capture, r, limit, r < 0 ? writer_take_back(&capture->writer, mark) : 0);
}

void disk_review(struct capture *capture)
{
        const char *limit;

        if (capture->allowance.wanted > 0 &&
            make_room_for(capture, capture->allowance.wanted, &limit) != -EDQUOT)
                capture->allowance.wanted = 0;
        tell_clients(capture);
}

bool disk_allows_commit(struct capture *capture)
{
        const char *limit;

        /* A batch holds only what was admitted, or the end. */
        if (capture->writer.batch->sidecar.size > 0 || capture->allowance.overdraft < OVERDRAFT_MAX)
                return true;
        return make_room_for(capture, 0, &limit) == 0;
}

void disk_note_failure(struct server *server, int error, uint64_t size)
{
        struct disk *disk = &server->disk;
        struct item *oldest = TAILQ_FIRST(&disk->ledger.total.queue);

        if ((error != -ENOSPC && error != -EDQUOT) || !oldest || disk->vacuum.bytes_due > 0)
                return;

        disk_measure(server);
        uint64_t lacking = find_shortage(server, NULL, size + NEW_CAPTURE_BYTES).free;
        if (lacking > 0)
                evict(disk, NULL, lacking);
        /* For a cause that cannot be measured, such as a quota, no recent one is risked. */
        else if (disk->out_of_inodes || is_older(oldest, RECENT))
                vacuum_condemn(&disk->vacuum, oldest);
}

static struct item_facts facts_of(const struct capture *capture, enum item_state state)
{
        return (struct item_facts){
                .state = state,
                .uid = capture->identity.uid,
                .bytes =
                        footprint(capture, capture->writer.dump_size, capture->writer.sidecar_size),
                .end = now_ns(CLOCK_REALTIME),
        };
}

int disk_enter(struct capture *capture)
{
        struct ledger *ledger = &capture->server->disk.ledger;
        struct item *item = ledger_get(ledger, capture->identity.id);

        if (!item)
                return -ENOMEM;
        if (item->facts.state != ITEM_ABSENT)
                return -EEXIST;

        capture->allowance.item = item;
        free(item->path);
        item->path = strdup(capture->path);
        return item->path ? ledger_update(ledger, item, facts_of(capture, ITEM_OPEN)) : -ENOMEM;
}

void disk_update(struct capture *capture)
{
        struct allowance *allowance = &capture->allowance;
        struct disk *disk = &capture->server->disk;
        struct item_facts facts = facts_of(capture, ITEM_OPEN);
        uint64_t sidecar_size = capture->writer.sidecar_size;

        allowance->assured = 0;
        allowance->overdraft += sidecar_size - allowance->sidecar_size;
        allowance->sidecar_size = sidecar_size;
        disk->available =
                excess_u64(disk->available, excess_u64(facts.bytes, allowance->item->facts.bytes));
        ledger_update(&disk->ledger, allowance->item, facts);
}

void disk_keep_parent(struct capture *capture, const char *parent_id)
{
        ledger_set_parent(&capture->server->disk.ledger, capture->allowance.item, parent_id);
}

void disk_leave(struct capture *capture, bool finished)
{
        struct disk *disk = &capture->server->disk;
        struct item *item = capture->allowance.item;

        if (item && finished) {
                item->scan = disk->vacuum.scans_begun;
                ledger_update(&disk->ledger, item, facts_of(capture, ITEM_FINISHED));
        } else if (item) {
                vacuum_forget(&disk->vacuum, item);
        }
        capture->allowance.item = NULL;
}
