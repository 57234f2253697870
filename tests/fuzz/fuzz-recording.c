/* SPDX-License-Identifier: MIT */
/* A perf recording. What can be read must be rewritten and read back, with the added mapping. */
#include <fcntl.h>

#include "fuzz.h"
#include "perfdata/rewriter.h"

/* zstd can pack a great deal into a small input. */
#define MAX_RECORDS 100000

static const struct added_mapping added = {
        7, 60, 0x1000, 16, 0x80, "/added", .build_id = (const uint8_t[BUILD_ID_SIZE]){ 1 },
};

/* Counts the samples and mappings, or returns a negative value. */
static int count_events(struct recording *recording)
{
        struct event event;
        int r, count = 0;

        while ((r = recording_next(recording, &event)) > 0) {
                if (event.number == MAX_RECORDS)
                        return -E2BIG;
                fuzz_touch(event.raw);
                if (event.kind == EVENT_SAMPLE) {
                        fuzz_touch(event.sample.chain);
                        fuzz_touch(event.sample.branches);
                        fuzz_touch(event.sample.registers);
                        fuzz_touch(event.sample.stack);
                } else if (event.kind == EVENT_MAPPING)
                        assert(strlen(event.mapping.path) < event.raw.size);
                count += event.kind == EVENT_SAMPLE || event.kind == EVENT_MAPPING;
                assert(recording_progress(recording) <= 1);
        }
        return r < 0 ? r : count;
}

static void rewrite(struct recording *recording, const char *path)
{
        CLEANUP(rewriter_freep) struct rewriter *rewriter = NULL;
        struct event event;
        int r;

        unlink(path);
        CLEANUP(closep) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        assert(fd >= 0 && rewriter_new(recording, fd, false, &rewriter) == 0);
        assert(rewriter_add_mapping(rewriter, &added) == 0);

        recording_rewind(recording);
        while ((r = recording_next(recording, &event)) > 0)
                assert(rewriter_copy(rewriter, &event) == 0);
        assert(r == 0 && rewriter_finish(rewriter) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
        CLEANUP(freep) char *input = fuzz_path("in.data"), *output = fuzz_path("out.data");
        CLEANUP(recording_freep) struct recording *recording = NULL, *rewritten = NULL;
        struct error error = {};

        fuzz_write_file("in.data", (struct bytes){ data, size });
        int count = recording_open(input, fuzz_directory(), &error, &recording);
        if (count == 0)
                count = count_events(recording);
        if (count < 0) {
                assert(count == -E2BIG || strstr(error.message, input));
                return 0;
        }

        rewrite(recording, output);
        assert(recording_open(output, fuzz_directory(), &error, &rewritten) == 0);
        int recount = count_events(rewritten);
        assert(recount == count + 1 || recount == -E2BIG);
        return 0;
}
