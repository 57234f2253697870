/* SPDX-License-Identifier: MIT */
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/log.h"
#include "ctl/cli/verb.h"
#include "ctl/files/verify-dump.h"
#include "ctl/query/captures.h"
#include "store/sidecar.h"
#include "store/statedir.h"

static int verify_file(const char *path, struct verification *verification)
{
        CLEANUP(mapped_file_deinit) struct mapped_file file = { 0 };

        int r = mapped_file_init(&file, AT_FDCWD, path);
        if (r < 0)
                return log_errno(r, "cannot read %s: %s", path, history_strerror(r));
        verify_dump(mapped_file_bytes(&file), verification);
        return 0;
}

static void check_sidecar(const struct history *history, struct flaws *flaws)
{
        struct bytes entries = history->files.entries;

        for (struct sidecar_entry entry; sidecar_take_entry(&entries, &entry);) {
                struct sidecar_load load = SIDECAR_BODY(&entry, struct sidecar_load);
                uint64_t locator = reader_locate(&history->files, &entry);
                struct function function;

                if (sidecar_has_records(&entry) &&
                    (reader_read(&history->files, locator, &function) < 0 ||
                     function.address != load.address))
                        flaws_add(flaws, FLAW_SIDECAR, load.dump_offset,
                                  "the sidecar has a function at 0x%" PRIx64 " that is not here",
                                  load.address);
        }
}

static int verify_capture(const char *capture, struct verification *verification)
{
        CLEANUP(history_freep) struct history *history = NULL;

        int r = capture_open(capture, &history);
        if (r != 0)
                return r;
        if (!history->dump_path)
                return log_errno(-ENOENT, "%s has no jitdump to verify", history->path);

        /* A daemon may be writing past the last commit just now. */
        struct bytes dump = { history->files.dump.data, history->running
                                                                ? history->meta.dump_size
                                                                : history->files.dump.size };
        check_sidecar(history, &verification->flaws);
        verify_dump(dump, verification);
        return 0;
}

static bool is_file(const char *name)
{
        struct stat status;

        return name[strspn(name, "0123456789")] != '\0' && stat(name, &status) == 0 &&
               !S_ISDIR(status.st_mode) && strcmp(basename(name), STATEDIR_SIDECAR) != 0;
}

static int verify(char **operands, bool json)
{
        CLEANUP(verification_deinit) struct verification verification = { 0 };
        CLEANUP(output_freep) struct output *output = output_new(OUTPUT_OBJECT, json);

        int r = (is_file(operands[0]) ? verify_file : verify_capture)(operands[0], &verification);
        if (r != 0)
                return r;

        bool valid = flaws_count_problems(&verification.flaws) == 0;
        output_flag(output, "valid", "Valid", valid);
        output_text(output, "clock", "Clock", clock_kind_name(verification.clock));
        output_count(output, "loads", "Loads", verification.loads);
        flaws_output(&verification.flaws, output);
        return output_print(output) ?: valid ? 0 : -EBADMSG;
}

const struct verb verb_verify = {
        .name = "verify",
        .arguments = "[--json] FILE",
        .summary = "Check a jitdump, and say what perf and samply would make of it",
        .description =
                "FILE is any jitdump, or a capture's id, pid or path. The exit status is 1 if\n"
                "it has a problem. Notes are quirks that healthy runtimes have too.\n",
        .examples = "  jitdumpctl verify /tmp/jit-4242.dump\n"
                    "  jitdumpctl verify --json 4242 | jq .problems\n",
        .json = true,
        .min_operands = 1,
        .max_operands = 1,
        .run = verify,
};
