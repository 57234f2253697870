/* SPDX-License-Identifier: MIT */
/* empty-hook COMMAND...: runs it while the tracker's tracepoint has a program that only returns. */
#include <bpf/bpf.h>
#include <err.h>
#include <fcntl.h>
#include <unistd.h>

int main(int argc, char **argv)
{
        const struct bpf_insn code[] = {
                { .code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_0 },
                { .code = BPF_JMP | BPF_EXIT },
        };

        if (argc < 2)
                errx(2, "usage: empty-hook COMMAND...");

        int program = bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, "empty_hook", "Dual MIT/GPL",
                                    code, sizeof(code) / sizeof(*code), NULL);
        if (program < 0)
                err(1, "cannot load a BPF program");

        int link = bpf_raw_tracepoint_open("mmap_lock_released", program);
        if (link < 0 || fcntl(link, F_SETFD, 0) < 0)
                err(1, "cannot attach to mmap_lock_released");
        execvp(argv[1], argv + 1);
        err(1, "%s", argv[1]);
}
