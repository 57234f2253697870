/* SPDX-License-Identifier: MIT */
#include "server/capture/survey.h"

#include <sys/mman.h>

#include "base/maps.h"
#include "base/now.h"
#include "server/capture/sharing.h"

#define SURVEYS_PER_USER 4
#define RETRY_INTERVAL NS_PER_MS

struct survey {
        struct job job;
        struct capture *capture; /* NULL if it went while the job ran */
        struct charge charge;
        pid_t pid;
        uint64_t began; /* CLOCK_MONOTONIC */

        int error;
        struct mapping *mappings;
        size_t n_mappings;
};

/* A System V segment has its id for an inode, which says nothing outside its IPC namespace. */
static enum region_kind shared_kind(const struct maps_line *line)
{
        enum memory_kind kind = line->shared ? maps_memory_kind(line->name) : MEMORY_NONE;

        return kind == MEMORY_MEMFD       ? REGION_MEMFD
               : kind == MEMORY_SHAREABLE ? REGION_SHARED
                                          : REGION_NONE;
}

static struct mapping to_mapping(const struct maps_line *line)
{
        enum region_kind kind = shared_kind(line);

        /*
         * No list may follow this one, and a JIT makes its memory writable for a moment. That of a
         * memfd is rather the other half of a double mapping.
         */
        bool may_run = kind == REGION_SHARED || (line->protection & PROT_EXEC);

        if (kind == REGION_NONE)
                return (struct mapping){ .start = line->start, .end = line->end };
        return (struct mapping){ line->start, line->end, .object = line->device << 40 ^ line->inode,
                                 .offset = line->offset, .kind = may_run ? kind : REGION_NONE };
}

static void read_maps(struct job *job)
{
        struct survey *survey = (struct survey *)job;
        CLEANUP(fclosep) FILE *maps = proc_fopen(survey->pid, "maps");
        CLEANUP(freep) char *text = NULL;
        uint64_t end = 0;
        size_t capacity = 0;

        while (maps && survey->error == 0 && getline(&text, &capacity, maps) > 0) {
                struct maps_line line = maps_parse_line(text);

                /* The kernel yields the lock between reads, and may then repeat addresses. */
                if (line.start >= end)
                        survey->error = ARRAY_APPEND(survey->mappings, survey->n_mappings,
                                                     to_mapping(&line));
                end = max_u64(end, line.end);
        }
        if (!maps || ferror(maps) || survey->n_mappings == 0)
                survey->error = -EIO;
}

static void on_read(struct job *job)
{
        struct survey *survey = (struct survey *)job;
        struct capture *capture = survey->capture;

        if (capture) {
                capture->sharing.survey = NULL;
                /* The pid may be another's. If the list is not to be had, the views stand. */
                if (survey->error == 0 && !capture_has_ended(capture) &&
                    !process_has_exited(&capture->process))
                        sharing_apply_snapshot(capture,
                                               &(struct snapshot){ survey->began, survey->began,
                                                                   survey->mappings,
                                                                   survey->n_mappings });
                capture->sharing.verified =
                        capture_time(capture, survey->began, CLOCK_KIND_MONOTONIC);
                if (capture->sharing.wanted > capture->sharing.verified)
                        capture_schedule(capture, 0);
        }
        charge_deinit(&survey->charge);
        free(survey->mappings);
        free(survey);
}

void survey_request(struct capture *capture)
{
        if (capture->captures->tracker)
                return;
        capture->sharing.wanted = capture_now(capture);
        survey_tend(capture);
}

static bool is_due(const struct capture *capture)
{
        return !capture->captures->tracker && !capture_has_ended(capture) &&
               capture->sharing.wanted > capture->sharing.verified;
}

void survey_tend(struct capture *capture)
{
        struct loop *loop = capture->captures->loop;

        if (!is_due(capture) || capture->sharing.survey)
                return;

        CLEANUP(freep) struct survey *survey = calloc(1, sizeof(*survey));
        if (!survey || charge_init(&survey->charge, &loop->users, capture->identity.uid,
                                   RESOURCE_SURVEYS, 1, SURVEYS_PER_USER) < 0) {
                capture_schedule(capture, RETRY_INTERVAL);
                return;
        }
        survey->job = (struct job){ .run = read_maps, .done = on_read };
        survey->capture = capture;
        survey->pid = capture->process.pid;
        survey->began = timekeeper_now(capture_timekeeper(capture), CLOCK_KIND_MONOTONIC);
        capture->sharing.survey = STEAL(survey);
        jobs_start(loop->jobs, &capture->sharing.survey->job);
}

bool survey_is_owed(struct capture *capture, uint64_t time)
{
        survey_tend(capture);
        return is_due(capture) &&
               capture->sharing.verified < capture_time(capture, time, CLOCK_KIND_MONOTONIC);
}

void survey_cancel(struct capture *capture)
{
        struct survey *survey = STEAL(capture->sharing.survey);

        if (survey)
                survey->capture = NULL;
}
