/* SPDX-License-Identifier: MIT */
#include "ctl/launch/private-daemon.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/text.h"

#define SERVICE_CONFIG "/etc/jitdumpd.conf"

/* Not $TMPDIR, which may be too long for a socket, or closed to a command that changes its uid. */
#define DIRECTORY_TEMPLATE "/tmp/jitdumpctl-XXXXXX"

static int open_notify_socket(const char *path)
{
        CLEANUP(closep) int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
        struct sockaddr_un address;

        if (fd < 0 || io_socket_address(path, &address) < 0 ||
            bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
                return log_errno(negative_errno(), "cannot create %s: %m", path);
        return steal_fd(&fd);
}

static int await_ready(struct private_daemon *daemon, int notify_fd)
{
        while (child_await(&daemon->child, notify_fd)) {
                char lines[4096] = "\n";

                if (recv(notify_fd, lines + 1, sizeof(lines) - 2, 0) > 0 &&
                    strstr(lines, "\nREADY=1"))
                        return 0;
        }

        /* A daemon that fails says why. */
        int status = child_stop(&daemon->child);
        if (!WIFEXITED(status) || status == 0)
                log_error("the private jitdumpd hung or crashed while starting");
        return -ECHILD;
}

static int launch(struct private_daemon *daemon, const char *state_dir)
{
        CLEANUP(freep) char *program = paths_program("jitdumpd");
        CLEANUP(freep) char *socket = text_format("%s/socket", daemon->directory);
        CLEANUP(freep) char *control = text_format("%s/control", daemon->directory);
        CLEANUP(freep) char *notify = text_format("NOTIFY_SOCKET=%s/notify", daemon->directory);
        CLEANUP(closep) int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);

        if (!program || !socket || !control || !notify || null_fd < 0 ||
            setenv("JITDUMP_CONTROL", control, true) < 0)
                return log_errno(negative_errno(), "cannot start a private jitdumpd: %m");

        CLEANUP(closep) int notify_fd = open_notify_socket(strchr(notify, '/'));
        if (notify_fd < 0)
                return notify_fd;

        const char *argv[] = { program,       "--socket", socket,    "--control", control,
                               "--state-dir", state_dir,  "--track", "clients",   "--quiet",
                               "--transient", NULL,       NULL };

        /* The service's captures are subject to its limits, not to the defaults. */
        if (strcmp(state_dir, PATHS_DEFAULT_STATE_DIR) == 0 && eaccess(SERVICE_CONFIG, R_OK) == 0)
                argv[N_ELEMENTS(argv) - 2] = "--config=" SERVICE_CONFIG;

        int r = child_fork(&daemon->child, &(struct child_options){ .argv = (char *const *)argv,
                                                                    .helper = true,
                                                                    .stdio_fd = null_fd,
                                                                    .variable = notify });
        if (r < 0)
                return r;
        r = child_release(&daemon->child);
        if (r < 0)
                return log_errno(r, "cannot run %s: %m; install it beside jitdumpctl", program);
        return await_ready(daemon, notify_fd);
}

int private_daemon_start(struct private_daemon *daemon)
{
        CLEANUP(freep) char *state_dir = paths_writable_state_dir();
        CLEANUP(freep) char *directory = strdup(DIRECTORY_TEMPLATE);

        if (!state_dir)
                return log_errno(-ENOENT, PATHS_NO_STATE_DIR);

        child_hold_signals();
        if (!directory || !mkdtemp(directory))
                return log_errno(negative_errno(), "cannot create " DIRECTORY_TEMPLATE ": %m");
        daemon->directory = STEAL(directory);

        int r = launch(daemon, state_dir);
        if (r < 0)
                return r;

        /* Only now, so that no other user could speak for the daemon. */
        if (chmod(daemon->directory, 0711) < 0)
                return log_errno(negative_errno(), "cannot open up %s: %m", daemon->directory);
        return 0;
}

void private_daemon_stop(struct private_daemon *daemon)
{
        if (daemon->child.pid > 0 && child_stop(&daemon->child) != 0)
                log_warning("the private jitdumpd did not end cleanly; 'jitdumpctl list' marks "
                            "the captures that may be incomplete");
        if (daemon->directory)
                io_remove_tree(daemon->directory);
        free(STEAL(daemon->directory));
}
