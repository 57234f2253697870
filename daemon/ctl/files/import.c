/* SPDX-License-Identifier: MIT */
#include <fcntl.h>
#include <inttypes.h>

#include "base/log.h"
#include "base/paths.h"
#include "ctl/cli/output.h"
#include "ctl/cli/verb.h"
#include "ctl/files/import-capture.h"
#include "store/ehframe.h"
#include "store/excerpt.h"
#include "store/foreign.h"
#include "store/perfmap.h"

#define DROPS_LISTED_MAX 1000

struct drop {
        struct omission omission;
        uint64_t line; /* 0 in a jitdump */
};

struct import {
        const char *name; /* of the file, as the user gave it */
        char *source;     /* its real path */
        char *state_dir;
        enum import_kind kind;
        struct import_capture capture;

        uint64_t loads;
        uint64_t n_drops;
        struct drop drops[DROPS_LISTED_MAX];
};

static void import_deinit(struct import *import)
{
        import_capture_deinit(&import->capture);
        free(import->state_dir);
        free(import->source);
}

static void drop(struct import *import, struct omission omission, uint64_t line)
{
        if (import->n_drops < DROPS_LISTED_MAX)
                import->drops[import->n_drops] = (struct drop){ omission, line };
        import->n_drops++;
}

static int begin(struct import *import, enum import_kind kind, const struct identity *identity)
{
        import->kind = kind;
        return import_capture_begin(&import->capture, import->state_dir, identity, kind,
                                    import->source);
}

static int store_failure(const struct import *import, int error)
{
        return log_errno(error, "cannot store a capture in %s: %m%s", import->state_dir,
                         error == -EACCES || error == -EROFS
                                 ? "; set JITDUMP_STATE_DIR to a directory of yours"
                                 : "");
}

static int copy_version(struct import *import, const struct history *dump,
                        const struct version *version, struct rangemap *written)
{
        CLEANUP(buffer_deinit) struct buffer table = { 0 };
        CLEANUP(buffer_deinit) struct buffer lines = { 0 };
        struct writer *writer = &import->capture.writer;
        struct foreign_item item;
        struct function *function = &item.function;
        bool unwinding;

        int r = dump_scan_read(&dump->scan, dump->files.dump, version->locator, &lines, &item);
        if (r < 0)
                return r;

        if (item.raw_eh_frame.size > 0) {
                if (!eh_frame_normalize(item.raw_eh_frame, item.raw_eh_frame_address, function,
                                        &table))
                        function->eh_frame = (struct bytes){ table.data, table.size };
                else if (version->origin == ORIGIN_LOADED)
                        drop(import,
                             (struct omission){
                                     (uint64_t)(item.raw_eh_frame.data - dump->files.dump.data),
                                     item.raw_eh_frame.size,
                                     "an unwind table that does not fit its function" },
                             0);
        }
        function->address = version->address;

        r = excerpt_reserve(written, version, function, &unwinding);
        if (r < 0)
                return r;
        writer_add_function(writer, function,
                            (struct writer_stamp){ SIDECAR_LOAD, version->origin, version->begin,
                                                   version->begin, unwinding });
        /* Nothing else would tell that it moved away. */
        if (version->end != TIME_NEVER)
                writer_add(writer, SIDECAR_UNLOAD, 0,
                           &(struct sidecar_range){ version->end, version->address, 0 },
                           offsetof(struct sidecar_range, size));
        return import_capture_drain(&import->capture);
}

static int copy_dump(struct import *import, const struct history *dump)
{
        const struct timeline *timeline = &dump->timeline;
        CLEANUP(rangemap_deinit) struct rangemap written = { 0 };
        struct import_capture *capture = &import->capture;

        capture->writer.machine = dump->meta.machine;
        int r = begin(import, IMPORT_JITDUMP, &dump->identity)
                        ?: writer_create_dump(&capture->writer, capture->staging,
                                              &capture->identity, dump->meta.dump_clock,
                                              dump->identity.begin);
        for (size_t i = 0; r == 0 && i < timeline->n_versions; i++)
                r = copy_version(import, dump, &timeline->versions[i], &written);
        for (size_t i = 0; r == 0 && i < timeline->n_gaps; i++) {
                const struct gap *gap = &timeline->gaps[i];
                struct fact fact = fact_gap(gap->address, gap->size, gap->begin, gap->begin);

                if (gap->begin < gap->end)
                        sidecar_append_fact(&capture->batch.sidecar, &fact, NULL);
        }
        return r ?: import_capture_finish(capture, &dump->meta.losses);
}

static int import_dump(struct import *import, struct bytes file)
{
        CLEANUP(history_freep) struct history *dump = NULL;
        struct dump_header header;

        if (dump_take_header(&file, &header) < 0)
                return log_errno(-EBADMSG, "%s is a jitdump whose header is cut short or damaged",
                                 import->name);
        if (header.version > DUMP_VERSION)
                return log_errno(-EPROTONOSUPPORT,
                                 "%s is a jitdump of version %u, and only version 1 is known",
                                 import->name, header.version);

        int r = history_open_dump(import->source, &dump);
        if (r < 0)
                return log_errno(r, "cannot read %s: %s", import->name, history_strerror(r));
        if (dump->loads == 0 && dump->scan.n_omissions > 0)
                return log_errno(-EBADMSG, "%s has no whole function; at offset %" PRIu64 ": %s",
                                 import->name, dump->scan.omissions[0].offset,
                                 dump->scan.omissions[0].reason);

        import->loads = dump->loads;
        for (size_t i = 0; i < dump->scan.n_omissions; i++)
                drop(import, dump->scan.omissions[i], 0);
        r = copy_dump(import, dump);
        return r < 0 ? store_failure(import, r) : 0;
}

/* From a name such as perf-4242.map, or 0. */
static uint32_t map_pid(const char *path)
{
        const char *name = basename(path);
        char *end;

        if (strncmp(name, "perf-", 5) != 0)
                return 0;

        unsigned long pid = strtoul(name + 5, &end, 10);
        return *end == '.' && pid <= INT32_MAX ? (uint32_t)pid : 0;
}

static int copy_map(struct import *import, struct perf_map map)
{
        struct identity identity = { .pid = map_pid(import->name),
                                     .timeline = CLOCK_KIND_MONOTONIC };
        struct losses losses = { .counts[LOSS_INVALID] = import->n_drops };

        int r = begin(import, IMPORT_PERF_MAP, &identity);
        for (struct perf_map_entry entry; r == 0 && perf_map_take(&map, &entry);) {
                if (entry.mistake)
                        continue;
                sidecar_append_symbol(&import->capture.batch.sidecar, entry.address, entry.size,
                                      entry.name);
                r = import_capture_drain(&import->capture);
        }
        return r ?: import_capture_finish(&import->capture, &losses);
}

static int import_map(struct import *import, struct bytes file)
{
        struct perf_map map;
        struct perf_map_entry entry;

        if (perf_map_init(&map, file) < 0)
                return log_errno(-EILSEQ,
                                 "%s is UTF-16 or UTF-32 text, but a perf map is UTF-8; "
                                 "convert it with iconv",
                                 import->name);

        for (struct perf_map scan = map; perf_map_take(&scan, &entry);) {
                struct omission line = { (uint64_t)(entry.text.data - file.data), entry.text.size,
                                         entry.mistake };

                if (entry.mistake)
                        drop(import, line, entry.line);
                else
                        import->loads++;
        }
        if (import->loads == 0 && import->n_drops == 0)
                return log_errno(-ENODATA, "%s is empty", import->name);
        if (import->loads == 0)
                return log_errno(-EBADMSG,
                                 "%s is neither a jitdump nor a perf map of START SIZE NAME lines; "
                                 "line %" PRIu64 ": %s",
                                 import->name, import->drops[0].line,
                                 import->drops[0].omission.reason);

        int r = copy_map(import, map);
        return r < 0 ? store_failure(import, r) : 0;
}

static int import_file(struct import *import)
{
        CLEANUP(mapped_file_deinit) struct mapped_file mapped = { 0 };
        uint32_t magic;

        int r = mapped_file_init(&mapped, AT_FDCWD, import->name);
        if (r == 0 && !(import->source = realpath(import->name, NULL)))
                r = negative_errno();
        if (r < 0)
                return log_errno(r, "cannot read %s: %s", import->name, history_strerror(r));

        import->state_dir = paths_writable_state_dir();
        if (!import->state_dir)
                return log_errno(-ENOENT, PATHS_NO_STATE_DIR);

        struct bytes file = mapped_file_bytes(&mapped);
        bytes_read_padded(file, &magic, sizeof(magic));
        if (magic == DUMP_MAGIC_BIG_ENDIAN)
                return log_errno(-ENOTSUP,
                                 "%s is a big-endian jitdump; only little-endian ones can be read",
                                 import->name);
        return magic == DUMP_MAGIC ? import_dump(import, file) : import_map(import, file);
}

static void warn_of_drops(const struct import *import)
{
        for (size_t i = 0; i < min_u64(import->n_drops, DROPS_LISTED_MAX); i++) {
                const struct omission *omission = &import->drops[i].omission;

                if (import->drops[i].line > 0)
                        log_warning("%s: dropped line %" PRIu64 ": %s", import->name,
                                    import->drops[i].line, omission->reason);
                else
                        log_warning("%s: dropped %" PRIu64 " bytes at offset %" PRIu64 ": %s",
                                    import->name, omission->size, omission->offset,
                                    omission->reason);
        }
        if (import->n_drops > DROPS_LISTED_MAX)
                log_warning("%s: dropped %" PRIu64 " more", import->name,
                            import->n_drops - DROPS_LISTED_MAX);
}

static int print_json(const struct import *import)
{
        CLEANUP(output_freep) struct output *output = output_new(OUTPUT_OBJECT, true);

        output_text(output, "id", NULL, import->capture.identity.id);
        output_text(output, "path", NULL, import->capture.path);
        output_text(output, "format", NULL, import_kind_name(import->kind));
        output_count(output, "loads", NULL, import->loads);
        output_count(output, "dropped_count", NULL, import->n_drops);
        output_begin_table(output, "dropped");
        for (size_t i = 0; i < min_u64(import->n_drops, DROPS_LISTED_MAX); i++) {
                const struct drop *dropped = &import->drops[i];

                output_begin_row(output);
                output_count(output, "offset", NULL, dropped->omission.offset);
                output_count(output, "size", NULL, dropped->omission.size);
                OUTPUT_IF(dropped->line > 0, output_count, output, "line", NULL, dropped->line);
                output_text(output, "message", NULL, dropped->omission.reason);
                output_end(output);
        }
        output_end(output);
        return output_print(output);
}

static int import_main(char **operands, bool json)
{
        CLEANUP(import_deinit)
        struct import import = { .name = operands[0], .capture = IMPORT_CAPTURE_INIT };

        int r = import_file(&import);
        if (r < 0)
                return r;

        warn_of_drops(&import);
        if (json)
                return print_json(&import);
        puts(import.capture.identity.id);
        return 0;
}

const struct verb verb_import = {
        .name = "import",
        .arguments = "[--json] FILE",
        .summary = "Make a capture from a jitdump or a perf map, and print its id",
        .description = "Of a damaged file it keeps all that is whole, and says what it dropped.\n",
        .examples = "  jitdumpctl import /tmp/jit-4242.dump\n"
                    "  jitdumpctl lookup $(jitdumpctl import /tmp/perf-4242.map) 7f3a5c0012a0\n",
        .json = true,
        .min_operands = 1,
        .max_operands = 1,
        .run = import_main,
};
