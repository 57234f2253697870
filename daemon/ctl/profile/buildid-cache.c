/* SPDX-License-Identifier: MIT */
/*
 * perf keeps a file as PATH/ID/elf, and finds that folder through a link in .build-id. It never
 * removes one. So that we can, without reading all of its links, each of ours has another in INDEX.
 */
#include "ctl/profile/buildid-cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <libgen.h>
#include <pwd.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <time.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/log.h"
#include "base/newfile.h"
#include "base/text.h"
#include "ctl/process/target.h"
#include "ctl/profile/perf-config.h"

#define INDEX ".jitdumpctl"
#define NOT_ALONE 0
#define KEPT_SECONDS ((time_t)30 * 24 * 60 * 60)

#define PATH(...) TEXT_PRINT(2 * PATH_MAX + 128, __VA_ARGS__)
#define BY_ID(cache, id) PATH("%s/.build-id/%.2s/%s", cache, id, (id) + 2)

/* Holes stay holes. */
static int copy_data(int from, int to)
{
        off_t end = 0;

        for (off_t at; (at = lseek(from, end, SEEK_DATA)) >= 0;) {
                if ((end = lseek(from, at, SEEK_HOLE)) < 0 || lseek(to, at, SEEK_SET) < 0)
                        return negative_errno();
                while (at < end)
                        if (sendfile(to, from, &at, (size_t)(end - at)) <= 0)
                                return negative_errno();
        }
        return errno == ENXIO ? 0 : negative_errno();
}

static int copy_file(const char *from, const char *to)
{
        CLEANUP(closep) int fd = open(from, O_RDONLY | O_CLOEXEC);
        CLEANUP(new_file_deinit) struct new_file copy = { .fd = -1 };

        if (fd < 0)
                return negative_errno();
        return new_file_init(&copy, to, 0600) ?: copy_data(fd, copy.fd) ?: new_file_commit(&copy);
}

static int replace_symlink(const char *target, const char *path)
{
        int r = io_make_parents(path);

        if (r < 0)
                return r;
        (void)unlink(path);
        return symlink(target, path) < 0 && errno != EEXIST ? negative_errno() : 0;
}

static int add_file(const char *cache, const struct object *file)
{
        const struct build_id id = build_id_from_bytes(file->build_id, BUILD_ID_SIZE);
        const char *entry = PATH("%s/%s", file->path, id.text);
        const char *elf = PATH("%s%s/elf", cache, entry);
        const char *indexed =
                PATH("%s/" INDEX "/%016" PRIx64, cache, bytes_hash(bytes_of_string(entry)));
        const struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, { .tv_sec = NOT_ALONE } };

        int r = replace_symlink(PATH("..%s", entry), indexed) ?: io_make_parents(elf);
        if (r < 0)
                return r;
        (void)utimensat(AT_FDCWD, indexed, times, AT_SYMLINK_NOFOLLOW);

        /* An earlier one has the same bytes, but is no longer a link to the file in the folder. */
        (void)unlink(elf);
        if (link(file->path, elf) < 0 && errno != EEXIST)
                r = copy_file(file->path, elf);
        return r ?: replace_symlink(PATH("../..%s", entry), BY_ID(cache, id.text));
}

static bool links_to(const char *path, const char *target)
{
        char found[2 * PATH_MAX] = "";

        return readlink(path, found, sizeof(found) - 1) > 0 && strcmp(found, target) == 0;
}

/* With the folders above it that are then empty. */
static void remove_entry(const char *cache, char *entry)
{
        const char *id = strrchr(entry, '/') + 1;

        if (links_to(BY_ID(cache, id), PATH("../..%s", entry)))
                (void)unlink(BY_ID(cache, id));
        (void)io_remove_tree(PATH("%s%s", cache, entry));
        do
                entry = dirname(entry);
        while (entry[1] && rmdir(PATH("%s%s", cache, entry)) == 0);
}

/*
 * One that is in its folder too takes no room of its own. For any other, the time counts from when
 * we first see that, which the index notes as the link's modification time.
 */
static bool has_expired(int index, const char *name)
{
        struct stat file, link;

        if ((fstatat(index, PATH("%s/elf", name), &file, 0) == 0 && file.st_nlink > 1) ||
            fstatat(index, name, &link, AT_SYMLINK_NOFOLLOW) < 0)
                return false;
        if (link.st_mtime == NOT_ALONE)
                (void)utimensat(index, name, NULL, AT_SYMLINK_NOFOLLOW);
        return link.st_mtime != NOT_ALONE && time(NULL) - link.st_mtime > KEPT_SECONDS;
}

/* Returns whether there is another. Its path is below the cache's, and begins with a slash. */
static bool read_index(DIR *index, const char **ret_name, char ret_entry[2 * PATH_MAX])
{
        for (const struct dirent *it; index && (it = readdir(index));) {
                char target[2 * PATH_MAX] = "";

                if (readlinkat(dirfd(index), it->d_name, target, sizeof(target) - 1) > 0 &&
                    fnmatch("../*/jit-*.so/[0-9a-f]+([0-9a-f])", target, FNM_EXTMATCH) == 0) {
                        *ret_name = it->d_name;
                        snprintf(ret_entry, sizeof(target), "%s", target + strlen(".."));
                        return true;
                }
        }
        return false;
}

static void remove_expired(const char *cache)
{
        CLEANUP(closedirp) DIR *index = opendir(PATH("%s/" INDEX, cache));
        char entry[2 * PATH_MAX];
        bool removed = false;
        const char *name;

        while (read_index(index, &name, entry)) {
                if (has_expired(dirfd(index), name)) {
                        remove_entry(cache, entry);
                        removed |= unlinkat(dirfd(index), name, 0) == 0;
                }
        }
        if (!removed)
                return;

        /* Entries with one build id share a link, which one of the others now takes over. */
        for (rewinddir(index); read_index(index, &name, entry);)
                if (access(PATH("%s%s/elf", cache, entry), F_OK) == 0)
                        (void)!symlink(PATH("../..%s", entry),
                                       BY_ID(cache, strrchr(entry, '/') + 1));
}

/* sudo may have left HOME as it was, or set it to root's. */
static const char *home_of(uid_t owner)
{
        const char *home = getenv("HOME");
        struct stat status;

        if (owner == (uid_t)-1 || (home && stat(home, &status) == 0 && status.st_uid == owner))
                return home;

        const struct passwd *user = getpwuid(owner);
        return user ? user->pw_dir : NULL;
}

static void add_files(const struct object *files, size_t n_files, const char *home)
{
        CLEANUP(freep) char *cache = perf_config_buildid_cache(home);
        int r = 0;

        /* Like perf, we do without where there can be none, as for a user without a home. */
        if (!cache || (mkdir(cache, 0755) < 0 && errno != EEXIST) ||
            faccessat(AT_FDCWD, PATH("%s/.", cache), W_OK, AT_EACCESS) < 0)
                return;
        for (size_t i = 0; r == 0 && i < n_files; i++)
                r = add_file(cache, &files[i]);
        if (r < 0)
                log_warning("cannot add to perf's cache in %s: %s; perf will lose the names if the "
                            "recording's .jit folder moves",
                            cache, strerror(-r));
        remove_expired(cache);
}

void buildid_cache_add(const struct object *files, size_t n_files, uid_t owner, gid_t group)
{
        const char *home = home_of(owner);

        if (n_files == 0)
                return;
        if (owner == (uid_t)-1) {
                add_files(files, n_files, home);
                return;
        }

        /* All that is read and written here is the owner's to replace with a link. */
        AS_TARGET((&(struct target){ .uid = owner, .gid = group }));
        add_files(files, n_files, home);
}
