/* SPDX-License-Identifier: MIT */
/* A capture: its dump as a part, and then its sidecar. */
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "fuzz.h"
#include "store/sidecar.h"
#include "store/statedir.h"

#define CAPTURE STATEDIR_PRIVATE "/1-00000000"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
        struct bytes sidecar = { data, size }, dump;
        struct identity identity = { 0 };

        if (!fuzz_take_part(&sidecar, &dump))
                return 0;
        sidecar_read_identity(sidecar, &identity);
        sidecar_find_image(sidecar);

        /* As deep as in a state directory, since a parent is looked for from two levels up. */
        CLEANUP(freep) char *owner = fuzz_path(STATEDIR_PRIVATE);
        CLEANUP(freep) char *capture = fuzz_path(CAPTURE);
        CLEANUP(freep) char *name = text_format(CAPTURE "/" STATEDIR_DUMP_FORMAT, identity.pid);

        assert(mkdir(owner, 0700) == 0 && mkdir(capture, 0700) == 0);
        fuzz_write_file(name, dump);
        fuzz_write_file(CAPTURE "/" STATEDIR_SIDECAR, sidecar);
        fuzz_read_history(capture);
        fuzz_remove_tree(owner);
        return 0;
}
