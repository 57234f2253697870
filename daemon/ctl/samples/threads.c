/* SPDX-License-Identifier: MIT */
#include "ctl/samples/threads.h"

#include "base/alloc.h"
#include "base/bisect.h"
#include "ctl/samples/describe.h"

struct thread_id {
        uint32_t pid, tid;
};

/* A thread gets a name, or is made with its parent's. */
struct naming {
        uint64_t time, number;
        uint32_t tid, parent_tid, name;
        bool is_birth;
};

/* From a thread's start or an exec until the next, with the last name that it had in that time. */
struct life {
        uint64_t begin;
        uint32_t tid, name;
};

void threads_deinit(struct threads *threads)
{
        intern_deinit(&threads->ids);
        free(threads->namings);
}

void threads_note(struct threads *threads, struct profile *profile, const struct event *event)
{
        struct naming naming = { event->time, event->number, event->tid,
                                 .parent_tid = event->parent_tid,
                                 .is_birth = event->parent_tid != 0 || event->kind == EVENT_EXEC };

        if (event->command)
                naming.name = describe_text(profile, bytes_of_string(event->command));
        if (event->command || event->parent_tid != 0)
                XAPPEND(threads->namings, threads->n_namings, naming);
}

uint32_t threads_add(struct threads *threads, const struct event *sample)
{
        struct thread_id id = { sample->pid, sample->tid };

        return INTERN(&threads->ids, id);
}

static int compare_namings(const void *left, const void *right)
{
        const struct naming *a = left, *b = right;

        return compare_u64(a->time, b->time) ?: compare_u64(a->number, b->number);
}

static struct life *life_of(const struct rangemap *latest, struct life *lives, uint32_t tid)
{
        const struct range *it = rangemap_at(latest, tid);

        return it ? &lives[it->value] : NULL;
}

static int compare_lives(const void *left, const void *right)
{
        const struct life *a = left, *b = right;

        return compare_u64(a->tid, b->tid) ?: compare_u64(a->begin, b->begin);
}

/* `lives` has room for one for each naming. Returns how many there are, by tid and time. */
static size_t find_lives(struct threads *threads, struct life *lives)
{
        CLEANUP(rangemap_deinit) struct rangemap latest = { 0 };
        size_t count = 0;

        ARRAY_SORT(threads->namings, threads->n_namings, compare_namings);
        for (size_t i = 0; i < threads->n_namings; i++) {
                const struct naming *it = &threads->namings[i];
                const struct life *parent = life_of(&latest, lives, it->parent_tid);
                uint32_t name = it->name ?: parent ? parent->name : 0;
                struct life *life = life_of(&latest, lives, it->tid);

                if (!life || (it->is_birth && it->time > life->begin)) {
                        xrangemap_assign(&latest, (struct range){ it->tid, it->tid + UINT64_C(1),
                                                                  .value = count });
                        life = &lives[count++];
                        *life = (struct life){ it->is_birth ? it->time : 0, .tid = it->tid };
                }
                life->name = name;
        }
        qsort(lives, count, sizeof(*lives), compare_lives);
        return count;
}

static uint32_t name_at(const struct life *lives, size_t count, uint32_t tid, uint64_t time)
{
        const struct life key = { time, .tid = tid };
        size_t n = BISECT(i, count, compare_lives(&lives[i], &key) <= 0);

        return n > 0 && lives[n - 1].tid == tid ? lives[n - 1].name : 0;
}

void threads_finish(struct threads *threads, struct profile *profile)
{
        CLEANUP(freep) struct life *lives = xcalloc(threads->n_namings, sizeof(*lives));
        const struct thread_id *ids = (const struct thread_id *)threads->ids.keys.data;
        CLEANUP(intern_deinit) struct intern known = { 0 };
        size_t count = find_lives(threads, lives);

        for (size_t i = 0; i < profile->n_samples; i++) {
                struct profile_sample *it = &profile->samples[i];
                struct thread_id id = ids[it->thread];
                struct profile_thread thread = { id.pid, id.tid,
                                                 name_at(lives, count, id.tid, it->time),
                                                 name_at(lives, count, id.pid, it->time) };

                it->thread = INTERN(&known, thread);
                if (it->thread == profile->n_threads)
                        XAPPEND(profile->threads, profile->n_threads, thread);
        }
}
