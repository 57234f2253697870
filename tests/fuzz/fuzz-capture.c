/* SPDX-License-Identifier: MIT */
/* A capture: its dump as a part, and then its sidecar. */
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/macro.h"
#include "base/text.h"
#include "fuzz.h"
#include "store/condense.h"
#include "store/statedir.h"
#include "store/versions.h"

#define CAPTURE STATEDIR_PRIVATE "/1-00000000"
#define CONDENSED STATEDIR_PRIVATE "/2-00000000"

static const struct history_scope present = { TIME_NEVER, ACCESS_COPY, ACCESS_COPY,
                                              .so_far = true };

/* Returns its path. */
static char *write_capture(const char *name, uint32_t pid, struct bytes dump, struct bytes sidecar)
{
        CLEANUP(freep) char *dump_name = text_format("%s/" STATEDIR_DUMP_FORMAT, name, pid);
        CLEANUP(freep) char *sidecar_name = text_format("%s/" STATEDIR_SIDECAR, name);
        char *path = fuzz_path(name);

        assert(mkdir(path, 0700) == 0);
        fuzz_write_file(dump_name, dump);
        fuzz_write_file(sidecar_name, sidecar);
        return path;
}

static const struct version *find_live(const struct history *history, uint64_t address,
                                       uint64_t time)
{
        for (size_t i = 0; i < history->timeline.n_versions; i++)
                if (history->timeline.versions[i].address == address &&
                    version_is_live(&history->timeline.versions[i], time))
                        return &history->timeline.versions[i];
        return NULL;
}

static void assert_same_functions(const struct history *history, const struct history *other,
                                  uint64_t time)
{
        assert(timeline_coverage(&history->timeline, time).functions ==
               timeline_coverage(&other->timeline, time).functions);
        for (size_t i = 0; i < history->timeline.n_versions; i++) {
                const struct version *version = &history->timeline.versions[i], *twin;
                struct function a, b;

                if (!version_is_live(version, time))
                        continue;
                twin = find_live(other, version->address, time);
                assert(twin && twin->size == version->size && twin->begin == version->begin);
                assert(twin->observed == version->observed);
                if (history_read(history, version, &a) == 0)
                        assert(history_read(other, twin, &b) == 0 && bytes_equal(a.name, b.name) &&
                               bytes_equal(a.code, b.code) && bytes_equal(a.overhang, b.overhang));
        }
}

/* A daemon condenses only a running capture, which has neither symbols nor facts out of time. */
static bool could_be_running(const struct history *history)
{
        struct bytes rest = history->files.entries;

        for (struct sidecar_entry entry; sidecar_take_entry(&rest, &entry);) {
                if (entry.type == SIDECAR_SYMBOL || entry.type == SIDECAR_END)
                        return false;
                /* Whatever an heir reports comes after the code that it inherited. */
                for (struct fact fact; history->ancestor && sidecar_take_fact(&entry, &fact);)
                        if (fact.time < history->identity.begin)
                                return false;
        }
        return history->latest_fact < TIME_NEVER && history->meta.since < TIME_NEVER &&
               history->identity.begin < TIME_NEVER;
}

/* The condensed entries must give the same functions, in the end and at a fork. */
static void check_condensing(const char *path, struct bytes dump)
{
        CLEANUP(history_freep) struct history *history = NULL, *condensed = NULL;
        CLEANUP(buffer_deinit) struct buffer sidecar = { 0 };

        if (history_open_part(path, present, &history) < 0 || !could_be_running(history))
                return;

        const struct timeline *timeline = &history->timeline;
        uint64_t time = max_u64(history->identity.begin,
                                max_u64(history->meta.since, history->latest_fact));
        uint64_t fork = timeline->n_versions > 0
                                ? timeline->versions[timeline->n_versions / 2].begin
                                : time;

        sidecar_append_header(&sidecar);
        sidecar_append(&sidecar, SIDECAR_IDENTITY, 0, &history->identity,
                       sizeof(history->identity));
        if (condense(history, (struct condensation){ time, &fork, 1 }, &sidecar) < 0)
                return;
        sidecar_append(&sidecar, SIDECAR_COMMIT, 0, NULL, 0);

        CLEANUP(freep)
        char *copy = write_capture(CONDENSED, history->identity.pid, dump, buffer_bytes(&sidecar));
        assert(history_open_part(copy, present, &condensed) == 0);
        assert_same_functions(history, condensed, time);
        assert_same_functions(history, condensed, fork);
}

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
        assert(mkdir(owner, 0700) == 0);
        CLEANUP(freep) char *capture = write_capture(CAPTURE, identity.pid, dump, sidecar);

        fuzz_read_history(capture);
        check_condensing(capture, dump);
        fuzz_remove_tree(owner);
        return 0;
}
