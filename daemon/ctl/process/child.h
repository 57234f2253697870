/* SPDX-License-Identifier: MIT */
/*
 * Child processes. From the first child_fork() on, this process takes no signal but those of job
 * control: the rest wait for child_wait() to pass them on, so clean-up always gets its turn. Every
 * child starts with the signal state that this process was given, and does not outlive it.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct child {
        pid_t pid; /* 0 before the fork, and once it has been waited for */
        int gate;
};

struct child_options {
        char *const *argv;

        /*
         * A helper is out of reach of the terminal's signals, gets SIGTERM rather than SIGKILL if
         * this process is killed, and has `stdio_fd` as its standard input and output.
         */
        bool helper;
        int stdio_fd;

        char *variable; /* NAME=VALUE, for this child alone; or NULL */
};

/* For a caller that is about to make something which it has to remove. */
void child_hold_signals(void);

/* Holds signals. Returns a descriptor that is readable once one asks us to end. Logs failure. */
int child_watch_interrupts(void);

/* The child has a pid, but runs nothing until it is released. Logs its failure. */
int child_fork(struct child *child, const struct child_options *options);

/* Fails with the error of exec, unlogged; the child is then gone. */
int child_release(struct child *child);

/* From now on this one signal, or none for 0, is passed to `child` whichever is waited for. */
void child_divert(int number, const struct child *child);

/* Waits for the timeout or for one signal, which it passes on. Does not reap the child. */
bool child_ends_soon(const struct child *child, int timeout_ms);

/* Returns a status as waitpid() gives it. */
int child_wait(struct child *child);

/* The same, but passes no signal on. */
int child_wait_undisturbed(struct child *child);

/* Sends SIGTERM, and SIGKILL if that does not do. Returns a status like child_wait(). */
int child_stop(struct child *child);

/* Stops a child that is still there. A zeroed child is none. */
void child_deinit(struct child *child);

/* Whether `fd` became readable in the time that a helper gets, and before it ended. */
bool child_await(const struct child *child, int fd);

/* Returns the exit status in `status`, or ends this process by the signal in it. */
int child_pass_on(int status);
