/* SPDX-License-Identifier: MIT */
#include "server/intake/admit.h"

#include "server/capture/credentials.h"
#include "server/capture/inherit.h"
#include "server/capture/sharing.h"
#include "server/capture/survey.h"

struct applicant {
        struct captures *captures;
        const struct ucred *peer;
        const struct wire_hello *hello;
        struct process process;
        uint64_t time; /* of the hello, as CLOCK_MONOTONIC */
};

static uint64_t client_time(const struct applicant *applicant, uint64_t time, uint8_t clock,
                            enum clock_kind to)
{
        return timekeeper_admit_or_now(applicant->captures->journals.timekeeper, time, clock,
                                       applicant->process.monotonic_offset, to);
}

/*
 * The pid may be another's by now. One that has other credentials or began after the hello is not
 * the process that connected, which then counts as gone.
 */
static int identify(struct applicant *applicant)
{
        const struct wire_hello *hello = applicant->hello;
        const struct ucred *peer = applicant->peer;
        struct process *process = &applicant->process;
        uint64_t own_offset = (uint64_t)applicant->captures->journals.timekeeper->monotonic_offset;

        int r = process_init(process, peer->pid);
        if (r < 0 && r != -ESRCH)
                return r;

        applicant->time =
                client_time(applicant, hello->time, hello->time_clock, CLOCK_KIND_MONOTONIC);
        if (r == 0 && process->credentials.uid == peer->uid &&
            process->credentials.gid == peer->gid &&
            !process_began_after(process, applicant->time + own_offset))
                return 0;

        process_deinit(process);
        process_init_gone(process, peer->pid,
                          &(struct proc_credentials){ peer->uid, peer->gid, true });
        return 0;
}

static bool is_private(const struct applicant *applicant)
{
        return (applicant->hello->flags & WIRE_HELLO_PRIVATE) ||
               !applicant->process.credentials.dumpable;
}

/* Within a dumpable process there are no secrets, so a client without a token may join there. */
static bool may_share_image(const struct capture *capture, uint64_t image)
{
        if (capture->image.token == image || !streams_have_client(capture))
                return true;
        return !capture->identity.private && (capture->image.token == 0 || image == 0);
}

static bool may_join(const struct applicant *applicant, struct capture *capture)
{
        const struct identity *identity = &capture->identity;
        const struct process *process = &applicant->process;
        bool private = applicant->hello->flags & WIRE_HELLO_PRIVATE;

        if (identity->uid != applicant->peer->uid || (private && !identity->private) ||
            !may_share_image(capture, applicant->hello->image))
                return false;
        if (process->pidfd >= 0 && process->start_ticks != capture->process.start_ticks)
                return false;
        if (capture_has_ended(capture))
                return capture->end.reason != END_CREDENTIALS && !capture->end.recorded &&
                       capture_time(capture, applicant->time, CLOCK_KIND_MONOTONIC) <=
                               capture->end.time;
        /* One that is gone may not have been seen to go yet. */
        return process->pidfd >= 0 || process_has_exited(&capture->process);
}

/* A hello that was slow to be read may be from before an exec, so the oldest match is the one. */
static struct capture *find_capture(const struct applicant *applicant)
{
        struct capture *oldest = NULL;

        for (struct capture *capture = capture_first_of(applicant->captures, applicant->peer->pid);
             capture; capture = capture_next_of(capture))
                if (may_join(applicant, capture))
                        oldest = capture;
        return oldest;
}

static bool is_of_same_process(const struct applicant *applicant, const struct capture *capture)
{
        return capture->process.start_ticks == applicant->process.start_ticks;
}

static bool is_of_other_image(const struct applicant *applicant, const struct capture *capture)
{
        return is_of_same_process(applicant, capture) &&
               !may_share_image(capture, applicant->hello->image);
}

static int create_capture(struct applicant *applicant, enum clock_kind timeline,
                          struct capture **ret_capture)
{
        struct captures *captures = applicant->captures;
        struct capture *rival = capture_find_live(captures, applicant->peer->pid), *capture;
        uint64_t begin = timekeeper_convert(captures->journals.timekeeper, applicant->time,
                                            CLOCK_KIND_MONOTONIC, timeline);
        bool alive = applicant->process.pidfd >= 0;
        bool overtaken = false;

        if (alive && rival) {
                uint64_t time = capture_time(rival, applicant->time, CLOCK_KIND_MONOTONIC);
                bool executed = is_of_other_image(applicant, rival);

                /* Connections are read in any order, so the next image's hello may come first. */
                overtaken = executed && !rival->image.begin_guessed && time < rival->identity.begin;
                if (!overtaken)
                        capture_end(rival,
                                    executed                               ? END_EXEC
                                    : is_of_same_process(applicant, rival) ? END_CREDENTIALS
                                                                           : END_EXIT,
                                    time);
        }

        int r = capture_create(captures, &applicant->process,
                               applicant->hello->flags & WIRE_HELLO_PRIVATE, timeline, begin,
                               &capture);
        if (r < 0)
                return r;
        capture->image.begin_guessed = applicant->hello->time == 0;
        if (overtaken)
                capture_end(capture, END_EXEC,
                            capture_time(capture, rival->identity.begin, rival->identity.timeline));
        else if (alive)
                capture_hold(capture);
        else
                capture_end(capture, END_EXIT, capture_now(capture));
        *ret_capture = capture;
        return 0;
}

int admit_give_dump(struct capture *capture, const struct wire_hello *hello, uint64_t time)
{
        struct timekeeper *keeper = capture_timekeeper(capture);
        enum clock_kind clock = hello->dump_clock ?: keeper->dump_clock;

        if (capture_has_dump(capture))
                return 0;

        int r = journal_create_dump(&capture->journal, &capture->identity, clock);
        if (r < 0)
                return r;
        inherit_start(capture, timekeeper_convert(keeper, time, CLOCK_KIND_MONOTONIC, clock));
        return 0;
}

/* For a fork that BPF did not see. */
static void refer_to_parent(const struct applicant *applicant, struct capture *capture)
{
        const struct wire_hello *hello = applicant->hello;
        struct capture *parent = capture_find_by_id(applicant->captures, hello->parent);

        inherit_refer(capture, hello->parent,
                      client_time(applicant, hello->fork_time, hello->fork_clock,
                                  capture->identity.timeline));
        if (parent && !applicant->captures->tracker) {
                sharing_inherit(capture, parent, false);
                survey_request(parent);
        }
}

static int admit_new_stream(struct applicant *applicant, struct admission *ret_admission)
{
        const struct wire_hello *hello = applicant->hello;
        enum clock_kind timeline = applicant->captures->journals.timekeeper->timeline;
        struct identity parent;
        struct capture *capture = find_capture(applicant);
        bool descends = hello->parent[0] &&
                        inherit_verify(applicant->captures, hello->parent, applicant->peer->uid,
                                       hello->image, &parent) &&
                        (!parent.private || is_private(applicant));

        int r = capture ? 0
                        : create_capture(applicant, descends ? parent.timeline : timeline,
                                         &capture);
        if (r < 0)
                return r;
        if (stream_find(capture, hello->stream))
                return -EEXIST;

        if (descends && !capture_has_parent(capture) && !capture_has_dump(capture) &&
            capture->identity.timeline == parent.timeline)
                refer_to_parent(applicant, capture);
        survey_request(capture);

        r = admit_give_dump(capture, hello, applicant->time);
        if (r < 0)
                return r;
        capture_set_image(capture, hello->image);
        if (hello->runtime[0])
                journal_note_text(&capture->journal, SIDECAR_TEXT_RUNTIME, hello->runtime);

        /* Without BPF the fork is dated by the first engine to call; another may have had more. */
        ret_admission->continues =
                hello->parent[0] && capture_has_parent(capture) &&
                client_time(applicant, hello->fork_time, hello->fork_clock,
                            capture->identity.timeline) <= capture->lineage.parent.time;
        return stream_new(capture, hello->stream, &ret_admission->stream);
}

static struct stream *find_stream(const struct applicant *applicant)
{
        for (struct capture *capture = capture_first_of(applicant->captures, applicant->peer->pid);
             capture; capture = capture_next_of(capture)) {
                struct stream *stream = stream_find(capture, applicant->hello->stream);

                if (stream && !stream->observer && capture->end.reason != END_CREDENTIALS &&
                    may_share_image(capture, applicant->hello->image))
                        return stream;
        }
        return NULL;
}

int admit(struct captures *captures, const struct ucred *peer, const struct wire_hello *hello,
          struct admission *ret_admission)
{
        struct applicant applicant = { .captures = captures, .peer = peer, .hello = hello };

        /* The fork or exec that led to this hello comes first. */
        if (captures->tracker)
                tracker_drain(captures->tracker);

        struct capture *live = capture_find_live(captures, peer->pid);
        if (live && may_share_image(live, hello->image)) {
                credentials_check(live);
                if (!capture_has_ended(live) && (hello->flags & WIRE_HELLO_PRIVATE) &&
                    live->identity.uid == peer->uid)
                        credentials_make_private(live);
        } else if (live && hello->image == 0) {
                return -EKEYREJECTED;
        }

        struct stream *stream = find_stream(&applicant);
        if (stream) {
                *ret_admission = (struct admission){ stream, .continues = true };
                return stream->capture->identity.uid == peer->uid ? 0 : -EAGAIN;
        }

        int r = identify(&applicant);
        if (r == 0)
                r = admit_new_stream(&applicant, ret_admission);
        process_deinit(&applicant.process);
        return r;
}
