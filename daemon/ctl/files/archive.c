/* SPDX-License-Identifier: MIT */
#include <argz.h>
#include <fcntl.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/text.h"
#include "ctl/cli/verb.h"
#include "ctl/files/symfs.h"
#include "ctl/files/vdso.h"
#include "ctl/profile/naming.h"
#include "store/history.h"
#include "store/perfmap.h"
#include "store/statedir.h"

#define README_FORMAT                                                                              \
        "A perf recording with its JIT code and its binaries. In this directory, run:\n\n%s"       \
        "    perf report -i " ARCHIVE_RECORDING " --symfs " SYMFS_FOLDER "%s\n\n"                  \
        "perf script takes the same options, and perf annotate the first two.\n"                   \
        "For call stacks of more than 127 frames, add --max-stack 5000.\n"                         \
        "To see the captures: JITDUMP_STATE_DIR=state jitdumpctl list\n"

/* perf looks for these in /tmp, whatever --symfs says. */
#define MAPS_FOLDER "maps"
#define README_MAPS "    cp " MAPS_FOLDER "/* /tmp\n"

struct packing {
        struct tar tar;
        char *scratch; /* a directory beside the output */
        struct inject_report report;
        char *captures; /* the paths of those that are in the archive, as an argz vector */
        size_t captures_size;
};

static void packing_deinit(struct packing *packing)
{
        tar_deinit(&packing->tar);
        if (packing->scratch)
                (void)io_remove_tree(packing->scratch);
        free(packing->scratch);
        inject_report_deinit(&packing->report);
        free(packing->captures);
}

static bool is_packed(const struct packing *packing, const char *path)
{
        for (const char *packed = NULL;
             (packed = argz_next(packing->captures, packing->captures_size, packed));)
                if (strcmp(packed, path) == 0)
                        return true;
        return false;
}

/* From the history's own view, in which a running capture's two files agree. */
static int pack_history(struct tar *tar, const struct history *history)
{
        struct bytes dump = { history->files.dump.data,
                              min_u64(history->files.dump.size, history->meta.dump_size) };
        struct bytes sidecar = { history->files.sidecar.data, history->files.sidecar_size };

        if (!sidecar.data)
                return tar_add(tar, "dumps", history->path, dump);

        const char *folder = TEXT_PRINT(32 + CAPTURE_ID_SIZE, "state/" STATEDIR_USER_FORMAT "/%s",
                                        history->identity.uid, history->identity.id);

        int r = tar_add(tar, folder, STATEDIR_SIDECAR, sidecar);
        if (r == 0 && history->dump_path)
                r = tar_add(tar, folder, basename(history->dump_path), dump);
        return r;
}

static int pack_source(struct packing *packing, const char *path)
{
        CLEANUP(history_freep) struct history *source = NULL;

        int r = history_open(path, &source);
        if (r < 0)
                return log_errno(r, "cannot read %s: %s", path, history_strerror(r));

        for (const struct history *at = source; r == 0 && at; at = at->ancestor) {
                if (is_packed(packing, at->path))
                        continue;
                if (argz_add(&packing->captures, &packing->captures_size, at->path) != 0)
                        return log_errno(-ENOMEM, "cannot pack %s: %m", path);
                r = pack_history(&packing->tar, at);
        }
        return r;
}

/* Those that the runtimes of processes with JIT code wrote. Returns whether there are any. */
static int pack_perf_maps(struct tar *tar, const struct inject_report *report)
{
        bool any = false;

        for (size_t i = 0; i < report->n_processes; i++) {
                CLEANUP(mapped_file_deinit) struct mapped_file map = { 0 };
                const char *path = TEXT_PRINT(32, PERF_MAP_PATH, report->processes[i].pid);

                /* Anyone can put a link there, to a file that is not to leave the machine. */
                if (perf_map_is_marked(path) || mapped_file_init_copy(&map, AT_FDCWD, path) < 0 ||
                    !perf_map_recognize(mapped_file_bytes(&map)))
                        continue;

                int r = tar_add(tar, MAPS_FOLDER, basename(path), mapped_file_bytes(&map));
                if (r < 0)
                        return r;
                any = true;
        }
        return any;
}

static int pack_recording(struct packing *packing, const char *path,
                          const struct binaries *binaries)
{
        struct tar *tar = &packing->tar;
        CLEANUP(mapped_file_deinit) struct mapped_file file = { 0 };
        bool has_kallsyms;

        int r = mapped_file_init(&file, AT_FDCWD, path);
        if (r < 0)
                return log_errno(r, "cannot read %s: %m", path);
        r = tar_add(tar, "", ARCHIVE_RECORDING, mapped_file_bytes(&file));
        if (r < 0)
                return r;
        r = symfs_pack(tar, binaries, &has_kallsyms);
        if (r < 0)
                return r;
        r = pack_perf_maps(tar, &packing->report);
        if (r < 0)
                return r;

        const char *readme =
                TEXT_PRINT(sizeof(README_FORMAT) + 64, README_FORMAT, r > 0 ? README_MAPS : "",
                           has_kallsyms ? " --kallsyms " SYMFS_KALLSYMS : "");
        return tar_add(tar, "", "README", bytes_of_string(readme));
}

static struct binary *find_vdso_without_id(const struct binaries *binaries)
{
        for (size_t i = 0; i < binaries->n_all; i++) {
                struct binary *binary = binaries->all[i];

                if (binary->needed && !*binary->id.text && strcmp(binary->path, BINARY_VDSO) == 0)
                        return binary;
        }
        return NULL;
}

/* perf finds a vdso in the archive only by its build id. */
static int pack_identified(struct packing *packing, const char *path, struct binaries *binaries)
{
        CLEANUP(freep) char *copy = allocated(text_format("%s/identified", packing->scratch));
        struct binary *binary = find_vdso_without_id(binaries);
        struct error error;
        struct vdso own;

        int r = binary && vdso_find(&own)
                        ? vdso_identify(path, &own, binaries->modified, copy, &error)
                        : 0;
        if (r < 0)
                return log_errno(r, "%s", error.message);
        if (r == 0)
                return pack_recording(packing, path, binaries);
        binary->id = own.id;
        return pack_recording(packing, copy, binaries);
}

/* Injection is also what tells which captures belong, so it runs even if its output is not used. */
static int pack_named(struct packing *packing, const char *input)
{
        CLEANUP(freep) char *injected = text_format("%s/" ARCHIVE_RECORDING, packing->scratch);
        CLEANUP(binaries_deinit) struct binaries binaries = { 0 };
        struct error error;

        if (!injected)
                return log_errno(-ENOMEM, "cannot pack %s: %m", input);
        int r = binaries_init(&binaries, input, &error);
        if (r < 0)
                return log_errno(r, "%s", error.message);

        r = naming_inject((struct inject_options){ .input = input, .output = injected },
                          &packing->report);
        if (binaries.injected) {
                if (r < 0)
                        log_warning("leaving out the captures");
                return pack_identified(packing, input, &binaries);
        }
        if (r < 0)
                return r;

        uint64_t recorded = binaries.modified;
        binaries_deinit(&binaries);
        r = binaries_init(&binaries, injected, &error);
        if (r < 0)
                return log_errno(r, "%s", error.message);
        binaries.modified = recorded;
        return pack_identified(packing, injected, &binaries);
}

static const char *arg_output;

static const struct verb_option options[] = {
        { "output", 'o', "FILE", "the tar file to write", .text = &arg_output },
        { 0 },
};

static void abandon(void *packing)
{
        packing_deinit(packing);
}

static int archive(char **operands, bool json)
{
        const char *input = operands[0], *output = arg_output;

        if (!output || strcmp(output, "-") == 0)
                return verb_usage_error("name the tar file with -o");

        CLEANUP(packing_deinit) struct packing packing = { 0 };
        ON_OUT_OF_MEMORY(abandon, &packing);
        CLEANUP(freep) char *scratch = text_format("%s.XXXXXX", output);

        if (new_file_would_replace(output, input))
                return log_errno(-EINVAL, "will not replace %s, which is the input", output);
        int r = tar_init(&packing.tar, output);
        if (r < 0)
                return r;
        if (!scratch || !mkdtemp(scratch))
                return log_errno(negative_errno(), "cannot write beside %s: %m", output);
        packing.scratch = STEAL(scratch);

        r = pack_named(&packing, input);
        for (size_t i = 0; r == 0 && i < packing.report.sources.n_all; i++)
                r = pack_source(&packing, packing.report.sources.all[i]->history->path);
        return r < 0 ? r : tar_commit(&packing.tar);
}

const struct verb verb_archive = {
        .name = "archive",
        .arguments = "RECORDING -o FILE",
        .summary = "Pack a recording with all that perf needs on another machine",
        .description =
                "The tar file holds the recording with its JIT code named, its captures, the\n"
                "binaries that were sampled, and a README with the perf command to use.\n",
        .examples = "  jitdumpctl archive perf.data -o slow-start.tar\n",
        .options = options,
        .min_operands = 1,
        .max_operands = 1,
        .run = archive,
};
