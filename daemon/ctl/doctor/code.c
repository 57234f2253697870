/* SPDX-License-Identifier: MIT */
/* The checks of what a capture holds: its clock, its losses, and JIT memory without names. */
#include <inttypes.h>

#include "base/alloc.h"
#include "base/text.h"
#include "ctl/doctor/checks.h"
#include "ctl/doctor/operate.h"
#include "store/instants.h"

static const struct {
        const char *id;
        const char *cause;
        void (*mend)(struct findings *findings); /* where the daemon can help */
} loss_findings[LOSS_REASON_COUNT] = {
        [LOSS_STALLED] = { "lost-stalled",
                           "its ring was full: to lose no more, give the daemon more CPU, or the "
                           "runtime a larger ring_bytes or wait_ms",
                           operate_prioritize },
        [LOSS_CAP] = { "lost-cap", "of a limit on disk use", operate_raise_limit },
        [LOSS_DISK] = { "lost-disk", "the disk was full or failed: start it anew when that is over",
                        NULL },
        [LOSS_INVALID] = { "lost-invalid",
                           "they were newer than the daemon, or malformed as its log says",
                           operate_show_log },
        [LOSS_UNMATCHED] = { "lost-unmatched", "they moved or patched code that was not loaded",
                             NULL },
        [LOSS_INTERRUPTED] = { "lost-interrupted", "a connection or a call was cut short", NULL },
};

static void check_losses(struct findings *findings, const struct history *history)
{
        for (enum loss_reason reason = 0; reason < LOSS_REASON_COUNT; reason++) {
                if (history->meta.losses.counts[reason] == 0)
                        continue;
                findings_add(findings, FINDING_PROBLEM, loss_findings[reason].id,
                             "Process %u lost %" PRIu64 " of its records, because %s.",
                             history->identity.pid, history->meta.losses.counts[reason],
                             loss_findings[reason].cause);
                /* If no daemon answers, the capture may be of a private one. */
                if (loss_findings[reason].mend && findings->status)
                        loss_findings[reason].mend(findings);
                else
                        findings_mend(findings, START_ANEW);
        }
        if (history->meta.losses.unknown) {
                findings_add(findings, FINDING_WARNING, "lost-unknown",
                             "Process %u may have lost records that nobody could count.",
                             history->identity.pid);
                findings_mend(findings, START_ANEW);
        }
}

struct span {
        uint64_t begin;
        uint64_t end;
        bool mapped; /* a region; else a function */
};

DEFINE_COMPARE(compare_spans, struct span, begin)

/* Code heaps are mostly empty, so only stretches of JIT memory without any function count. */
static uint64_t sum_unnamed(struct span *spans, size_t n_spans)
{
        uint64_t unnamed = 0;

        qsort(spans, n_spans, sizeof(*spans), compare_spans);
        for (size_t i = 0; i < n_spans;) {
                uint64_t begin = spans[i].begin, end = begin;
                bool named = false;

                for (; i < n_spans && spans[i].begin <= end; i++) {
                        end = max_u64(end, spans[i].end);
                        named |= !spans[i].mapped;
                }
                unnamed += named ? 0 : end - begin;
        }
        return unnamed;
}

static uint64_t measure_unnamed(const struct timeline *timeline, uint64_t now)
{
        CLEANUP(freep)
        struct span *spans = xcalloc(timeline->n_regions + timeline->n_versions, sizeof(*spans));
        size_t n = 0;

        for (size_t i = 0; i < timeline->n_regions; i++) {
                const struct region *it = &timeline->regions[i];

                if (region_is_live(it, now))
                        spans[n++] = (struct span){ it->address, it->address + it->size, true };
        }
        for (size_t i = 0; i < timeline->n_versions; i++) {
                const struct version *it = &timeline->versions[i];

                if (version_is_live(it, now) && !version_is_auxiliary(it))
                        spans[n++] = (struct span){ it->address, it->address + it->size, false };
        }
        return sum_unnamed(spans, n);
}

static void check_names(struct findings *findings, const struct history *history)
{
        uint64_t now = history_latest(history);
        struct coverage coverage = timeline_coverage(&history->timeline, now);
        uint32_t pid = history->identity.pid;

        if (!history->dump_path && advise_own_dump(findings))
                return;

        uint64_t unnamed = measure_unnamed(&history->timeline, now);
        if (json_member(json_member(findings->status, "unheard"), history->identity.id)) {
                advise_return(findings);
        } else if (coverage.unknown_bytes > 0) {
                findings_add(findings, FINDING_PROBLEM, "names-unknown",
                             "After a loss, %" PRIu64 " bytes of the code of process %u are "
                             "unknown, until it reports them again or is started anew.",
                             coverage.unknown_bytes, pid);
                findings_mend(findings, START_ANEW);
        } else if (unnamed > 0 && coverage.functions == 0) {
                advise_capture(findings, findings_unnamed_level(findings), "memory-unnamed",
                               TEXT_PRINT(160,
                                          "Process %u has %" PRIu64
                                          " bytes of JIT memory and no names: its "
                                          "runtime needs an adapter, or to call libjitdump.",
                                          pid, unnamed));
        } else if (unnamed > 0) {
                findings_add(findings, FINDING_WARNING, "memory-partly-unnamed",
                             "Process %u has %" PRIu64 " bytes of JIT memory in regions without "
                             "a name: they are unused, or hold unreported stubs or another "
                             "engine's code.",
                             pid, unnamed);
                findings_mend(findings, "jitdumpctl info %u", pid);
        } else if (findings->one_process) {
                findings_add(findings, FINDING_OK, "names",
                             "Named functions in process %u: %" PRIu64 ".", pid,
                             coverage.functions);
        }
}

void check_code(struct findings *findings, const struct history *history, bool tsc_unconvertible)
{
        if (history->meta.dump_clock == CLOCK_KIND_COUNTER && tsc_unconvertible) {
                findings_add(
                        findings, FINDING_PROBLEM, "dump-unconvertible",
                        "The dump of process %u has TSC stamps, which perf cannot convert here.",
                        findings->pid);
                findings_mend(findings, USE_INJECT);
        }
        if (history->dump_path && eaccess(history->path, W_OK) < 0) {
                findings_add(findings, FINDING_WARNING, "capture-unwritable",
                             "You cannot write to %s, so your perf inject would succeed and name "
                             "nothing.",
                             history->path);
                findings_mend(findings, USE_INJECT);
        }
        check_losses(findings, history);
        check_names(findings, history);
}
