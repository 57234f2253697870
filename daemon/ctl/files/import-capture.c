/* SPDX-License-Identifier: MIT */
#include "ctl/files/import-capture.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/now.h"
#include "base/text.h"
#include "store/statedir.h"

#define BATCH_SIZE (1 * MIB)

/* What root makes in the service's directory has to stay the service's to write and to remove. */
static int hand_over(int fd, const char *state_dir)
{
        struct stat status;

        if (geteuid() != 0)
                return 0;
        if (stat(state_dir, &status) < 0 || fchown(fd, status.st_uid, status.st_gid) < 0)
                return negative_errno();
        return 0;
}

static int open_directory(int dir_fd, const char *path)
{
        int fd = openat(dir_fd, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

        return fd < 0 ? negative_errno() : fd;
}

static int make_owner_directory(const char *path, const char *state_dir)
{
        bool made = mkdir(path, 0700) == 0;

        if (!made && errno != EEXIST)
                return negative_errno();

        CLEANUP(closep) int fd = open_directory(AT_FDCWD, path);
        if (fd < 0)
                return fd;
        return made ? hand_over(fd, state_dir) : 0;
}

static int make_staging(struct import_capture *capture, const char *state_dir)
{
        CLEANUP(freep) char *owner = text_format("%s/" STATEDIR_USER_FORMAT, state_dir, geteuid());

        int r = owner ? make_owner_directory(owner, state_dir) : -ENOMEM;
        if (r < 0)
                return r;

        capture->path = text_format("%s/%s", owner, capture->identity.id);
        CLEANUP(freep)
        char *staging = text_format("%s/%s" STATEDIR_STAGING_SUFFIX, owner, capture->identity.id);
        if (!capture->path || !staging || mkdir(staging, 0755) < 0)
                return negative_errno();

        capture->staging = STEAL(staging);
        capture->staging_fd = open_directory(AT_FDCWD, capture->staging);
        if (capture->staging_fd < 0)
                return capture->staging_fd;
        if (flock(capture->staging_fd, LOCK_EX) < 0)
                return negative_errno();
        return hand_over(capture->staging_fd, state_dir);
}

int import_capture_begin(struct import_capture *capture, const char *state_dir,
                         const struct identity *identity, enum import_kind kind, const char *source)
{
        uint32_t pid = identity->pid > 0 && identity->pid < CAPTURE_PID_UNKNOWN
                               ? identity->pid
                               : CAPTURE_PID_UNKNOWN;
        uint64_t date = now_ns(CLOCK_REALTIME);

        /* With no boot id it is never taken for a process of this machine. */
        capture->identity = (struct identity){
                .pid = pid,
                .inner_pid = pid,
                .uid = geteuid(),
                .gid = getegid(),
                .begin = identity->begin,
                .timeline = identity->timeline,
        };
        snprintf(capture->identity.id, CAPTURE_ID_SIZE, "%u-%08x", pid, arc4random());
        capture->writer.batch = &capture->batch;

        /* The owner's directory alone decides who may read. */
        umask(022);
        int r = io_make_directories(state_dir);
        if (r < 0)
                return r;
        statedir_sweep(state_dir);

        r = make_staging(capture, state_dir)
                    ?: writer_create(&capture->writer, capture->staging, &capture->identity);
        if (r < 0)
                return r;

        writer_note(&capture->writer, SIDECAR_IMPORTED, kind, &date, sizeof(date));
        writer_note(&capture->writer, SIDECAR_TEXT, SIDECAR_TEXT_SOURCE, source, strlen(source));
        return writer_commit(&capture->writer, &(struct anchor){ 0 });
}

void import_capture_deinit(struct import_capture *capture)
{
        if (capture->staging)
                io_remove_tree(capture->staging);
        closep(&capture->staging_fd);
        writer_deinit(&capture->writer);
        batch_deinit(&capture->batch);
        free(capture->staging);
        free(capture->path);
}

int import_capture_drain(struct import_capture *capture)
{
        if (writer_pending(&capture->writer) < BATCH_SIZE)
                return 0;
        return writer_commit(&capture->writer, &(struct anchor){ 0 });
}

int import_capture_finish(struct import_capture *capture, const struct losses *losses)
{
        struct writer *writer = &capture->writer;

        for (enum loss_reason reason = 0; reason < LOSS_REASON_COUNT; reason++)
                if (losses->counts[reason] > 0)
                        writer_add(writer, SIDECAR_LOSS, reason, &losses->counts[reason],
                                   sizeof(uint64_t));
        if (losses->unknown)
                writer_add(writer, SIDECAR_LOSS_UNKNOWN, 0, NULL, 0);

        /* No clock of this machine, or of this moment, says anything about the file's times. */
        int r = writer_commit(writer, &(struct anchor){ 0 });
        if (r < 0)
                return r;

        if (fchmod(writer->sidecar_fd, STATEDIR_FINISHED_MODE) < 0 ||
            (writer->dump_fd >= 0 && fsync(writer->dump_fd) < 0) || fsync(writer->sidecar_fd) < 0 ||
            rename(capture->staging, capture->path) < 0)
                return negative_errno();
        free(STEAL(capture->staging));
        return 0;
}
