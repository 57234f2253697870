/* SPDX-License-Identifier: MIT */
/* A dump that grows a part at a time, and is cut by an empty one, to a whole server. */
#include <sys/mman.h>
#include <sys/socket.h>

#include "fuzz.h"
#include "server-site.h"

static void hand_over(struct server *server, int dump_fd)
{
        struct wire_hello hello = { WIRE_HELLO, WIRE_VERSION, WIRE_HELLO_DUMP, .stream = 1 };
        _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = { 0 };
        struct msghdr message = { .msg_iov = &(struct iovec){ &hello, sizeof(hello) },
                                  .msg_iovlen = 1,
                                  .msg_control = control,
                                  .msg_controllen = sizeof(control) };
        int fd = fuzz_connect(server);

        *CMSG_FIRSTHDR(&message) =
                (struct cmsghdr){ CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS };
        memcpy(control + CMSG_LEN(0), &dump_fd, sizeof(int));
        assert(sendmsg(fd, &message, 0) > 0);
        fuzz_settle(server);
        close(fd);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
        struct server *server = fuzz_server();
        CLEANUP(closep) int fd = memfd_create("dump", MFD_CLOEXEC);
        struct bytes input = { data, size }, part;

        hand_over(server, fd);
        while (fuzz_take_part(&input, &part)) {
                if (part.size == 0)
                        assert(ftruncate(fd, lseek(fd, 0, SEEK_SET)) == 0);
                else
                        assert(write(fd, part.data, part.size) == (ssize_t)part.size);
                capture_schedule(TAILQ_FIRST(&server->captures.all), 0);
                fuzz_settle(server);
        }
        fuzz_check_and_empty(server);
        return 0;
}
