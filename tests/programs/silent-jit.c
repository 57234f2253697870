/* SPDX-License-Identifier: MIT */
/* A JIT that reports nothing. It counts down from its argument, prints its pid, and awaits input.
 */
#include <err.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef __aarch64__
static const uint32_t countdown[] = { 0xf1000400, 0x54ffffe1, 0xd65f03c0 }; /* subs, b.ne, ret */
#else
static const uint8_t countdown[] = { 0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3 }; /* dec, jnz, ret */
#endif

int main(int argc, char **argv)
{
        char *code = mmap(NULL, sizeof(countdown), PROT_READ | PROT_WRITE | PROT_EXEC,
                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

        if (code == MAP_FAILED)
                err(1, "mmap");
        memcpy(code, countdown, sizeof(countdown));
        __builtin___clear_cache(code, code + sizeof(countdown));
        ((void (*)(uint64_t))code)(argc > 1 ? strtoull(argv[1], NULL, 10) : 1);

        printf("%d\n", getpid());
        fflush(stdout);
        getchar();
        return 0;
}
