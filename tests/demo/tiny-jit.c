/* SPDX-License-Identifier: MIT */
/* The guide's JIT, for x86-64: it generates a loop, reports it, and runs it. */
#include <err.h>
#include <string.h>
#include <sys/mman.h>

#include <jitdump.h>

/* xor eax, eax; 1: add rax, rdi; dec rdi; jnz 1b; ret */
static const char sum[] = "\x31\xc0\x48\x01\xf8\x48\xff\xcf\x75\xf8\xc3";

int main(void)
{
        struct jitdump *jitdump;

        jitdump_open(NULL, &jitdump);

        void *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (code == MAP_FAILED)
                err(1, "mmap");
        memcpy(code, sum, sizeof(sum) - 1);

        jitdump_load(jitdump, "sum(n)", code, sizeof(sum) - 1);

        ((long (*)(long))code)(1000000000);
        return 0;
}
