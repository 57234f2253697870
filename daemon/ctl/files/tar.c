/* SPDX-License-Identifier: MIT */
#include "ctl/files/tar.h"

#include <archive.h>
#include <archive_entry.h>
#include <time.h>

#include "base/cleanup.h"
#include "base/log.h"
#include "base/text.h"

DEFINE_CLEANUP(struct archive_entry *, archive_entry_free)

static int fail(struct tar *tar)
{
        int error = tar->archive ? archive_errno(tar->archive) : 0;

        return log_errno(error > 0 ? -error : -ENOMEM, "cannot write %s: %m", tar->file.path);
}

int tar_init(struct tar *tar, const char *path)
{
        const char *name = basename(path);
        size_t length = strcspn(name, ".");

        *tar = (struct tar){ 0 };
        int r = new_file_init_output(&tar->file, path);
        if (r < 0)
                return r;

        /* GNU's format takes names of any length as bytes, and files of any size. */
        tar->top = length > 0 ? strndup(name, length) : strdup("recording");
        tar->archive = archive_write_new();
        if (!tar->top || !tar->archive || archive_write_set_format_gnutar(tar->archive) < 0 ||
            archive_write_open_fd(tar->archive, fileno(tar->file.stream)) < 0)
                return fail(tar);
        return 0;
}

void tar_deinit(struct tar *tar)
{
        archive_write_free(tar->archive);
        new_file_deinit(&tar->file);
        free(tar->top);
        *tar = (struct tar){ 0 };
}

static char *member_path(const struct tar *tar, const char *folder, const char *name)
{
        return text_format("%s/%s%s%s", tar->top, folder, *folder && *name != '/' ? "/" : "", name);
}

static int write_header(struct tar *tar, const char *path, const char *target, size_t size)
{
        CLEANUP(archive_entry_freep) struct archive_entry *entry = archive_entry_new();

        if (!entry || !path)
                return fail(tar);
        archive_entry_copy_pathname(entry, path);
        archive_entry_copy_hardlink(entry, target);
        archive_entry_set_mode(entry, AE_IFREG | 0444);
        archive_entry_set_size(entry, (la_int64_t)size);
        archive_entry_set_mtime(entry, time(NULL), 0);
        return archive_write_header(tar->archive, entry) < ARCHIVE_WARN ? fail(tar) : 0;
}

int tar_add(struct tar *tar, const char *folder, const char *name, struct bytes content)
{
        CLEANUP(freep) char *path = member_path(tar, folder, name);

        int r = write_header(tar, path, NULL, content.size);
        while (r == 0 && content.size > 0) {
                la_ssize_t n = archive_write_data(tar->archive, content.data, content.size);

                if (n <= 0 || !bytes_skip(&content, (uint64_t)n))
                        r = fail(tar);
        }
        return r;
}

int tar_link(struct tar *tar, const char *link, const char *folder, const char *name)
{
        CLEANUP(freep) char *path = member_path(tar, "", link);
        CLEANUP(freep) char *target = member_path(tar, folder, name);

        return target ? write_header(tar, path, target, 0) : fail(tar);
}

int tar_commit(struct tar *tar)
{
        return archive_write_close(tar->archive) < 0 ? fail(tar)
                                                     : new_file_commit_output(&tar->file);
}
