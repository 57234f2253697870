/* SPDX-License-Identifier: MIT */
/* Prometheus's text format. No label names a process or a user, so the series are a fixed few. */
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "base/log.h"
#include "base/newfile.h"
#include "ctl/cli/control.h"
#include "ctl/cli/verb.h"
#include "ctl/query/captures.h"
#include "store/instants.h"

#define GAUGE "gauge"
#define COUNTER "counter"

/* A number or a flag of the daemon's status. One that is null there has no series. */
static const struct metric {
        const char *name;
        const char *type;
        const char *object; /* NULL for the status itself */
        const char *key;
        const char *help;
} metrics[] = {
        { "clients", GAUGE, NULL, "clients", "Open client connections." },
        { "captures", GAUGE, NULL, "captures", "Captures being written." },
        { "problems", GAUGE, NULL, "problems", "Problems that jitdumpctl status reports." },
        { "records_stored_total", COUNTER, NULL, "records_stored", "Records stored." },
        { "tracker_active", GAUGE, "tracker", "active", "Whether the BPF tracker is loaded." },
        { "tracker_events_dropped_total", COUNTER, "tracker", "events_dropped",
          "Events that the BPF tracker dropped." },
        { "tsc_frequency_hertz", GAUGE, "counter", "hz", "The rate of the TSC." },
        { "tsc_invariant", GAUGE, "counter", "invariant", "Whether the TSC keeps one rate." },
        { "tsc_convertible", GAUGE, "counter", "perf_converts",
          "Whether perf can convert TSC stamps." },
        { "disk_used_bytes", GAUGE, "disk", "use", "Disk space that all captures take." },
        { "disk_available_bytes", GAUGE, "disk", "available",
          "Free space on the file system of the captures." },
        { "disk_max_use_bytes", GAUGE, "disk", "max_use", "The limit max-use." },
        { "disk_max_user_use_bytes", GAUGE, "disk", "max_user_use", "The limit max-user-use." },
        { "disk_max_capture_size_bytes", GAUGE, "disk", "max_capture_size",
          "The limit max-capture-size." },
        { "disk_keep_free_bytes", GAUGE, "disk", "keep_free",
          "The limit keep-free, as it applies now." },
        { "disk_max_age_seconds", GAUGE, "disk", "max_age_seconds",
          "The limit max-age; 0 for none." },
        { "removed_captures_total", COUNTER, "disk", "removed_captures",
          "Captures removed to hold the limits." },
        { "removed_bytes_total", COUNTER, "disk", "removed_bytes",
          "Disk space that removed captures took." },
};

struct totals {
        uint64_t functions;
        uint64_t named_bytes;
        uint64_t unknown_bytes;
        uint64_t mapped_bytes;
        uint64_t unnamed_processes;
};

static void print_family(FILE *file, const char *name, const char *type, const char *help)
{
        fprintf(file, "# HELP jitdump_%s %s\n# TYPE jitdump_%s %s\n", name, help, name, type);
}

static void print_single(FILE *file, const char *name, const char *type, const char *help,
                         uint64_t value)
{
        print_family(file, name, type, help);
        fprintf(file, "jitdump_%s %" PRIu64 "\n", name, value);
}

static void print_label(FILE *file, const char *before, const char *name, const char *value)
{
        fprintf(file, "%s%s=\"", before, name);
        for (; value && *value; value++)
                fprintf(file, "%s%c", strchr("\\\"", *value) ? "\\" : "", *value);
        fputc('"', file);
}

static void print_info(FILE *file, const json_object *status)
{
        print_family(file, "info", GAUGE, "The daemon's version, clock and tracking mode.");
        print_label(file, "jitdump_info{", "version", json_text(status, "version"));
        print_label(file, ",", "clock", json_text(status, "clock"));
        print_label(file, ",", "track", json_text(json_member(status, "tracker"), "mode"));
        fputs("} 1\n", file);
}

static void print_metric(FILE *file, const struct metric *metric, const json_object *status)
{
        const json_object *object = metric->object ? json_member(status, metric->object) : status;
        const json_object *value = json_member(object, metric->key);

        if (value)
                print_single(file, metric->name, metric->type, metric->help,
                             json_object_is_type(value, json_type_array)
                                     ? json_object_array_length(value)
                                     : json_object_get_uint64(value));
}

static void print_losses(FILE *file, const json_object *status)
{
        struct losses losses = control_losses(json_member(status, "losses"));

        print_family(file, "records_lost_total", COUNTER, "Records that were not stored.");
        for (enum loss_reason reason = 0; reason < LOSS_REASON_COUNT; reason++)
                fprintf(file, "jitdump_records_lost_total{reason=\"%s\"} %" PRIu64 "\n",
                        loss_reason_name(reason), losses.counts[reason]);
}

static void add_capture(struct history **history, void *userdata)
{
        struct coverage now = timeline_coverage(&(*history)->timeline, history_latest(*history));
        struct totals *totals = userdata;

        totals->functions += now.functions;
        totals->named_bytes += now.named_bytes;
        totals->unknown_bytes = sum_u64(totals->unknown_bytes, now.unknown_bytes);
        totals->mapped_bytes += now.mapped_bytes;
        totals->unnamed_processes +=
                now.mapped_bytes > 0 && now.functions == 0 && now.unknown_bytes == 0;
}

/* Sums of captures that cannot be read would pass for zero, so they are left out. */
static void print_coverage(FILE *file, const struct captures *captures)
{
        struct totals totals = { 0 };

        if (captures_walk_running(captures, 0, add_capture, &totals) < 0)
                return;
        print_single(file, "functions", GAUGE, "Named functions in running processes.",
                     totals.functions);
        print_single(file, "named_bytes", GAUGE, "Named code in running processes.",
                     totals.named_bytes);
        print_single(file, "unknown_bytes", GAUGE,
                     "Code of running processes that is unknown, since records were lost.",
                     totals.unknown_bytes);
        if (!json_flag(json_member(captures->status, "tracker"), "active"))
                return;
        print_single(file, "mapped_bytes", GAUGE, "JIT memory of running processes.",
                     totals.mapped_bytes);
        print_single(file, "unnamed_processes", GAUGE,
                     "Running processes with JIT memory and no named function.",
                     totals.unnamed_processes);
}

static void print_all(FILE *file, const struct captures *captures)
{
        print_single(file, "up", GAUGE, "Whether jitdumpd answered.", captures->status != NULL);
        if (!captures->status)
                return;

        print_info(file, captures->status);
        for (size_t i = 0; i < N_ELEMENTS(metrics); i++)
                print_metric(file, &metrics[i], captures->status);
        print_losses(file, captures->status);
        print_coverage(file, captures);
}

/* The collector reads *.prom, which a temporary file's name does not match. */
static int replace_file(const char *path, const struct captures *captures)
{
        CLEANUP(new_file_deinit) struct new_file file = { 0 };

        int r = new_file_init_output(&file, path);
        if (r < 0)
                return r;

        /* It runs as another user, so the mode does not follow the umask. */
        if (fchmod(fileno(file.stream), 0644) < 0)
                return log_errno(negative_errno(), "cannot write %s: %m", path);
        print_all(file.stream, captures);
        return new_file_commit_output(&file);
}

static const char *arg_output = "-";

static const struct verb_option options[] = {
        { "output", 'o', "FILE", "replace FILE atomically, in place of printing",
          .text = &arg_output },
        { 0 },
};

static int write_metrics(char **operands, bool json)
{
        CLEANUP(captures_deinit) struct captures captures = { 0 };

        /* Without a state directory there are still the daemon's own figures. */
        (void)captures_init(&captures);
        if (strcmp(arg_output, "-") != 0)
                return replace_file(arg_output, &captures);
        print_all(stdout, &captures);
        return 0;
}

const struct verb verb_metrics = {
        .name = "metrics",
        .arguments = "[-o FILE]",
        .summary = "Print metrics in Prometheus's text format",
        .description = "Without a daemon, it prints jitdump_up 0 and succeeds.\n",
        .examples = "  jitdumpctl metrics\n"
                    "  jitdumpctl metrics -o /var/lib/prometheus/node-exporter/jitdump.prom\n",
        .options = options,
        .run = write_metrics,
};
