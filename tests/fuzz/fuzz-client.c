/* SPDX-License-Identifier: MIT */
/* A connection's messages, each a part, to a whole server. What it stores must be readable. */
#include <sys/socket.h>

#include "fuzz.h"
#include "server-site.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
        struct server *server = fuzz_server();
        struct bytes input = { data, size }, message;
        int fd = fuzz_connect(server);

        while (fuzz_take_part(&input, &message) &&
               send(fd, message.data, message.size, MSG_NOSIGNAL) >= 0)
                fuzz_settle(server);
        close(fd);
        fuzz_check_and_empty(server);
        return 0;
}
