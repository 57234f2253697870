/* SPDX-License-Identifier: MIT */
#include "server/loop/listener.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/log.h"
#include "server/loop/closer.h"

#define ACCEPTS_PER_TURN 16

static void accept_some(struct listener *listener, unsigned limit)
{
        int listening_fd = sd_event_source_get_io_fd(listener->source);

        /* accept4() makes a socket and a file before it finds that nobody waits. */
        while (limit-- > 0 && poll(&(struct pollfd){ listening_fd, POLLIN, 0 }, 1, 0) != 0) {
                int fd = accept4(listening_fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

                if (fd >= 0) {
                        listener->accepted(listener->userdata, fd);
                        continue;
                }
                /* The socket stays readable, so going on would spin. */
                if (errno != EAGAIN)
                        sd_event_source_set_enabled(listener->source, SD_EVENT_OFF);
                return;
        }
}

static int on_connection(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
        accept_some(userdata, ACCEPTS_PER_TURN);
        return 0;
}

void listener_accept_some(struct listener *listener)
{
        if (sd_event_source_get_enabled(listener->source, NULL) > 0)
                accept_some(listener, ACCEPTS_PER_TURN);
}

void listener_accept_all(struct listener *listener)
{
        sd_event_source_set_enabled(listener->source, SD_EVENT_ON);
        accept_some(listener, SOMAXCONN);
}

static int new_socket(void)
{
        return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

static bool is_abandoned(const struct sockaddr_un *address)
{
        CLEANUP(closep) int fd = new_socket();
        struct stat status;

        return lstat(address->sun_path, &status) == 0 && S_ISSOCK(status.st_mode) && fd >= 0 &&
               connect(fd, (const struct sockaddr *)address, sizeof(*address)) < 0 &&
               errno == ECONNREFUSED;
}

static int listen_at(const char *path)
{
        CLEANUP(closep) int fd = new_socket();
        struct sockaddr_un address;

        if (fd < 0)
                return negative_errno();

        int r = *path ? io_socket_address(path, &address) ?: io_make_parents(path) : -ENOENT;
        if (r < 0)
                return r;

        if (is_abandoned(&address))
                unlink(path);
        /* The mode is right from the start, since a client may be waiting for the file. */
        mode_t mask = umask(0111);
        r = bind(fd, (struct sockaddr *)&address, sizeof(address));
        umask(mask);
        if (r < 0 || listen(fd, SOMAXCONN) < 0)
                return negative_errno();
        return steal_fd(&fd);
}

static const char *remedy(int error)
{
        if (error == -EADDRINUSE)
                return "stop the jitdumpd that is there, or choose another path";
        if (error == -ENAMETOOLONG)
                return "choose a path of at most 107 bytes";
        return "choose a path that this user may create, with --socket and --control";
}

int listener_init(struct listener *listener, sd_event *event, int passed_fd, const char *path,
                  void (*accepted)(void *userdata, int fd), void *userdata)
{
        CLEANUP(closep) int fd = passed_fd >= 0 ? passed_fd : listen_at(path);
        struct sockaddr_un address = { 0 };

        if (passed_fd >= 0) {
                if (sd_is_socket_unix(fd, SOCK_SEQPACKET, true, NULL, 0) <= 0 ||
                    getsockname(fd, (struct sockaddr *)&address,
                                &(socklen_t){ sizeof(address) - 1 }) < 0 ||
                    fcntl(fd, F_SETFL, O_NONBLOCK) < 0)
                        return log_errno(-EPROTOTYPE,
                                         "the socket unit for %s needs ListenSequentialPacket=PATH",
                                         path);
                path = address.sun_path;
        }
        if (fd < 0)
                return log_errno(fd, "cannot listen at %s: %m; %s", path, remedy(fd));

        *listener =
                (struct listener){ realpath(path, NULL), passed_fd < 0, NULL, accepted, userdata };
        int r = listener->path ? sd_event_add_io(event, &listener->source, fd, EPOLLIN,
                                                 on_connection, listener)
                               : negative_errno();
        if (r < 0)
                return log_errno(r, "cannot watch %s: %m", path);
        steal_fd(&fd);
        return 0;
}

void listener_deinit(struct listener *listener, struct jobs *jobs)
{
        if (listener->path && listener->owns_path)
                unlink(listener->path);
        if (listener->source) {
                int fd = sd_event_source_get_io_fd(listener->source);

                sd_event_source_disable_unref(listener->source);
                closer_close(jobs, fd, -1, &(struct charge){ 0 });
        }
        free(listener->path);
        *listener = (struct listener){ 0 };
}
