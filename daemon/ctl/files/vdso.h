/* SPDX-License-Identifier: MIT */
/*
 * The running kernel's vdso. It stands in for that of a recording which has no build id for it, as
 * with --buildid-mmap, the default of newer perf: the kernel gives build ids only for files.
 */
#pragma once

#include "base/error.h"
#include "elf/buildid.h"

struct vdso {
        struct bytes image;
        const uint8_t *raw_id; /* BUILD_ID_SIZE bytes */
        struct build_id id;
};

/* False if this process has none, or it has no build id. */
bool vdso_find(struct vdso *ret_vdso);

/*
 * If the recording was made under the running kernel, writes a new file `output` in which its vdso
 * has a build id, and returns 1. Otherwise returns 0.
 */
int vdso_identify(const char *input, const struct vdso *vdso, uint64_t modified, const char *output,
                  struct error *error);
