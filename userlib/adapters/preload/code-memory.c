/* SPDX-License-Identifier: MIT */
#include "code-memory.h"

#include <sys/mman.h>

#include "loaded.h"
#include "system.h"

/* A foreign function interface may map some between the runtime's own and its first report. */
static struct {
        const char *_Atomic start;
        _Atomic size_t size;
} latest[8];
static _Atomic size_t n_mapped;

static void *map(void *hint, size_t size, int protection, int flags, int fd, off_t offset)
{
        void *start = mmap(hint, size, protection, flags, fd, offset);

        if ((protection & PROT_EXEC) && start != MAP_FAILED) {
                size_t slot = n_mapped++ % N_ELEMENTS(latest);

                latest[slot].size = 0;
                latest[slot].start = start;
                latest[slot].size = size;
        }
        return start;
}

void code_memory_watch(void)
{
        loaded_redirect_imports(NULL, "mmap", map);
        loaded_redirect_imports(NULL, "mmap64", map);
}

const char *code_memory_start(const void *address)
{
        for (size_t age = 1, n = n_mapped; age <= N_ELEMENTS(latest); age++) {
                size_t slot = (n - age) % N_ELEMENTS(latest);
                const char *start = latest[slot].start;

                if ((uintptr_t)address - (uintptr_t)start < latest[slot].size)
                        return start;
        }
        return NULL;
}
