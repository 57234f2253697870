/* SPDX-License-Identifier: MIT */
#include "ctl/exact/compare.h"

#include "base/alloc.h"

/* A stub is stored anew at each change, so it is kept small. */
#define STUB_BYTES_MAX 1024U

/* Patches that are closer than this become one, so that no instruction is ever half changed. */
#define PATCH_DISTANCE 16U

/* How many claims after a snapshot's window may explain it. */
#define LOOKAHEAD 64U

/* A step looks at all claims in its window, so only the first is taken where there are more. */
#define CROWD 1024

struct stub {
        unsigned start, end;
        const uint8_t *code;
        struct bytes overhang;
};

/* A replay of one page's snapshots and claims, in time order. */
struct replay {
        const struct round *round;
        uint64_t address;
        uint64_t time;

        const struct snapshot *snapshot;
        uint64_t seen; /* the end of its window, or `time` if that is later */
        bool stepped;  /* since it was taken */

        const struct claim *upcoming, *end; /* those that have not begun */
        const struct claim **live;          /* but for stubs */
        size_t n_live;
        struct stub *stubs; /* by address */
        size_t n_stubs;

        uint8_t known[PAGE_BYTES]; /* of the live functions, with the patches that we have added */
        bool written[PAGE_BYTES];  /* and taken by no function so far */
};

/* What the claims leave to us, at one step. */
struct shares {
        uint8_t known[PAGE_BYTES]; /* as the capture has it, or zeros */
        bool taken[PAGE_BYTES];    /* no stub may have it */
        bool reported[PAGE_BYTES]; /* the runtime is about to report what is there */
};

static uint64_t time_of(const struct anchor *anchor, const struct round *round)
{
        return anchor_get(anchor, round->timeline);
}

static void emit(const struct replay *replay, enum fact_type type, unsigned start, unsigned end,
                 struct bytes overhang)
{
        replay->round->handle(
                replay->round->userdata,
                &(struct difference){ type,
                                      replay->time,
                                      type == FACT_UNLOAD ? replay->time : replay->seen,
                                      replay->address + start,
                                      { replay->snapshot->bytes + start, end - start },
                                      overhang });
}

static void fill(bool *flags, unsigned start, unsigned end, bool value)
{
        memset(flags + start, value, end - start);
}

static bool overlaps(const struct claim *claim, unsigned start, unsigned end)
{
        return claim->start < end && start < claim->end;
}

static void take_snapshot(struct replay *replay, const struct snapshot *snapshot)
{
        static const struct snapshot blank;
        const struct snapshot *before = replay->snapshot ?: &blank;

        for (unsigned i = 0; i < PAGE_BYTES; i++)
                replay->written[i] |= snapshot->bytes[i] != before->bytes[i];
        replay->snapshot = snapshot;
        replay->stepped = false;
}

/* The capture ends a stub whole. Whatever is left of it is loaded again. */
static void displace_stubs(struct replay *replay, const struct claim *claim)
{
        size_t n_left = 0;

        for (size_t i = 0; i < replay->n_stubs; i++) {
                struct stub stub = replay->stubs[i];

                if (overlaps(claim, stub.start, stub.end))
                        fill(replay->written, stub.start, stub.end, true);
                else
                        replay->stubs[n_left++] = stub;
        }
        replay->n_stubs = n_left;
}

static void begin_claim(struct replay *replay, const struct claim *claim)
{
        if (claim->is_stub) {
                displace_stubs(replay, claim);
                if (claim->finish <= replay->time || !claim->code)
                        fill(replay->written, claim->start, claim->end,
                             claim->finish > claim->begin);
                else
                        XAPPEND(replay->stubs, replay->n_stubs,
                                (struct stub){ claim->start, claim->end, claim->code,
                                               claim->overhang });
                return;
        }

        if (claim->finish > replay->time || claim->begin == replay->time)
                displace_stubs(replay, claim);
        if (claim->previous) {
                for (unsigned i = claim->patch_start; i < claim->patch_end; i++)
                        if (claim_byte(claim, i) != claim_byte(claim->previous, i))
                                replay->known[i] = claim_byte(claim, i);
        } else if (claim->code && claim->begin < claim->finish) {
                memcpy(replay->known + claim->start, claim->code, claim->end - claim->start);
        }
        XAPPEND(replay->live, replay->n_live, claim);
}

static void update_claims(struct replay *replay)
{
        size_t n_left = 0;

        while (replay->upcoming < replay->end && replay->upcoming->begin <= replay->time)
                begin_claim(replay, replay->upcoming++);
        for (size_t i = 0; i < replay->n_live; i++)
                if (replay->live[i]->finish > replay->time)
                        replay->live[n_left++] = replay->live[i];
        replay->n_live = n_left;
}

/* Whether most of what is new in its range is that function, which may not be finished yet. */
static bool is_being_written(const struct replay *replay, const struct shares *shares,
                             const struct claim *claim)
{
        const uint8_t *bytes = replay->snapshot->bytes;
        unsigned n_new = 0, n_its = 0;

        for (unsigned i = claim->start; i < claim->end; i++) {
                n_new += bytes[i] != shares->known[i];
                n_its += bytes[i] != shares->known[i] && bytes[i] == claim_byte(claim, i);
        }
        return 2 * n_its > n_new;
}

/* If it may have come and gone between two looks, the snapshot says nothing of it. */
static bool fits_in_pause(const struct replay *replay, const struct claim *claim)
{
        const struct snapshot *it = replay->snapshot;

        return claim->begin > time_of(&it->since, replay->round) &&
               claim->finish - claim->begin < excess_u64(time_of(&it->pause.until, replay->round),
                                                         time_of(&it->pause.from, replay->round));
}

/* The code that a late report replaces has gone by the time that its successor is seen. */
static void end_replaced(const struct replay *replay, const struct claim *successor)
{
        for (size_t i = 0; i < replay->n_live; i++) {
                const struct claim *it = replay->live[i];

                if (it->code && overlaps(it, successor->start, successor->end) &&
                    it->finish > replay->seen && !fits_in_pause(replay, it) &&
                    !bytes_equal(it->name, successor->name))
                        replay->round->handle(
                                replay->round->userdata,
                                &(struct difference){ FACT_UNLOAD, replay->seen, replay->seen,
                                                      .address = it->version->address });
        }
}

static void share_with_upcoming(struct replay *replay, struct shares *shares,
                                const struct claim *claim)
{
        bool in_window = claim->begin <= replay->seen;

        if (claim->previous) {
                for (unsigned i = claim->patch_start; i < claim->patch_end; i++)
                        shares->reported[i] |=
                                claim_byte(claim, i) == replay->snapshot->bytes[i] &&
                                claim_byte(claim, i) != claim_byte(claim->previous, i);
        } else if (in_window || (claim->code && is_being_written(replay, shares, claim))) {
                fill(shares->taken, claim->start, claim->end, true);
                fill(shares->reported, claim->start, claim->end, true);
                if (!in_window)
                        end_replaced(replay, claim);
        } else {
                return;
        }
        if (claim->version && claim->finish > replay->seen && (in_window || !claim->previous))
                fill(replay->written, claim->start, claim->end, false);
}

static void find_shares(struct replay *replay, struct shares *shares)
{
        uint64_t latest =
                sum_u64(time_of(&replay->snapshot->seen, replay->round), replay->round->lateness);
        unsigned n_ahead = 0;

        memset(shares, 0, sizeof(*shares));
        for (size_t i = 0; i < replay->n_stubs; i++) {
                const struct stub *it = &replay->stubs[i];

                memcpy(shares->known + it->start, it->code, it->end - it->start);
                fill(replay->written, it->start, it->end, true);
        }
        for (size_t i = 0; i < replay->n_live; i++) {
                const struct claim *it = replay->live[i];

                memcpy(shares->known + it->start, replay->known + it->start, it->end - it->start);
                fill(shares->taken, it->start, it->end, true);
                if (it->version && it->finish > replay->seen)
                        fill(replay->written, it->start, it->end, false);
        }
        for (const struct claim *it = replay->upcoming;
             it < replay->end && it->begin <= latest && n_ahead < LOOKAHEAD; it++) {
                n_ahead += it->begin > replay->seen;
                if (!it->is_stub)
                        share_with_upcoming(replay, shares, it);
        }
}

/* The snapshot says nothing of a function that had ended when it was taken. */
static bool outlasts_window(const struct replay *replay, const struct claim *claim)
{
        for (const struct claim *it = replay->upcoming;
             it < replay->end && it->begin <= replay->seen; it++)
                if (it->previous == claim)
                        claim = it;
        return claim->finish > replay->seen;
}

static void find_patches(struct replay *replay, const struct shares *shares,
                         const struct claim *claim)
{
        const uint8_t *bytes = replay->snapshot->bytes;

        if (!claim->code ||
            memcmp(bytes + claim->start, replay->known + claim->start, claim->end - claim->start) ==
                    0 ||
            fits_in_pause(replay, claim) || !outlasts_window(replay, claim))
                return;

        for (unsigned start = claim->start, end; start < claim->end; start = end) {
                end = start + 1;
                if (bytes[start] == replay->known[start] || shares->reported[start])
                        continue;
                for (unsigned i = end; i < claim->end && i < end + PATCH_DISTANCE; i++)
                        if (bytes[i] != replay->known[i] && !shares->reported[i])
                                end = i + 1;
                memcpy(replay->known + start, bytes + start, end - start);
                emit(replay, FACT_PATCH, start, end, (struct bytes){ 0 });
        }
}

/* Zeros are left out, but for those that an instruction may begin or end with. */
static bool make_stub(const struct replay *replay, unsigned start, unsigned end,
                      struct stub *ret_stub)
{
        const uint8_t *bytes = replay->snapshot->bytes;
        unsigned first = start, last = end;

        /* Nor is padding any code. */
        if (!memchr(replay->written + start, true, end - start) ||
            (memcmp(bytes + start, bytes + start + 1, end - start - 1) == 0 &&
             (bytes[start] == 0 || end - start > WIRE_OVERHANG_MAX)))
                return false;
        while (bytes[first] == 0)
                first++;
        while (bytes[last - 1] == 0)
                last--;
        start = first > start ? first - 1 : start;
        end = (unsigned)min_u64(last + WIRE_OVERHANG_MAX, end);
        *ret_stub =
                (struct stub){ start,
                               end,
                               bytes + start,
                               { bytes + end, end % STUB_BYTES_MAX == 0 ? WIRE_OVERHANG_MAX : 0 } };
        return true;
}

static bool has_stub(const struct stub *stubs, size_t count, const struct stub *stub)
{
        for (size_t i = 0; i < count; i++)
                if (stubs[i].start == stub->start && stubs[i].end == stub->end)
                        return memcmp(stubs[i].code, stub->code, stub->end - stub->start) == 0 &&
                               bytes_equal(stubs[i].overhang, stub->overhang);
        return false;
}

static bool meets_stub(const struct stub *stubs, size_t count, const struct stub *stub)
{
        for (size_t i = 0; i < count; i++)
                if (stubs[i].start < stub->end && stub->start < stubs[i].end)
                        return true;
        return false;
}

static void find_stubs(struct replay *replay, const struct shares *shares)
{
        CLEANUP(freep) struct stub *old = STEAL(replay->stubs);
        size_t n_old = replay->n_stubs;
        struct stub stub;

        replay->n_stubs = 0;
        for (unsigned start = 0, end; start < PAGE_BYTES; start = end) {
                unsigned limit = (unsigned)align_up(start + 1, STUB_BYTES_MAX);
                const bool *other =
                        memchr(shares->taken + start, !shares->taken[start], limit - start);

                end = other ? (unsigned)(other - shares->taken) : limit;
                if (!shares->taken[start] && make_stub(replay, start, end, &stub))
                        XAPPEND(replay->stubs, replay->n_stubs, stub);
        }

        for (size_t i = 0; i < n_old; i++)
                if (!meets_stub(replay->stubs, replay->n_stubs, &old[i]))
                        emit(replay, FACT_UNLOAD, old[i].start, old[i].start, (struct bytes){ 0 });
        for (const struct stub *it = replay->stubs; it < replay->stubs + replay->n_stubs; it++)
                if (!has_stub(old, n_old, it))
                        emit(replay, FACT_LOAD, it->start, it->end, it->overhang);
}

static void take_step(struct replay *replay)
{
        struct shares shares;

        replay->seen = max_u64(time_of(&replay->snapshot->seen, replay->round), replay->time);
        update_claims(replay);
        if (replay->stepped && replay->end - replay->upcoming > CROWD &&
            replay->upcoming[CROWD].begin <= replay->seen)
                return;
        replay->stepped = true;
        find_shares(replay, &shares);
        for (size_t i = 0; i < replay->n_live; i++)
                find_patches(replay, &shares, replay->live[i]);
        find_stubs(replay, &shares);
}

static uint64_t next_step(const struct replay *replay)
{
        const struct snapshot *next = replay->snapshot->next;
        uint64_t time = next ? time_of(&next->since, replay->round) : TIME_NEVER;

        if (replay->upcoming < replay->end)
                time = min_u64(time, replay->upcoming->begin);
        for (size_t i = 0; i < replay->n_live; i++)
                time = min_u64(time, replay->live[i]->finish);
        return time;
}

/* How far this round gets. */
static uint64_t find_limit(const struct page *page, const struct round *round)
{
        for (const struct snapshot *it = page->first; it; it = it->next)
                if (time_of(&it->seen, round) > round->horizon)
                        return time_of(&it->since, round);
        return min_u64(time_of(&page->checked, round), round->horizon);
}

uint64_t compare_since(const struct page *page, const struct round *round)
{
        uint64_t since =
                max_u64(page->compared ?: time_of(&page->first->since, round), round->floor);

        return since < find_limit(page, round) ? since : TIME_NEVER;
}

bool compare_is_due(const struct page *page, const struct round *round)
{
        uint64_t since = compare_since(page, round);

        if (since == TIME_NEVER)
                return false;
        return page->compared == 0 || page->first->next ||
               since < sum_u64(time_of(&page->first->seen, round), round->lateness);
}

static void replay_page(const struct page *page, const struct round *round, uint64_t limit)
{
        uint64_t since = compare_since(page, round);
        CLEANUP(claims_deinit)
        struct claims claims = claims_find(round->index, page->address, since);
        struct replay replay = { round, page->address, .upcoming = claims.all,
                                 .end = claims.all + claims.count };

        if (page->compared == 0)
                take_snapshot(&replay, page->first);
        replay.snapshot = page->first;
        for (replay.time = since; replay.time < limit; replay.time = next_step(&replay)) {
                while (replay.snapshot->next &&
                       time_of(&replay.snapshot->next->since, round) <= replay.time)
                        take_snapshot(&replay, replay.snapshot->next);
                take_step(&replay);
        }
        free(replay.live);
        free(replay.stubs);
}

void compare_page(struct page *page, const struct round *round)
{
        uint64_t since = compare_since(page, round), limit = find_limit(page, round);

        if (since == TIME_NEVER || since < round->oldest)
                return;
        /* A report or an unmap ends the stubs that it touches, even long after the page has
         * changed. */
        if (compare_is_due(page, round) || claim_index_has_news(round->index, page->address, since))
                replay_page(page, round, limit);
        page->compared = limit;
}
