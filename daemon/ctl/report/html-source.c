/* SPDX-License-Identifier: MIT */
#include "ctl/report/html-source.h"

#include <fcntl.h>
#include <pwd.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/text.h"
#include "ctl/process/target.h"

#define FILE_MAX (32 * MIB)
#define LINE_TEXT_MAX 240
#define CONTEXT 3
#define NO_GROUP 65534

struct user {
        uid_t uid;
        gid_t gid;
};

/*
 * A process chose the names of its files, so they are read as its user. But whoever wrote its
 * history chose that user, and so must be able to read them too.
 */
struct rights {
        struct user process, author;
        uint32_t known;
};

struct wanted {
        uint32_t file;
        struct rights rights;
        uint32_t line;
};

static struct user in_own_group(uid_t uid)
{
        const struct passwd *entry = getpwuid(uid);

        return (struct user){ uid, entry ? entry->pw_gid : NO_GROUP };
}

static struct rights find_rights(const struct history *history)
{
        const struct identity *identity = &history->identity;
        struct user author = in_own_group(history->files.owner);

        /* A bare dump tells of no group. */
        struct user process = identity->id[0] ? (struct user){ identity->uid, identity->gid }
                                              : in_own_group(identity->uid);

        if (history_owner(history) == HISTORY_NO_OWNER)
                return (struct rights){ 0 };
        return (struct rights){ process, author.uid == 0 ? process : author, true };
}

static int check_regular(int fd, struct stat *ret_status)
{
        if (fd < 0)
                return fd;
        if (fstat(fd, ret_status) < 0)
                return negative_errno();
        return S_ISREG(ret_status->st_mode) ? 0 : -ESPIPE;
}

/* Returns a descriptor. A device is never opened, as that alone may act on it. */
static int open_as(struct user user, const char *path, struct stat *ret_status)
{
        CLEANUP(closep) int root = open("/", O_PATH | O_CLOEXEC);
        struct target target = { .uid = user.uid, .gid = user.gid, .root_fd = root };
        CLEANUP(closep) int place = target_open(&target, path, O_PATH);

        int r = check_regular(place, ret_status);
        if (r < 0)
                return r;

        AS_TARGET(&target);
        int fd = open(TEXT_PRINT(32, "/proc/self/fd/%d", place), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        return fd < 0 ? negative_errno() : fd;
}

/* The path is made absolute, since the user may have no way to the directory that we are in. */
static int read_file(const char *name, const struct rights *rights, struct buffer *text,
                     struct stat *ret_status)
{
        CLEANUP(freep) char *directory = *name == '/' ? strdup("") : getcwd(NULL, 0);
        struct stat seen = { 0 };

        if (!directory)
                return negative_errno();

        CLEANUP(freep) char *path = allocated(text_format("%s/%s", directory, name));
        CLEANUP(closep) int proof = open_as(rights->author, path, &seen);
        CLEANUP(closep) int fd = proof < 0 ? proof : open_as(rights->process, path, ret_status);
        if (fd < 0)
                return fd;
        if (!io_is_same_file(&seen, ret_status))
                return -ESTALE;

        /* The files of /proc, which would tell of us, claim to be empty. */
        size_t size = (size_t)ret_status->st_size;
        if (size == 0 || size > FILE_MAX)
                return size == 0 ? 0 : -EFBIG;
        return io_read_at(fd, allocated(buffer_extend(text, size)), size, 0);
}

/* Returns what the page says of the file, or "". */
static const char *load(const struct profile *profile, const char *name,
                        const struct rights *rights, struct buffer *text)
{
        uid_t self = geteuid();
        struct stat status = { 0 };

        if (!rights->known)
                return "not read: the files of the process's history have several owners";
        if (self != 0 && (rights->process.uid != self || rights->author.uid != self))
                return "not read: only root can take another user's rights";

        int r = read_file(name, rights, text, &status);
        if (r < 0) {
                text->size = 0;
                return r == -ESPIPE ? "not a regular file" : strerror(-r);
        }
        if (profile->date > 0 && status.st_mtim.tv_sec > (time_t)(profile->date / NS_PER_S))
                return "changed since the recording began, so the lines may not fit";
        return "";
}

/* Tabs are kept, though they are control characters. */
static void pack_line(struct buffer *part, uint32_t number, struct bytes line)
{
        CLEANUP(buffer_deinit) struct buffer safe = { 0 };
        size_t size = line.size - (line.size > 0 && line.data[line.size - 1] == '\r');
        size_t end = min_u64(size, LINE_TEXT_MAX);

        while (end > 0 && end < size && (line.data[end] & 0xc0) == 0x80)
                end--;
        for (size_t at = 0, start = 0; at <= end; at++)
                if (at == end || line.data[at] == '\t') {
                        text_append_escaped(&safe, (const char *)line.data + start, at - start);
                        buffer_append(&safe, "\t", at < end);
                        start = at + 1;
                }
        buffer_append(&safe, "...", end < size ? 3 : 0);
        exit_unless_allocated(!safe.failed);
        append_uleb(part, number);
        pack_bytes(part, buffer_bytes(&safe));
}

/* Those from `wanted` to `end` are by line. */
static void pack_lines(struct buffer *part, struct bytes text, const struct wanted *wanted,
                       const struct wanted *end, size_t room)
{
        for (uint32_t number = 1; text.size > 0 && wanted < end && part->size < room; number++) {
                const uint8_t *newline = memchr(text.data, '\n', text.size);
                struct bytes line = { text.data,
                                      newline ? (size_t)(newline - text.data) : text.size };

                bytes_skip(&text, line.size + (newline != NULL));
                if (distance_u64(number, wanted->line) <= CONTEXT)
                        pack_line(part, number, line);
                while (wanted < end && (uint64_t)wanted->line + CONTEXT <= number)
                        wanted++;
        }
        append_uleb(part, 0);
}

static int compare_files(const struct wanted *a, const struct wanted *b)
{
        return compare_u64(a->file, b->file) ?: memcmp(&a->rights, &b->rights, sizeof(a->rights));
}

static int compare_wanted(const void *left, const void *right)
{
        const struct wanted *a = left, *b = right;

        return compare_files(a, b) ?: compare_u64(a->line, b->line);
}

static void find_wanted(const struct page_model *model, struct wanted **ret_all, size_t *ret_count)
{
        const struct profile *profile = model->recordings[0].profile;
        const struct page_site *sites = PAGE_TABLE(model, sites, page_site);
        CLEANUP(freep) struct rights *rights = xcalloc(profile->n_sources, sizeof(*rights));

        for (size_t i = 0; i < profile->n_sources; i++)
                rights[i] = find_rights(profile->sources[i].history);
        for (size_t i = 0; i < model->sites.count; i++) {
                struct numbers frames = interned_numbers(&model->frame_lists, sites[i].frames);

                for (size_t j = 0; sites[i].code > 0 && j < frames.count; j++) {
                        const struct page_frame *it =
                                &PAGE_TABLE(model, frames, page_frame)[frames.at[j]];
                        uint32_t source = profile_code(profile, sites[i].code - 1)->source;

                        if (it->file > 0)
                                XAPPEND(*ret_all, *ret_count,
                                        (struct wanted){ it->file, rights[source], it->line });
                }
        }
        ARRAY_SORT(*ret_all, *ret_count, compare_wanted);
}

void pack_source(struct section *section, const struct page_model *model, size_t room)
{
        CLEANUP(freep) struct wanted *all = NULL;
        size_t count = 0, n_files = 0, n_unread = 0;

        find_wanted(model, &all, &count);
        for (size_t i = 0, end = 0; i < count && section->packed.size < room; i = end) {
                CLEANUP(buffer_deinit) struct buffer text = { 0 };
                const char *note =
                        load(model->recordings[0].profile,
                             interned_string(&model->files, all[i].file), &all[i].rights, &text);

                while (end < count && compare_files(&all[i], &all[end]) == 0)
                        end++;
                append_uleb(&section->part, all[i].file);
                pack_text(&section->part, note);
                pack_lines(&section->part, buffer_bytes(&text), all + i, all + end, room);
                section_flush(section);
                n_files++;
                n_unread += text.size == 0;
        }
        if (n_unread > 0)
                log_warning("%zu of %zu source files could not be read; the page says why, and "
                            "relative names are looked for in this directory",
                            n_unread, n_files);
}
