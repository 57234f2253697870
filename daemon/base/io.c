/* SPDX-License-Identifier: MIT */
#include "base/io.h"

#include <fcntl.h>
#include <ftw.h>
#include <linux/magic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/cleanup.h"
#include "base/macro.h"

int io_read_at(int fd, void *data, size_t size, uint64_t offset)
{
        for (size_t done = 0; done < size;) {
                ssize_t n = pread(fd, (char *)data + done, size - done, (off_t)(offset + done));

                if (n <= 0)
                        return n < 0 ? negative_errno() : -ENODATA;
                done += (size_t)n;
        }
        return 0;
}

int io_write_at(int fd, const void *data, size_t size, uint64_t offset)
{
        for (size_t done = 0; done < size;) {
                ssize_t n =
                        pwrite(fd, (const char *)data + done, size - done, (off_t)(offset + done));

                if (n < 0)
                        return negative_errno();
                done += (size_t)n;
        }
        return 0;
}

int io_copy(int from_fd, uint64_t offset, uint64_t size, int to_fd, uint64_t to_offset)
{
        off_t from = (off_t)offset, to = (off_t)to_offset;

        while (size > 0) {
                ssize_t n = copy_file_range(from_fd, &from, to_fd, &to, size, 0);

                if (n <= 0)
                        return n < 0 ? negative_errno() : -ENODATA;
                size -= (uint64_t)n;
        }
        return 0;
}

int io_read_text(int dir_fd, const char *path, char *text, size_t size)
{
        CLEANUP(closep) int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);

        if (fd < 0)
                return negative_errno();

        ssize_t n = read(fd, text, size - 1);
        if (n < 0)
                return negative_errno();
        text[n > 0 && text[n - 1] == '\n' ? n - 1 : n] = '\0';
        return 0;
}

bool io_is_plain_memfd(int fd)
{
        struct statfs file_system;

        /* Only memory has seals, so no other file system gets to delay fstatfs(). */
        return fcntl(fd, F_GET_SEALS) >= 0 && fstatfs(fd, &file_system) == 0 &&
               file_system.f_type == TMPFS_MAGIC;
}

int io_make_parents(const char *path)
{
        CLEANUP(freep) char *copy = strdup(path);

        if (!copy)
                return -ENOMEM;

        for (char *slash = copy; *slash && (slash = strchr(slash + 1, '/'));) {
                *slash = '\0';
                if (mkdir(copy, 0755) < 0 && errno != EEXIST)
                        return negative_errno();
                *slash = '/';
        }
        return 0;
}

int io_make_directories(const char *path)
{
        int r = io_make_parents(path);

        return r == 0 && mkdir(path, 0755) < 0 && errno != EEXIST ? negative_errno() : r;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *position)
{
        return remove(path) < 0 && errno != ENOENT ? -1 : 0;
}

int io_remove_tree(const char *path)
{
        if (nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS | FTW_MOUNT) < 0 && errno != ENOENT)
                return negative_errno();
        return 0;
}

int io_socket_address(const char *path, struct sockaddr_un *ret_address)
{
        *ret_address = (struct sockaddr_un){ .sun_family = AF_UNIX };
        if (strlen(path) >= sizeof(ret_address->sun_path))
                return -ENAMETOOLONG;
        memcpy(ret_address->sun_path, path, strlen(path));
        return 0;
}

int io_send(int fd, const void *message, size_t size, const int *fds, size_t n_fds)
{
        _Alignas(struct cmsghdr) char control[CMSG_SPACE(IO_FDS_MAX * sizeof(int))] = { 0 };
        struct msghdr header = { .msg_iov = &(struct iovec){ (void *)message, size },
                                 .msg_iovlen = 1 };

        if (n_fds > 0) {
                header.msg_control = control;
                header.msg_controllen = CMSG_SPACE(n_fds * sizeof(int));
                *(struct cmsghdr *)control = (struct cmsghdr){
                        .cmsg_len = CMSG_LEN(n_fds * sizeof(int)),
                        .cmsg_level = SOL_SOCKET,
                        .cmsg_type = SCM_RIGHTS,
                };
                memcpy(control + CMSG_LEN(0), fds, n_fds * sizeof(int));
        }
        return sendmsg(fd, &header, MSG_NOSIGNAL) < 0 ? negative_errno() : 0;
}

static int map_file(struct mapped_file *file, int fd, bool copy)
{
        struct stat status;

        *file = (struct mapped_file){ 0 };
        if (fd < 0 || fstat(fd, &status) < 0)
                return negative_errno();
        if (!S_ISREG(status.st_mode))
                return S_ISDIR(status.st_mode) ? -EISDIR : -ESPIPE;
        if (status.st_size == 0)
                return 0;

        size_t size = (size_t)status.st_size;
        void *data =
                copy ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                     : mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
        if (data == MAP_FAILED)
                return negative_errno();
        *file = (struct mapped_file){ .data = data, .size = size, .owner = status.st_uid };

        /* What was cut off meanwhile reads as zeros. */
        int r = copy ? io_read_at(fd, data, size, 0) : 0;
        if (r == 0 || r == -ENODATA)
                return 0;
        mapped_file_deinit(file);
        return r;
}

int mapped_file_init(struct mapped_file *file, int dir_fd, const char *path)
{
        CLEANUP(closep) int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

        return map_file(file, fd, false);
}

int mapped_file_init_fd(struct mapped_file *file, int fd)
{
        return map_file(file, fd, false);
}

int mapped_file_init_copy(struct mapped_file *file, int dir_fd, const char *path)
{
        CLEANUP(closep) int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

        return map_file(file, fd, true);
}

void mapped_file_deinit(struct mapped_file *file)
{
        if (file->data)
                munmap((void *)file->data, file->size);
        *file = (struct mapped_file){ 0 };
}
