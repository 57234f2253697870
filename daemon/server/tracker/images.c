/* SPDX-License-Identifier: MIT */
#include "server/tracker/images.h"

#include "base/cleanup.h"
#include "base/macro.h"

#define FORK_REST (100 * NS_PER_MS) /* most children exec before it is over */

/* One that the kernel holds, or a candidate for that. */
struct image {
        struct queue_entry entry; /* first, to be found from a job */
        struct tracker_image id;
        bool candidate;     /* ran before the daemon, and is not known to have JIT memory */
        bool confirmed;     /* the recovery under way found its watch */
        bool raced;         /* its latest snapshot may have been out of date at once */
        uint32_t n_dropped; /* as of the last recovery */
        uint64_t changed;   /* the first hint that no snapshot has answered, or 0 */
        uint64_t changed_during_job;
        LIST_ENTRY(image) link;
};

static struct image *image_find(struct images *images, pid_t pid)
{
        struct image *image;

        LIST_FOREACH(image, &images->by_pid[pid % IMAGE_BUCKETS], link)
                if (image->entry.pid == pid)
                        return image;
        return NULL;
}

static struct image *image_new(struct images *images, pid_t pid, const struct tracker_image *id)
{
        struct image *image = malloc(sizeof(*image));

        if (!image)
                return NULL;

        *image = (struct image){ .entry.pid = pid, .id = *id };
        LIST_INSERT_HEAD(&images->by_pid[pid % IMAGE_BUCKETS], image, link);
        return image;
}

static void image_free(struct images *images, struct image *image)
{
        queue_cancel(&images->queue, &image->entry);
        LIST_REMOVE(image, link);
        free(image);
}

void images_deinit(struct images *images)
{
        for (size_t i = 0; i < IMAGE_BUCKETS; i++)
                for (struct image *image = LIST_FIRST(&images->by_pid[i]), *next; image;
                     image = next) {
                        next = LIST_NEXT(image, link);
                        image_free(images, image);
                }
}

static void image_end(struct images *images, struct image *image, bool by_exec, uint64_t time)
{
        pid_t pid = image->entry.pid;

        image_free(images, image);
        images->observer.ended(images->observer.userdata, pid, by_exec, time);
}

/* Makes up for the dropped event that ended an image, on seeing the pid's next one. */
static void supersede(struct images *images, struct image *image, const struct tracker_image *next,
                      uint64_t time)
{
        image_end(images, image, image->id.start_time == next->start_time, time);
}

/* NULL if the event's image is known to have ended. */
static struct image *image_for_event(struct images *images, const struct tracker_event *event)
{
        struct image *image = image_find(images, (pid_t)event->pid);

        if (image && image->candidate) {
                image_free(images, image);
        } else if (image) {
                int order = image_compare(&image->id, &event->image);

                if (order >= 0)
                        return order == 0 ? image : NULL;
                supersede(images, image, &event->image, event->time);
        }
        return image_new(images, (pid_t)event->pid, &event->image);
}

static void take_hint(struct images *images, struct image *image, const struct tracker_event *event)
{
        const struct tracker_observer *observer = &images->observer;
        struct unmap unmap = {
                fact_gap(event->start, event->end - event->start, event->since, event->time),
                image->raced ? 0 : event->backing,
                image->changed != 0,
        };

        /* Most calls are about data. A listing that is under way may hold JIT memory not yet known.
         */
        if (event->type == TRACKER_CHANGED || image->entry.job ||
            observer->may_be_jit_memory(observer->userdata, image->entry.pid, event->start,
                                        event->end)) {
                image->changed = image->changed ?: event->time;
                if (image->entry.job)
                        image->changed_during_job = image->changed_during_job ?: event->time;
                queue_request(&images->queue, &image->entry, event->time);
        }

        if (event->type == TRACKER_UNMAPPED)
                unmap.fact.type = FACT_UNMAP;
        if (event->type == TRACKER_UNMAPPED || event->type == TRACKER_MAYBE_UNMAPPED)
                observer->unmapped(observer->userdata, image->entry.pid, &unmap);
}

/*
 * If the parent may have unlisted memory, only snapshots can tell what the two share. The parent's
 * is as urgent as the child's, since its view keeps the code of children that soon exit.
 */
static void schedule_after_fork(struct images *images, struct image *child,
                                const struct tracker_event *event)
{
        struct image *parent = image_find(images, (pid_t)event->parent);

        if (parent && (parent->changed != 0 || parent->entry.wanted != 0 || parent->entry.job))
                parent->entry.urgent = parent->entry.wanted != 0;
        else
                child->entry.rest_until = event->time + FORK_REST;
}

void images_take_event(struct images *images, const struct tracker_event *event)
{
        struct image *image = image_for_event(images, event);

        if (!image)
                return;

        switch (event->type) {
        case TRACKER_EXECUTED:
        case TRACKER_EXITED:
                image_end(images, image, event->type == TRACKER_EXECUTED, event->time);
                return;
        case TRACKER_FORKED:
                schedule_after_fork(images, image, event);
                images->observer.forked(images->observer.userdata, (pid_t)event->parent,
                                        (pid_t)event->pid, event->time);
                break;
        case TRACKER_HELD:
                break;
        default:
                take_hint(images, image, event);
                return;
        }
        queue_request(&images->queue, &image->entry, event->time);
}

static void hand_over(struct images *images, struct image *image, const struct queue_job *job)
{
        struct snapshot snapshot = {
                .began = job->began,
                .changed = min_u64(image->changed ?: job->began, job->began),
                .mappings = job->listing.mappings,
                .n_mappings = job->listing.n_mappings,
        };

        images->observer.mapped(images->observer.userdata, job->pid, &snapshot);

        /* What happened during the listing may show only in the next. */
        image->changed = image->changed_during_job;
        image->raced = image->changed != 0;
        image->changed_during_job = 0;
}

/* For an image that is held, though no event may have said so. */
static void adopt(struct images *images, pid_t pid, const struct tracker_watch *watch,
                  uint64_t time)
{
        struct image *image = image_new(images, pid, &watch->image);

        if (!image)
                return;

        image->n_dropped = watch->n_dropped;
        image->confirmed = true;
        queue_request(&images->queue, &image->entry, time);
}

static void judge_candidate(struct images *images, struct image *image, const struct queue_job *job)
{
        if (job->result < 0 && job->result != -ESRCH)
                return;

        if (job->result == 0 &&
            mappings_have_jit_memory(job->listing.mappings, job->listing.n_mappings) &&
            kernel_watch(images->bpf, job->pid, true) == 0) {
                image->candidate = false;
                image->id = job->listing.image;
                hand_over(images, image, job);
        } else {
                image_free(images, image);
        }
}

void images_take_listing(struct images *images, const struct queue_job *job,
                         const struct tracker_watch *watch)
{
        struct image *image = (struct image *)job->entry;

        if (image->candidate) {
                judge_candidate(images, image, job);
        } else if (!watch) {
                image_end(images, image, false, queue_now(&images->queue));
        } else if (image_compare(&image->id, &watch->image) < 0) {
                supersede(images, image, &watch->image, queue_now(&images->queue));
                if (watch->interest == TRACKER_HOLD)
                        adopt(images, job->pid, watch, job->wanted);
        } else if (job->result == 0 && image_compare(&image->id, &job->listing.image) == 0) {
                hand_over(images, image, job);
        } else {
                image->changed_during_job = 0; /* `changed` still stands, and is no later */
        }
}

static void add_candidate(void *userdata, const struct tracker_thread *thread)
{
        struct images *images = userdata;

        if (thread->in_vfork || image_find(images, (pid_t)thread->pid))
                return;

        struct image *image = image_new(images, (pid_t)thread->pid, &thread->image);
        if (!image)
                return;

        image->candidate = true;
        queue_request(&images->queue, &image->entry, queue_now(&images->queue));
}

int images_list_host(struct images *images)
{
        return kernel_visit_threads(images->bpf, add_candidate, images);
}

static void recover_watch(void *userdata, pid_t pid, const struct tracker_watch *watch)
{
        struct images *images = userdata;
        struct image *image = image_find(images, pid);

        if (watch->interest != TRACKER_HOLD || (image && image->candidate))
                return;

        /* Holding it again has it send the unmaps that it lost. */
        if (watch->n_dropped != (image ? image->n_dropped : 0))
                kernel_watch(images->bpf, pid, true);
        if (image) {
                image->confirmed = image_compare(&image->id, &watch->image) == 0 &&
                                   image->n_dropped == watch->n_dropped;
                image->n_dropped = watch->n_dropped;
        } else if (watch->n_dropped > 0) {
                adopt(images, pid, watch, queue_now(&images->queue));
        }
}

int images_recover(struct images *images)
{
        uint64_t now = queue_now(&images->queue);
        struct image *image;

        int r = kernel_visit_watches(images->bpf, recover_watch, images);
        for (size_t i = 0; i < IMAGE_BUCKETS; i++)
                LIST_FOREACH(image, &images->by_pid[i], link) {
                        if (!image->confirmed)
                                queue_request(&images->queue, &image->entry, now);
                        image->confirmed = false;
                }
        return r;
}
