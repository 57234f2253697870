/* SPDX-License-Identifier: MIT */
#include "ctl/runtimes/adapters.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/newfile.h"
#include "base/paths.h"
#include "base/text.h"

bool adapters_can_be_named(const char *directory)
{
        return !strpbrk(directory, " :$");
}

bool adapters_can_be_listed(const char *directory)
{
        return !strpbrk(directory, ";=");
}

static bool suits_all(const char *directory)
{
        return adapters_can_be_named(directory) && adapters_can_be_listed(directory);
}

static char *with_ending(const char *adapter, const char *ending)
{
        int length = (int)(strlen(adapter) - strlen(".so"));

        return allocated(text_format("%.*s%s", length, adapter, ending));
}

char *adapters_for_libc(const char *adapter, bool is_musl)
{
        return with_ending(adapter, is_musl ? MUSL_SUFFIX : ".so");
}

/* The build makes a file for each value of ${PLATFORM}, the empty one too, or for none. */
char *adapters_for_any_libc(const char *path)
{
        CLEANUP(freep) char *sample = with_ending(path, "-.so");

        return with_ending(path, eaccess(sample, R_OK) == 0 ? "-${PLATFORM}.so" : ".so");
}

void adapters_list(const char *directory, const char *pattern, glob_t *ret_files)
{
        CLEANUP(buffer_deinit) struct buffer quoted = { 0 };

        for (const char *it = directory; *it; it++) {
                if (*it != '/')
                        buffer_append(&quoted, "\\", 1);
                buffer_append(&quoted, it, 1);
        }
        buffer_append(&quoted, "/", 1);
        buffer_append(&quoted, pattern, strlen(pattern) + 1);
        *ret_files = (glob_t){ 0 };
        exit_unless_allocated(!quoted.failed &&
                              glob((char *)quoted.data, 0, NULL, ret_files) != GLOB_NOSPACE);
}

/* Only root's children can become another user and keep LD_PRELOAD. */
static bool is_open_to_children(const struct stat *status)
{
        return geteuid() != 0 || (status->st_mode & (S_ISDIR(status->st_mode) ? S_IXOTH : S_IROTH));
}

/* Whoever could replace a copy would run code in every program. */
static bool can_hold_copies(const struct stat *status)
{
        return is_open_to_children(status) &&
               (status->st_uid == 0 || status->st_uid == geteuid()) &&
               (!(status->st_mode & (S_IWGRP | S_IWOTH)) || (status->st_mode & S_ISVTX));
}

/* Whether it holds for all that exists of an absolute path. */
static bool holds_along(const char *path, bool (*holds)(const struct stat *status))
{
        struct stat status;

        for (char *rest = strdupa(path);; rest = dirname(rest)) {
                if (stat(rest, &status) == 0 ? !holds(&status) : errno != ENOENT)
                        return false;
                if (rest[strspn(rest, "/")] == '\0')
                        return true;
        }
}

/* A process that has the old copy mapped keeps it. */
static int update_copy(const char *source, const char *directory)
{
        CLEANUP(freep) char *path = allocated(text_format("%s%s", directory, strrchr(source, '/')));
        CLEANUP(mapped_file_deinit) struct mapped_file wanted = { 0 };
        CLEANUP(mapped_file_deinit) struct mapped_file present = { 0 };
        CLEANUP(new_file_deinit) struct new_file copy = { 0 };

        int r = mapped_file_init(&wanted, AT_FDCWD, source);
        if (r < 0)
                return r;
        if (mapped_file_init(&present, AT_FDCWD, path) == 0 && holds_along(path, can_hold_copies) &&
            present.size == wanted.size &&
            (wanted.size == 0 || memcmp(present.data, wanted.data, wanted.size) == 0))
                return 0;
        return new_file_init(&copy, path, 0644)
                       ?: io_write_at(copy.fd, wanted.data, wanted.size, 0)
                       ?: new_file_commit(&copy);
}

/* One directory for each installation. NULL if `cache` will not do. */
static char *copy_into(const char *base, const char *cache, const char *installed)
{
        uint64_t key = bytes_hash(bytes_of_string(installed));
        CLEANUP(freep)
        char *path = allocated(text_format("%s%s/jitdump/adapters-%016" PRIx64, base, cache, key));
        CLEANUP(globfree) glob_t files = { 0 };
        struct statvfs mount;

        if (base[0] != '/' || !suits_all(path) || !holds_along(path, can_hold_copies) ||
            io_make_directories(path) < 0)
                return NULL;

        /* Again, as a link may lead elsewhere, and another user may have been quicker in /tmp. */
        CLEANUP(freep) char *real = realpath(path, NULL);
        if (!real || !suits_all(real) || !holds_along(real, can_hold_copies) ||
            statvfs(real, &mount) < 0 || (mount.f_flag & ST_NOEXEC))
                return NULL;

        adapters_list(installed, "libjitdump-*.so", &files);
        for (size_t i = 0; i < files.gl_pathc; i++)
                if (update_copy(files.gl_pathv[i], real) < 0)
                        return NULL;
        return STEAL(real);
}

/* Never /tmp by default: a child may outlive the copy there, and anyone could then make another. */
static char *make_copy(const char *installed)
{
        mode_t mask = umask(S_IWGRP | S_IWOTH);
        char *copy = copy_into(paths_choose("XDG_CACHE_HOME", ""), "", installed)
                             ?: copy_into(paths_choose("HOME", ""), "/.cache", installed)
                             ?: copy_into("/var/cache", "", installed)
                             ?: copy_into(paths_choose("XDG_RUNTIME_DIR", ""), "", installed);

        umask(mask);
        return copy;
}

const char *adapters_directory(void)
{
        static char *directory;

        if (directory)
                return directory;

        CLEANUP(freep) char *preload = paths_adapter(PRELOAD_ADAPTER);
        if (!preload) {
                log_error("cannot look for " PRELOAD_ADAPTER ": %m");
                exit(EXIT_FAILURE);
        }

        const char *installed = dirname(strdupa(preload));
        if (eaccess(preload, R_OK) == 0 &&
            !(suits_all(installed) && holds_along(preload, is_open_to_children)))
                directory = make_copy(installed);
        if (!directory)
                directory = allocated(strdup(installed));
        return directory;
}

bool adapters_warn_if_missing(void)
{
        static bool has_warned;
        CLEANUP(freep)
        char *preload = allocated(text_format("%s/" PRELOAD_ADAPTER, adapters_directory()));

        if (eaccess(preload, R_OK) == 0)
                return false;
        if (!has_warned)
                log_warning("no stock runtime is captured without the adapters: cannot read %s: "
                            "%m; install jitdumpd, or copy its whole lib/jitdump there",
                            preload);
        has_warned = true;
        return true;
}
