/* SPDX-License-Identifier: MIT */
#include "ctl/launch/private-daemon.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/text.h"
#include "ctl/process/child.h"

/* Not $TMPDIR, which may be too long for a socket, or closed to a command that changes its uid. */
#define DIRECTORY_TEMPLATE PATHS_PRIVATE_PREFIX "XXXXXX"

static struct child child;
static char directory[] = DIRECTORY_TEMPLATE; /* of its sockets */
static bool started;

static int open_notify_socket(const char *path)
{
        CLEANUP(closep) int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
        struct sockaddr_un address;

        if (fd < 0 || io_socket_address(path, &address) < 0 ||
            bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
                return log_errno(negative_errno(), "cannot create %s: %m", path);
        return steal_fd(&fd);
}

static int await_ready(int notify_fd)
{
        while (child_await(&child, notify_fd)) {
                char lines[4096] = "\n";

                if (recv(notify_fd, lines + 1, sizeof(lines) - 2, 0) > 0 &&
                    strstr(lines, "\nREADY=1"))
                        return 0;
        }

        /* A daemon that fails says why. */
        int status = child_stop(&child);
        if (!WIFEXITED(status) || status == 0)
                log_error("the private jitdumpd hung or crashed while starting");
        return -ECHILD;
}

#define N_SETTINGS 5

static int launch(const char *state_dir, const char *const settings[N_SETTINGS])
{
        CLEANUP(freep) char *program = paths_program("jitdumpd");
        char *socket = TEXT_PRINT(64, "%s/socket", directory);
        char *control = TEXT_PRINT(64, "%s/control", directory);
        char *notify = TEXT_PRINT(64, "NOTIFY_SOCKET=%s/notify", directory);
        CLEANUP(closep) int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);

        if (!program || null_fd < 0 || setenv("JITDUMP_CONTROL", control, true) < 0)
                return log_errno(negative_errno(), "cannot start a private jitdumpd: %m");

        CLEANUP(closep) int notify_fd = open_notify_socket(strchr(notify, '/'));
        if (notify_fd < 0)
                return notify_fd;

        const char *argv[9 + N_SETTINGS + 1] = { program,     "--socket", socket,
                                                 "--control", control,    "--state-dir",
                                                 state_dir,   "--quiet",  "--transient" };
        memcpy(&argv[9], settings, N_SETTINGS * sizeof(*settings));

        int r = child_fork(&child, &(struct child_options){ .argv = (char *const *)argv,
                                                            .helper = true,
                                                            .stdio_fd = null_fd,
                                                            .variable = notify });
        if (r < 0)
                return r;
        r = child_release(&child);
        if (r < 0)
                return log_errno(r, "cannot run %s: %m; install it beside jitdumpctl", program);
        return await_ready(notify_fd);
}

static int start(const char *state_dir, const char *const settings[N_SETTINGS])
{
        child_hold_signals();
        memcpy(directory, DIRECTORY_TEMPLATE, sizeof(directory));
        if (!mkdtemp(directory))
                return log_errno(negative_errno(), "cannot create " DIRECTORY_TEMPLATE ": %m");
        started = true;
        exit_unless_allocated(atexit(private_daemon_stop) == 0);

        int r = launch(state_dir, settings);
        if (r < 0)
                return r;

        /* Only now, so that no other user could speak for the daemon. */
        if (chmod(directory, 0711) < 0)
                return log_errno(negative_errno(), "cannot open up %s: %m", directory);
        return 0;
}

int private_daemon_start(void)
{
        CLEANUP(freep) char *state_dir = paths_writable_state_dir();
        const char *settings[N_SETTINGS] = { "--track=clients" };

        if (!state_dir)
                return log_errno(-ENOENT, PATHS_NO_STATE_DIR);

        /* The service's captures are subject to its limits, not to the defaults. */
        if (strcmp(state_dir, PATHS_DEFAULT_STATE_DIR) == 0 &&
            eaccess(PATHS_SERVICE_CONFIG, R_OK) == 0)
                settings[1] = "--config=" PATHS_SERVICE_CONFIG;
        return start(state_dir, settings);
}

int private_daemon_start_passive(const char *state_dir)
{
        static const char *const settings[N_SETTINGS] = {
                "--track=off",         "--max-age=0",   "--max-use=100%",
                "--max-user-use=100%", "--keep-free=0",
        };

        return start(state_dir, settings);
}

void private_daemon_stop(void)
{
        if (child.pid > 0 && child_stop(&child) != 0)
                log_warning("the private jitdumpd did not end cleanly; 'jitdumpctl list' marks "
                            "the captures that may be incomplete");
        if (started)
                io_remove_tree(directory);
        started = false;
}
