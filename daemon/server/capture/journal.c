/* SPDX-License-Identifier: MIT */
#include "server/capture/journal.h"

#include <limits.h>
#include <sys/stat.h>

#include "base/now.h"
#include "store/instants.h"

#define PERF_ANCHOR_INTERVAL (10 * NS_PER_S)
#define TABLE_GAPS 32

/* Notes pile up only while the disk is full. */
#define NOTES_MAX MIB

#define ENTRY_BYTES(body) (sizeof(struct sidecar_entry_header) + sizeof(body))

static int note_outcome(struct journal *journal, int error)
{
        disk_note_failure(journal->shared->disk, error, 0);
        disk_note_outcome(journal->shared->disk, error);
        return error;
}

int journal_create(struct journal *journal, struct identity *identity)
{
        struct disk *disk = journal->shared->disk;
        const struct anchor *probed = &journal->shared->timekeeper->probed_anchor;

        int r = directory_make_capture(&disk->directory, identity, &journal->path)
                        ?: writer_create(&journal->writer, journal->path, identity)
                        ?: quota_init(&journal->quota, disk, &journal->writer, identity,
                                      journal->path);
        if (r < 0)
                return note_outcome(journal, r);

        journal->latest = identity->begin;
        if (anchor_get(probed, CLOCK_KIND_PERF) != 0)
                writer_note(&journal->writer, SIDECAR_PERF_ANCHOR, 0, probed, sizeof(*probed));
        return 0;
}

/* The last is the one in use. */
static void restore_table(struct journal *journal, const struct history *history)
{
        struct bytes entries = history->files.entries;
        struct sidecar_entry table = { 0 };
        struct fact gap;

        for (struct sidecar_entry entry; sidecar_take_entry(&entries, &entry);)
                if (entry.type == SIDECAR_GAPS && entry.detail == SIDECAR_GAPS_TABLE &&
                    entry.body.size == TABLE_GAPS * sizeof(struct sidecar_gap))
                        table = entry;
        if (table.type != 0)
                journal->table.offset = reader_locate(&history->files, &table) +
                                        sizeof(struct sidecar_entry_header);
        while (sidecar_take_fact(&table, &gap))
                journal_keep_gap(journal, &gap);
}

int journal_resume(struct journal *journal, const struct history *history)
{
        uint32_t version = SIDECAR_VERSION;

        journal->dump_clock = history->meta.dump_clock;
        journal->latest = history_latest(history);
        journal->path = strdup(history->path);
        if (!journal->path)
                return -ENOMEM;

        restore_table(journal, history);
        /* What we add would mislead a reader of the format that it began in. */
        return writer_resume(&journal->writer, history)
                       ?: io_write_at(journal->writer.sidecar_fd, &version, sizeof(version),
                                      offsetof(struct sidecar_header, version))
                       ?: quota_init(&journal->quota, journal->shared->disk, &journal->writer,
                                     &history->identity, journal->path);
}

int journal_create_dump(struct journal *journal, const struct identity *identity,
                        enum clock_kind clock)
{
        int r = writer_create_dump(&journal->writer, journal->path, identity, clock,
                                   timekeeper_now(journal->shared->timekeeper, clock));
        if (r == 0)
                journal->dump_clock = clock;
        return note_outcome(journal, r);
}

void journal_deinit(struct journal *journal)
{
        quota_deinit(&journal->quota, false);
        writer_deinit(&journal->writer);
        free(journal->table.gaps);
        free(journal->path);
}

static void merge(struct sidecar_gap *gap, const struct sidecar_gap *above)
{
        gap->size = max_u64(gap->size, sum_u64(above->address - gap->address, above->size));
        gap->time = min_u64(gap->time, above->time);
        gap->until = max_u64(gap->until, above->until);
}

static uint64_t distance_to_next(const struct sidecar_gap *gap)
{
        return excess_u64(gap[1].address - gap->address, gap->size);
}

void journal_keep_gap(struct journal *journal, const struct fact *gap)
{
        struct sidecar_gap entry = { gap->time, gap->address, gap->size, gap->until };
        struct gap_table *table = &journal->table;
        size_t at = table->n_gaps, closest = 0;

        if (!table->gaps && !(table->gaps = calloc(TABLE_GAPS + 1, sizeof(entry)))) {
                journal_suspect_loss(journal);
                return;
        }

        for (; at > 0 && table->gaps[at - 1].address > entry.address; at--)
                table->gaps[at] = table->gaps[at - 1];
        table->gaps[at] = entry;
        table->changed = true;
        if (++table->n_gaps <= TABLE_GAPS)
                return;

        for (size_t i = 1; i < TABLE_GAPS; i++)
                if (distance_to_next(&table->gaps[i]) < distance_to_next(&table->gaps[closest]))
                        closest = i;
        merge(&table->gaps[closest], &table->gaps[closest + 1]);
        memmove(&table->gaps[closest + 1], &table->gaps[closest + 2],
                (--table->n_gaps - closest - 1) * sizeof(entry));
}

void journal_add_gap(struct journal *journal, const struct fact *gap)
{
        if (quota_is_stopped(&journal->quota) ||
            quota_check(&journal->quota, ENTRY_BYTES(struct sidecar_gap)) < 0)
                journal_keep_gap(journal, gap);
        else
                sidecar_append_fact(&journal->shared->batch.sidecar, gap, NULL);
}

int journal_write_gaps(const struct journal *journal, int fd, uint64_t offset)
{
        const struct sidecar_gap *gaps = journal->table.gaps;

        return gaps ? io_write_at(fd, gaps, TABLE_GAPS * sizeof(*gaps), offset) : 0;
}

void journal_save_gaps(struct journal *journal)
{
        struct gap_table *table = &journal->table;

        if (table->changed && table->offset > 0)
                table->changed =
                        journal_write_gaps(journal, journal->writer.sidecar_fd, table->offset) < 0;
}

void journal_note_text(struct journal *journal, enum sidecar_text key, const char *text)
{
        /* A client that keeps connecting must not pile them up while nothing can be written. */
        if (journal->error == 0 || journal->writer.notes.size < PATH_MAX)
                writer_note(&journal->writer, SIDECAR_TEXT, key, text, strlen(text));
}

void journal_note_region(struct journal *journal, const struct fact *region)
{
        uint64_t size = ENTRY_BYTES(struct sidecar_range);

        journal->latest = max_u64(journal->latest, region->time);
        if ((journal->error < 0 && journal->writer.notes.size > NOTES_MAX) ||
            quota_admit(&journal->quota, size) < 0)
                journal_suspect_loss(journal);
        else
                sidecar_append_fact(&journal->writer.notes, region, NULL);
}

void journal_count_loss(struct journal *journal, enum loss_reason reason, uint64_t count)
{
        journal->unwritten.counts[reason] += count;
        journal->shared->losses.counts[reason] += count;
}

void journal_suspect_loss(struct journal *journal)
{
        journal->unwritten.unknown = true;
        journal->shared->losses.unknown = true;
}

bool journal_is_dirty(const struct journal *journal)
{
        return writer_pending(&journal->writer) > 0 || losses_any(&journal->unwritten);
}

/* perf's clock runs evenly against the counter, so a few readings are enough. */
static void add_perf_anchor(struct journal *journal, bool last)
{
        uint64_t now = now_ns(CLOCK_MONOTONIC_COARSE);
        struct anchor anchor;

        if ((now < journal->next_perf_anchor && !last) ||
            !perf_clock_take_anchor(&journal->shared->timekeeper->perf_clock, &anchor))
                return;
        writer_add(&journal->writer, SIDECAR_PERF_ANCHOR, 0, &anchor, sizeof(anchor));
        journal->next_perf_anchor = now + PERF_ANCHOR_INTERVAL;
}

/* Moves the table's gaps to the end once there is room, or makes it. Returns where it is. */
static uint64_t tend_table(struct journal *journal)
{
        static const struct sidecar_gap empty[TABLE_GAPS];
        struct gap_table *table = &journal->table;
        struct writer *writer = &journal->writer;
        uint64_t size = table->n_gaps * sizeof(*table->gaps);

        if (table->offset == 0 || table->outdated) {
                table->outdated = false;
                writer_add(writer, SIDECAR_GAPS, SIDECAR_GAPS_TABLE, table->gaps ?: empty,
                           sizeof(empty));
                return writer->sidecar_size + writer->batch->sidecar.size - sizeof(empty);
        }
        if (size > 0 && journal->error == 0 && !quota_is_stopped(&journal->quota) &&
            quota_check(&journal->quota, size) == 0) {
                writer_add(writer, SIDECAR_GAPS, 0, table->gaps, size);
                free(table->gaps);
                *table = (struct gap_table){ .offset = table->offset };
        }
        return table->offset;
}

int journal_commit(struct journal *journal, bool last)
{
        struct writer *writer = &journal->writer;
        bool has_code = writer->batch->n_functions > 0;
        uint64_t table_offset = 0;

        /* Losses go with the records, so that after a crash either all count or none. */
        for (unsigned reason = 0; reason < LOSS_REASON_COUNT; reason++)
                if (journal->unwritten.counts[reason] > 0)
                        writer_add(writer, SIDECAR_LOSS, reason, &journal->unwritten.counts[reason],
                                   sizeof(uint64_t));
        if (journal->unwritten.unknown)
                writer_add(writer, SIDECAR_LOSS_UNKNOWN, 0, NULL, 0);

        /* The first commit begins with the header. */
        if (writer->sidecar_size > 0) {
                add_perf_anchor(journal, last);
                table_offset = tend_table(journal);
        }

        uint64_t size = writer_pending(writer);
        int r = journal->error =
                writer_commit(writer, timekeeper_anchor(journal->shared->timekeeper));
        journal->committed = now_ns(CLOCK_MONOTONIC_COARSE);
        quota_update(&journal->quota);
        disk_note_failure(journal->shared->disk, r, size);

        /* A small write may fit a full disk, and proves nothing. */
        if (r < 0 || has_code || table_offset == 0)
                disk_note_outcome(journal->shared->disk, r);
        if (r == 0) {
                journal->unwritten = (struct losses){ 0 };
                journal->table.offset = table_offset;
        }
        return r;
}

bool journal_was_deleted(const struct journal *journal)
{
        struct stat status;

        return fstat(journal->writer.sidecar_fd, &status) == 0 && status.st_nlink == 0;
}
