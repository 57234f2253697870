/* SPDX-License-Identifier: MIT */
#include "server/intake/follower.h"
#include "server/capture/publish.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/io.h"
#include "server/capture/marker.h"
#include "server/intake/deliver.h"
#include "server/loop/closer.h"
#include "store/v8lines.h"

/* Small, since what a turn leaves of it is read again. */
#define WINDOW (64 * KIB)
/* A torn record shows only in what follows it. This holds the fixed part of any record. */
#define LOOKAHEAD 128U
#define PUNCH_AT (256 * KIB)
#define HEADER_PAGE 4096U /* is never punched out, so that a new header can be told from it */
#define DAMAGE_MAX (64 * MIB)

/* A file that has been quiet for longer is left to the daemon's tick. */
#define POLL_INTERVAL (20 * NS_PER_MS)
#define POLLING_LASTS NS_PER_S

/* The calls that take the file's lock, which a client can hold for as long as it likes. */
struct punching {
        struct job job;
        struct follower *follower;
        struct dump_header header;
        uint64_t end;
        uint64_t time; /* of the last record before that */
        bool busy;
};

struct follower {
        struct source source;
        struct jobs *jobs;
        struct punching punching;
        bool freed;     /* while that was busy */
        bool abandoned; /* no daemon will read on */

        struct dump_header header; /* zeros until there is one */
        uint64_t goal;             /* the file's size when the round began */
        uint64_t wanted;           /* the size that it needs for a round to get further */
        uint64_t damage;           /* bytes since the last function */
        uint64_t time;             /* of the latest record, as it is written */
        bool warned;

        struct foreign_batch batch;
        struct buffer batched_lines; /* copies, since the file is punched out behind us */

        /* Within a turn: a copy of the file, and the part of it from the position on. */
        struct buffer window;
        struct bytes unread;
};

static struct follower *follower_of(const struct stream *stream)
{
        return (struct follower *)stream->source;
}

const char *follower_check(int fd)
{
        if (!io_is_plain_memfd(fd))
                return "a dump that is no memfd";
        if ((fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDWR)
                return "a dump that is not open for both reading and writing";
        return NULL;
}

static uint64_t file_size(int fd)
{
        struct stat status;

        return fstat(fd, &status) < 0 ? 0 : (uint64_t)status.st_size;
}

static bool read_header(int fd, struct dump_header *ret_header)
{
        return io_read_at(fd, ret_header, sizeof(*ret_header), 0) == 0 &&
               ret_header->magic == DUMP_MAGIC && ret_header->size >= sizeof(*ret_header);
}

static bool has_other_header(int fd, const struct dump_header *known)
{
        struct dump_header header;

        return read_header(fd, &header) && memcmp(&header, known, sizeof(header)) != 0;
}

/* The bookmark lets a capture that has not seen the start take the dump up. */
static void punch(struct job *job)
{
        const struct punching *punching = (struct punching *)job;
        int fd = punching->follower->source.fd;
        struct foreign_bookmark bookmark = {
                { DUMP_GAP, sizeof(bookmark), punching->time },
                { .size = UINT64_MAX, .resume = punching->end },
        };

        if (has_other_header(fd, &punching->header))
                return;
        if (!(fcntl(fd, F_GETFL) & O_APPEND) && file_size(fd) >= punching->end &&
            pwrite(fd, &bookmark, sizeof(bookmark), punching->header.size) < 0)
                return;
        fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, HEADER_PAGE,
                  (off_t)(punching->end - HEADER_PAGE));
}

/* Or the process would fill memory with it. The client's memfd says whether that is allowed. */
static void seal(struct job *job)
{
        int fd = ((struct punching *)job)->follower->source.fd;

        if (fcntl(fd, F_ADD_SEALS, F_SEAL_GROW) == 0)
                fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, (off_t)file_size(fd));
}

static void start_job(struct follower *follower, void (*run)(struct job *job))
{
        follower->punching.busy = true;
        follower->punching.job.run = run;
        jobs_start(follower->jobs, &follower->punching.job);
}

static void on_job_done(struct job *job)
{
        struct follower *follower = ((struct punching *)job)->follower;

        follower->punching.busy = false;
        if (follower->abandoned) {
                follower->abandoned = false;
                start_job(follower, seal);
        } else if (follower->freed) {
                closer_close(follower->jobs, follower->source.fd, -1, &follower->source.charge);
                free(follower);
        }
}

static void free_source(struct stream *stream, bool handed_over)
{
        struct follower *follower = follower_of(stream);

        buffer_deinit(&follower->window);
        buffer_deinit(&follower->batched_lines);
        rangemap_deinit(&follower->batch.tables);
        follower->freed = true;
        follower->abandoned = !handed_over;
        if (!follower->punching.busy)
                on_job_done(&follower->punching.job);
}

static void release_memory(struct follower *follower, uint64_t position)
{
        if (follower->punching.busy || position - follower->punching.end < PUNCH_AT)
                return;
        follower->punching.header = follower->header;
        follower->punching.end = position;
        follower->punching.time = follower->time;
        if (position > HEADER_PAGE)
                start_job(follower, punch);
}

static bool reaches_further(const struct stream *stream, uint64_t size)
{
        return size > stream->cursor.position && size >= follower_of(stream)->wanted;
}

static bool was_cut(const struct stream *stream, uint64_t size)
{
        const struct follower *follower = follower_of(stream);

        return stream->cursor.position > 0 &&
               (size < follower->goal || size < stream->cursor.position ||
                has_other_header(follower->source.fd, &follower->header));
}

static bool has_news(const struct stream *stream)
{
        uint64_t size = file_size(stream->source->fd);

        return reaches_further(stream, size) || was_cut(stream, size);
}

static void start_over(struct stream *stream)
{
        struct follower *follower = follower_of(stream);

        /* What it wrote between our last look and the cut is gone. */
        journal_suspect_loss(&stream->capture->journal);
        stream_lose_track(stream, 0);
        stream->cursor.position = follower->goal = follower->wanted = follower->unread.size = 0;
        stream->dirty = true;
}

static bool begin(struct stream *stream, uint64_t now)
{
        uint64_t size = file_size(stream->source->fd);

        if (was_cut(stream, size))
                start_over(stream);
        follower_of(stream)->goal = size;
        if (!reaches_further(stream, size))
                return false;
        stream->last_active = now;
        return true;
}

static uint64_t peek(struct stream *stream, uint64_t now)
{
        const struct follower *follower = follower_of(stream);
        uint64_t position = stream->cursor.position;
        struct dump_header header = follower->header;
        struct bytes unread = follower->unread;
        struct dump_record record;

        /* At the end, what is unfinished is damage. */
        if (!reaches_further(stream, follower->goal) &&
            !(capture_is_ending(stream->capture) && position > 0 && position < follower->goal))
                return TIME_NEVER;

        if (position == 0 && read_header(follower->source.fd, &header))
                position = header.size;
        if (!bytes_read(&unread, &record, sizeof(record)) &&
            io_read_at(follower->source.fd, &record, sizeof(record), position) < 0)
                return 0;
        return stream_date(stream, &record.time, dump_header_clock(&header)) ? record.time : 0;
}

static void warn_once(struct stream *stream, const char *cause)
{
        if (!follower_of(stream)->warned)
                capture_warn(stream->capture, "the dump of pid %d has %s",
                             stream->capture->process.pid, cause);
        follower_of(stream)->warned = true;
}

/* A forked child that flushes its parent's buffer writes records a second time. */
static bool is_repeat(struct stream *stream, const struct record *load)
{
        struct fact fact = record_fact(load, load->time);

        if (!stream_date(stream, &fact.time, load->clock))
                return false;

        const struct range *live = model_subject(&stream->capture->code.model, &fact);
        return live && live->end - live->start == fact.size && live->time == fact.time;
}

static void store_item(struct stream *stream, enum foreign_kind kind, struct foreign_item *item)
{
        CLEANUP(buffer_deinit) struct buffer lines = { 0 };
        const char *cause = NULL;

        v8_mend_lines(item, &lines);
        struct record record = {
                .type = kind == FOREIGN_MOVE ? WIRE_RECORD_MOVE : WIRE_RECORD_LOAD,
                .clock = dump_header_clock(&follower_of(stream)->header),
                .time = item->time,
                .function = item->function,
                .target = item->target,
                .raw_eh_frame = item->raw_eh_frame,
                .raw_eh_frame_address = item->raw_eh_frame_address,
        };

        if (kind == FOREIGN_FUNCTION) {
                if (item->function.code.size == 0 || is_repeat(stream, &record))
                        return;
                cause = record_check_load(&record);
        }
        if (cause)
                deliver_invalid(stream, &record, -EBADMSG);
        if (cause || deliver_record(stream, &record, &cause) < 0)
                warn_once(stream, cause);
}

static void store_gap(struct stream *stream, struct fact gap)
{
        enum clock_kind clock = dump_header_clock(&follower_of(stream)->header);
        uint64_t stamp = gap.time;
        bool dated = gap.time > 0 && stream_date(stream, &gap.time, clock);

        if (dated && timekeeper_admit(capture_timekeeper(stream->capture), &stamp, clock,
                                      stream->capture->process.monotonic_offset))
                capture_advance(stream->capture, stamp, clock);

        /* Damage before a record that we had is part of a buffer that was written twice. */
        if (dated || !stream_date(stream, &gap.until, clock) || gap.until > stream->latest) {
                gap.time = gap.until = dated ? gap.time : stream->latest + 1;
                stream_lose(stream, &gap);
        }
        journal_suspect_loss(&stream->capture->journal);
}

static void store_unmap(struct stream *stream, struct fact unmap)
{
        enum clock_kind clock = dump_header_clock(&follower_of(stream)->header);
        struct capture *capture = stream->capture;
        uint64_t stamp = unmap.time;

        if (!stream_date(stream, &unmap.time, clock)) {
                store_gap(stream, fact_gap(unmap.address, unmap.size, 0, TIME_NEVER));
                return;
        }
        if (timekeeper_admit(capture_timekeeper(capture), &stamp, clock,
                             capture->process.monotonic_offset))
                capture_advance(capture, stamp, clock);
        stream->latest = max_u64(stream->latest, unmap.time);
        if (code_store(&capture->code, &unmap, NULL) < 0)
                journal_suspect_loss(&capture->journal);
        publish_fact(capture, &unmap, NULL);
}

/* What an earlier reader has freed is not in this capture, which so knows no code from before. */
static void pass_bookmark(struct stream *stream)
{
        struct follower *follower = follower_of(stream);
        struct foreign_bookmark bookmark;

        if (foreign_read_bookmark(follower->source.fd, &follower->header, follower->goal,
                                  &bookmark) < 0 ||
            bookmark.gap.resume <= stream->cursor.position)
                return;

        store_gap(stream, fact_gap_everywhere(bookmark.record.time, TIME_NEVER));
        stream->cursor.position = bookmark.gap.resume;
        stream->dirty = true;
}

/* Returns whether records can be read now. */
static bool pass_header(struct stream *stream)
{
        struct follower *follower = follower_of(stream);
        struct dump_header header;

        if (follower->goal < sizeof(header)) {
                follower->wanted = sizeof(header);
                return false;
        }
        if (read_header(follower->source.fd, &header) && header.size <= HEADER_PAGE) {
                follower->header = header;
                follower->wanted = header.size;
                if (header.size <= follower->goal) {
                        stream->cursor.position = header.size;
                        pass_bookmark(stream);
                }
                return false;
        }
        /* A writer that goes on at its old offset after a cut leaves zeros here. */
        if (follower->header.magic != DUMP_MAGIC)
                follower->damage = UINT64_MAX;
        return follower->damage != UINT64_MAX;
}

/* Returns its size. */
static uint64_t read_window(struct stream *stream)
{
        struct follower *follower = follower_of(stream);
        struct buffer *window = &follower->window;
        uint64_t position = stream->cursor.position;
        uint64_t end = min_u64(follower->goal, max_u64(position, follower->wanted) + WINDOW);

        window->size = 0;
        if (!buffer_extend(window, end - position)) {
                buffer_deinit(window);
                stream_discard(stream, LOSS_CAP, 1, -ENOMEM);
                stream_lose_track(stream, 0);
                stream->cursor.position = end;
        } else if (io_read_at(follower->source.fd, window->data, window->size, position) < 0 ||
                   /* Afterwards, so that the window is known to belong to it. */
                   has_other_header(follower->source.fd, &follower->header)) {
                start_over(stream);
        } else {
                follower->unread = (struct bytes){ window->data, window->size };
        }
        return end - position;
}

/* Without memory for them, functions go without their lines. */
static void pass_batch(struct follower *follower, enum foreign_kind kind, struct foreign_item *item)
{
        struct buffer *copies = &follower->batched_lines;
        struct range table;

        if (item->stray_lines.size > 0 && follower->batch.loading)
                buffer_deinit(copies);

        size_t place = copies->size;
        buffer_append(copies, item->stray_lines.data, item->stray_lines.size);
        if (foreign_batch_pass(&follower->batch, kind, item, place, &table) > 0 && !copies->failed)
                foreign_adopt_lines(item, (struct bytes){ copies->data + table.value, table.time });
}

static void take_item(struct stream *stream)
{
        struct follower *follower = follower_of(stream);
        uint64_t size = follower->unread.size;
        uint64_t window_end = stream->cursor.position + size;
        bool final = capture_is_ending(stream->capture) && window_end == follower->goal;
        struct foreign_item item;

        enum foreign_kind kind = foreign_take(&follower->header, &follower->unread, final, &item);
        if (kind == FOREIGN_PARTIAL) {
                follower->wanted = stream->cursor.position + item.wanted;
                follower->unread.size = 0;
                return;
        }

        if (kind != FOREIGN_DAMAGE && follower->unread.size < LOOKAHEAD &&
            window_end < follower->goal) {
                follower->wanted = window_end;
                follower->unread.size = 0;
                return;
        }

        pass_batch(follower, kind, &item);
        size -= follower->unread.size;
        follower->damage = kind == FOREIGN_FUNCTION ? 0 : follower->damage + size;
        if (kind == FOREIGN_DAMAGE) {
                store_gap(stream, item.gap);
                warn_once(stream, item.dropped ? "gaps: it had no room for some records"
                                               : "a damaged or unfinished record");
        } else if (kind == FOREIGN_UNMAP) {
                store_unmap(stream, foreign_unmap_fact(&item));
        } else if (kind != FOREIGN_OTHER) {
                store_item(stream, kind, &item);
                follower->time = item.time;
        }
        stream->cursor.position += size;
        stream->dirty = true;
}

static uint64_t take(struct stream *stream)
{
        struct follower *follower = follower_of(stream);
        struct capture *capture = stream->capture;
        uint64_t size = 0;

        if (follower->unread.size == 0 && (stream->cursor.position > 0 || pass_header(stream)))
                size = read_window(stream);
        if (follower->unread.size > 0)
                take_item(stream);

        if (follower->damage > DAMAGE_MAX) {
                capture_warn(capture, "pid %d (uid %u) is cut off: its dump is no jitdump",
                             capture->process.pid, capture->identity.uid);
                stream_detach_source(stream, false);
        }
        /* A window of the usual size is no reason to end the turn before it is used. */
        return size / 2;
}

static uint64_t rest(struct stream *stream, uint64_t now, enum progress progress)
{
        struct follower *follower = follower_of(stream);

        buffer_deinit(&follower->window);
        follower->unread.size = 0;
        if (!stream->connection)
                marker_notice(stream->capture);
        release_memory(follower, stream->cursor.position);

        if (progress == PROGRESS_LAST) {
                stream_detach_source(stream, stream->cursor.position == follower->goal);
                return 0;
        }
        return now < stream->last_active + POLLING_LASTS ? POLL_INTERVAL : TIME_NEVER;
}

static const struct source_ops ops = { begin, peek, take, rest, has_news, .free = free_source };

int follower_attach(struct stream *stream, int *fd)
{
        CLEANUP(freep) struct follower *follower = malloc(sizeof(*follower));
        struct stat status;

        if (!follower)
                return -ENOMEM;
        *follower = (struct follower){
                .source = { .ops = &ops, .fd = *fd },
                .jobs = stream->capture->captures->loop->jobs,
                .punching = { .job.done = on_job_done, .follower = follower },
        };

        int r = stream_charge_source(stream, &follower->source);
        if (r < 0)
                return r;

        /* An earlier daemon has read the start. */
        if (stream->cursor.position > 0 && !read_header(*fd, &follower->header))
                stream->cursor.position = 0;
        steal_fd(fd);
        if (fstat(follower->source.fd, &status) == 0) {
                follower->goal = (uint64_t)status.st_size;
                stream->cursor.inode = status.st_ino;
        }
        stream_attach_source(stream, &STEAL(follower)->source);
        if (stream->cursor.position > 0)
                pass_bookmark(stream);
        return 0;
}
