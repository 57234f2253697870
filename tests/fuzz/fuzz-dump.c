/* SPDX-License-Identifier: MIT */
/* A bare jitdump file, of any writer. */
#include "base/cleanup.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
        CLEANUP(freep) char *path = fuzz_path("jit-1.dump");

        fuzz_write_file("jit-1.dump", (struct bytes){ data, size });
        fuzz_read_history(path);
        return 0;
}
