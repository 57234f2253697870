/* SPDX-License-Identifier: MIT */
/* Runs a command as a container's default seccomp profile would: without perf and BPF. */
#include <err.h>
#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "forbid.h"

int main(int argc, char **argv)
{
        if (argc < 2)
                errx(2, "usage: refuse-tracing COMMAND...");
        if (forbid(SYS_bpf, SECCOMP_RET_ERRNO | EPERM) < 0 ||
            forbid(SYS_perf_event_open, SECCOMP_RET_ERRNO | EPERM) < 0)
                err(1, "seccomp");
        execvp(argv[1], argv + 1);
        err(127, "%s", argv[1]);
}
