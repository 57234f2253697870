/* SPDX-License-Identifier: MIT */
#include "server/follower.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/io.h"
#include "server/closer.h"
#include "server/marker.h"
#include "server/stream.h"
#include "store/v8lines.h"

#define WINDOW (256 * KIB)
#define PUNCH_AT (256 * KIB)
#define HEADER_PAGE 4096U /* is never punched out, so that a new header can be told from it */
#define DAMAGE_MAX (64 * MIB)

/* A file that has been quiet for longer is left to the daemon's tick. */
#define POLL_INTERVAL (20 * NS_PER_MS)
#define POLLING_LASTS NS_PER_S

struct follower {
        struct job job; /* for the calls that take the file's lock */
        struct jobs *jobs;
        struct charge charge;
        int fd;

        struct dump_header header; /* zeros until there is one */
        uint64_t wanted;           /* the size that the file needs for a turn to get further */
        uint64_t damage;           /* bytes since the last function */
        bool warned;

        /* The job's, while `busy`. */
        struct dump_header punch_header;
        uint64_t punch_end;
        bool busy;
        bool freed;     /* meanwhile */
        bool abandoned; /* no daemon will read on */
};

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

/* This takes the file's lock, which a client can hold for as long as it likes. */
static void punch(struct job *job)
{
        const struct follower *follower = (struct follower *)job;

        if (!has_other_header(follower->fd, &follower->punch_header))
                fallocate(follower->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, HEADER_PAGE,
                          (off_t)(follower->punch_end - HEADER_PAGE));
}

/* Or the process would fill memory with it. The client's memfd says whether that is allowed. */
static void seal(struct job *job)
{
        const struct follower *follower = (struct follower *)job;

        if (fcntl(follower->fd, F_ADD_SEALS, F_SEAL_GROW) == 0)
                fallocate(follower->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
                          (off_t)file_size(follower->fd));
}

static void on_job_done(struct job *job)
{
        struct follower *follower = (struct follower *)job;

        follower->busy = false;
        if (follower->freed)
                follower_free(follower, follower->abandoned);
}

static void release_memory(struct follower *follower, uint64_t position)
{
        if (follower->busy || position - follower->punch_end < PUNCH_AT)
                return;
        follower->punch_header = follower->header;
        follower->punch_end = position;
        follower->busy = position > HEADER_PAGE;
        if (follower->busy)
                jobs_start(follower->jobs, &follower->job);
}

int follower_attach(struct stream *stream, int *fd)
{
        CLEANUP(freep) struct follower *follower = malloc(sizeof(*follower));

        if (!follower)
                return -ENOMEM;
        *follower = (struct follower){
                .job = { .run = punch, .done = on_job_done },
                .jobs = stream->capture->server->jobs,
        };

        int r = stream_charge_source(stream, &follower->charge);
        if (r < 0)
                return r;
        follower->fd = steal_fd(fd);

        /* An earlier daemon has read the start. */
        if (stream->cursor.position > 0 && !read_header(follower->fd, &follower->header))
                stream->cursor.position = 0;
        stream->follower = STEAL(follower);
        stream->open = stream->dirty = true;
        return 0;
}

void follower_free(struct follower *follower, bool abandoned)
{
        follower->freed = true;
        follower->abandoned = abandoned;
        if (follower->busy)
                return;
        if (abandoned) {
                follower->abandoned = false;
                follower->busy = true;
                follower->job.run = seal;
                jobs_start(follower->jobs, &follower->job);
                return;
        }
        closer_close(follower->jobs, follower->fd, -1, &follower->charge);
        free(follower);
}

int follower_fd(const struct follower *follower)
{
        return follower->fd;
}

static bool reaches_further(const struct stream *stream, uint64_t size)
{
        return size > stream->cursor.position && size >= stream->follower->wanted;
}

static bool was_cut(const struct stream *stream, uint64_t size)
{
        return stream->cursor.position > 0 &&
               (size < stream->goal || size < stream->cursor.position ||
                has_other_header(stream->follower->fd, &stream->follower->header));
}

bool follower_has_news(const struct stream *stream)
{
        uint64_t size = file_size(stream->follower->fd);

        return reaches_further(stream, size) || was_cut(stream, size);
}

static void start_over(struct stream *stream)
{
        /* What it wrote between our last look and the cut is gone. */
        capture_suspect_loss(stream->capture);
        stream->cursor.position = stream->goal = stream->follower->wanted = 0;
        stream->dirty = true;
}

bool follower_renew_goal(struct stream *stream, uint64_t now)
{
        if (stream_goal_is_last(stream))
                return false;

        uint64_t size = file_size(stream->follower->fd);
        if (was_cut(stream, size))
                start_over(stream);
        else if (reaches_further(stream, stream->goal))
                return false;

        stream->goal = size;
        stream->goal_time = now;
        if (!reaches_further(stream, size))
                return false;
        stream->last_active = now;
        return true;
}

static void warn_once(struct stream *stream, const char *cause)
{
        if (!stream->follower->warned)
                capture_warn(stream->capture, "the dump of pid %d has %s",
                             stream->capture->process.pid, cause);
        stream->follower->warned = true;
}

/* A forked child that flushes its parent's buffer writes records a second time. */
static bool is_repeat(struct stream *stream, const struct notification *load)
{
        const struct range *live =
                rangemap_next(&stream->capture->functions, load->function.address);
        uint64_t time = load->time;

        return live && live->start == load->function.address &&
               live->end - live->start == load->function.code.size &&
               stream_date(stream, &time, load->clock) && time == live->time;
}

static void store_item(struct stream *stream, enum foreign_kind kind,
                       const struct foreign_item *item)
{
        struct notification notification = {
                .type = kind == FOREIGN_MOVE ? WIRE_RECORD_MOVE : WIRE_RECORD_LOAD,
                .clock = dump_header_clock(&stream->follower->header),
                .time = item->time,
                .function = item->function,
                .target = item->target,
                .raw_eh_frame = item->raw_eh_frame,
                .raw_eh_frame_address = item->raw_eh_frame_address,
        };
        const char *cause = NULL;

        if (kind == FOREIGN_FUNCTION) {
                if (item->function.code.size == 0 || is_repeat(stream, &notification))
                        return;
                cause = notification_check_load(&notification);
        }
        if (cause)
                stream_discard(stream, LOSS_INVALID, 1, -EBADMSG);
        if (cause || stream_apply(stream, &notification, &cause) < 0)
                warn_once(stream, cause);
}

static void store_window(struct stream *stream, struct bytes window, bool final)
{
        CLEANUP(buffer_deinit) struct buffer lines = { 0 };
        struct follower *follower = stream->follower;
        uint64_t end = stream->cursor.position + window.size;
        struct foreign_item item;

        for (enum foreign_kind kind;
             (kind = foreign_take(&follower->header, &window, final, &item)) != FOREIGN_PARTIAL;) {
                uint64_t size = end - window.size - stream->cursor.position;

                follower->damage = kind == FOREIGN_FUNCTION ? 0 : follower->damage + size;
                if (kind == FOREIGN_DAMAGE) {
                        capture_suspect_loss(stream->capture);
                        warn_once(stream, "a damaged or unfinished record");
                } else if (kind != FOREIGN_OTHER) {
                        v8_mend_lines(&item, &lines);
                        store_item(stream, kind, &item);
                }
                stream->cursor.position += size;
                stream->dirty = true;
        }
        follower->wanted = stream->cursor.position + item.wanted;
}

/* Returns whether records can be read now. */
static bool pass_header(struct stream *stream)
{
        struct follower *follower = stream->follower;
        struct dump_header header;

        if (stream->goal < sizeof(header)) {
                follower->wanted = sizeof(header);
                return false;
        }
        if (read_header(follower->fd, &header) && header.size <= HEADER_PAGE) {
                follower->header = header;
                follower->wanted = header.size;
                if (header.size <= stream->goal)
                        stream->cursor.position = header.size;
                return stream->cursor.position > 0;
        }
        /* A writer that goes on at its old offset after a cut leaves zeros here. */
        if (follower->header.magic != DUMP_MAGIC)
                follower->damage = UINT64_MAX;
        return follower->damage != UINT64_MAX;
}

static void read_window(struct stream *stream, bool ending)
{
        CLEANUP(buffer_deinit) struct buffer window = { 0 };
        struct follower *follower = stream->follower;

        if (stream->cursor.position == 0 && !pass_header(stream))
                return;

        uint64_t position = stream->cursor.position;
        uint64_t end = min_u64(stream->goal, max_u64(position, follower->wanted) + WINDOW);
        if (end == position)
                return;
        if (!buffer_extend(&window, end - position)) {
                stream_discard(stream, LOSS_CAP, 1, -ENOMEM);
                stream->cursor.position = end;
                return;
        }

        /* The header is compared afterwards, so that the window is known to belong to it. */
        if (io_read_at(follower->fd, window.data, window.size, position) < 0 ||
            has_other_header(follower->fd, &follower->header)) {
                start_over(stream);
                return;
        }
        store_window(stream, (struct bytes){ window.data, window.size },
                     ending && end == stream->goal);
}

uint64_t follower_serve(struct stream *stream, uint64_t now)
{
        struct capture *capture = stream->capture;
        struct follower *follower = stream->follower;
        bool ending = stream_goal_is_last(stream);

        if (!stream->client)
                marker_notice(capture);
        if (ending || reaches_further(stream, stream->goal))
                read_window(stream, ending);
        capture_commit(capture);

        if (follower->damage > DAMAGE_MAX) {
                capture_warn(capture, "pid %d (uid %u) is cut off: its dump is no jitdump",
                             capture->process.pid, capture->identity.uid);
                stream_detach_source(stream, false);
                return 0;
        }
        release_memory(follower, stream->cursor.position);
        if (reaches_further(stream, stream->goal))
                return 0;

        stream->caught_up = stream->goal_time;
        if (ending && (stream->cursor.position == stream->goal || stream->cursor.position == 0))
                stream_detach_source(stream, stream->cursor.position == stream->goal);
        if (capture_has_ended(capture))
                return 0;
        return now - stream->last_active < POLLING_LASTS ? POLL_INTERVAL : TIME_NEVER;
}

bool follower_peek_time(const struct stream *stream, uint64_t *ret_time, enum clock_kind *ret_clock)
{
        struct dump_header header;
        struct dump_record record;

        if (!read_header(stream->follower->fd, &header) ||
            io_read_at(stream->follower->fd, &record, sizeof(record),
                       stream->cursor.position ?: header.size) < 0)
                return false;
        *ret_time = record.time;
        *ret_clock = dump_header_clock(&header);
        return true;
}
