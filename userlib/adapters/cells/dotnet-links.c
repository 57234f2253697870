/* SPDX-License-Identifier: MIT */
#include "dotnet-links.h"

#include <fcntl.h>
#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "system.h"

/* From .NET 8 on, a page of stubs is followed by a page of their data. */
#define STUB_PAGE_SIZE 0x4000
#define STUB_SIZE 24 /* of both kinds below */
#define JUMP_SIZE 6

/* A FixupPrecode: jmp [Target]; mov r10, [MethodDesc]; and on to the compiler. */
static const uint8_t precode_start[] = { 0xff, 0x25, 0xfa, 0x3f, 0, 0, 0x4c, 0x8b, 0x15 };

struct precode_data {
        uint64_t target, method, prestub;
};

/* A CallCountingStub: mov rax, [count]; dec word [rax]; jz promote; jmp [TargetForMethod]. */
static const uint8_t counter_start[] = { 0x48, 0x8b, 0x05, 0xf9, 0x3f, 0,    0,    0x66, 0xff,
                                         0x08, 0x74, 0x06, 0xff, 0x25, 0xf6, 0x3f, 0,    0 };
#define COUNTER_TARGET (STUB_PAGE_SIZE + 8)

/* In the RealCodeHeader, to which the word before compiled code points. */
#define HEADER_METHOD 24

#define TRIED_MAX 61 /* operands of one method; a prime, as they are aligned */
#define WAITING_MAX 65536

/* A look costs a system call, so they grow rarer as a program grows larger. */
#define POLLS_PER_ROUND 4
#define METHODS_PER_STEP 128
#define ROUND_INTERVAL_MAX 32

/* A precode whose method had not run when a caller was compiled. */
struct waiter {
        uint64_t method, precode;
        TAILQ_ENTRY(waiter) queue;
};

static struct {
        pthread_mutex_t lock;
        void *by_method;
        TAILQ_HEAD(, waiter) queue; /* in which they are looked at */
        size_t count;
        uint64_t n_methods, next_round; /* so far, and at the next round of looks */
} waiting = { PTHREAD_MUTEX_INITIALIZER, .queue = TAILQ_HEAD_INITIALIZER(waiting.queue) };

/* Under that lock. The same in each precode, and 0 until we have seen one. */
static uint64_t prestub;

struct finder {
        int memory; /* -1 until it is needed */
        bool refused;
        struct dotnet_links links;
};

/* An assembly may be unloaded at any time, and what looks like a call may be none. */
static bool peek(struct finder *finder, uint64_t address, void *ret_data, size_t size)
{
        /* The preload adapter has an open() of its own. */
        if (finder->memory < 0 && !finder->refused)
                finder->memory =
                        (int)syscall(SYS_openat, AT_FDCWD, "/proc/self/mem", O_RDONLY | O_CLOEXEC);
        finder->refused = finder->memory < 0;
        return !finder->refused &&
               pread(finder->memory, ret_data, size, (off_t)address) == (ssize_t)size;
}

static int compare_waiters(const void *left, const void *right)
{
        const struct waiter *a = left, *b = right;

        return (a->method > b->method) - (a->method < b->method);
}

static void forget(struct waiter *waiter)
{
        tdelete(waiter, &waiting.by_method, compare_waiters);
        TAILQ_REMOVE(&waiting.queue, waiter, queue);
        waiting.count--;
        free(waiter);
}

static struct waiter *find_waiter(uint64_t method)
{
        struct waiter *const *node =
                tfind(&(struct waiter){ .method = method }, &waiting.by_method, compare_waiters);

        return node ? *node : NULL;
}

/* The newest goes first, since most are called soon or never. */
static void remember(uint64_t method, uint64_t precode)
{
        struct waiter *waiter = find_waiter(method);

        if (waiter || waiting.count == WAITING_MAX)
                forget(waiter ?: TAILQ_FIRST(&waiting.queue));
        waiter = malloc(sizeof(*waiter));
        if (!waiter)
                return;

        *waiter = (struct waiter){ .method = method, .precode = precode };
        if (!tsearch(waiter, &waiting.by_method, compare_waiters)) {
                free(waiter);
                return;
        }
        TAILQ_INSERT_HEAD(&waiting.queue, waiter, queue);
        waiting.count++;
}

static void add_link(struct finder *finder, struct wire_link link)
{
        struct dotnet_links *links = &finder->links;
        size_t size = (links->count + 1) * sizeof(*links->entries);
        struct wire_link *grown = size <= WIRE_LINKS_MAX ? realloc(links->entries, size) : NULL;

        if (grown) {
                links->entries = grown;
                grown[links->count++] = link;
        }
}

static void link_precode(struct finder *finder, uint64_t precode, uint64_t target)
{
        add_link(finder, (struct wire_link){ precode, precode + STUB_PAGE_SIZE, target });
}

static bool has_link(struct finder *finder, uint64_t cell)
{
        for (size_t i = 0; i < finder->links.count; i++)
                if (finder->links.entries[i].cell == cell)
                        return true;
        return false;
}

static bool may_be_stub(uint64_t address)
{
        return address % STUB_PAGE_SIZE % STUB_SIZE == 0;
}

static bool skip_counter(struct finder *finder, uint64_t *target)
{
        uint8_t start[sizeof(counter_start)];

        return !may_be_stub(*target) ||
               (peek(finder, *target, start, sizeof(start)) &&
                (memcmp(start, counter_start, sizeof(start)) != 0 ||
                 peek(finder, *target + COUNTER_TARGET, target, sizeof(*target))));
}

/* False if it still leads to the compiler. */
static bool follow(struct finder *finder, uint64_t precode, uint64_t target)
{
        if (target == precode + JUMP_SIZE || !skip_counter(finder, &target))
                return false;
        link_precode(finder, precode, target);
        return true;
}

/* The first is known by its code, and the others by their data alone. */
static bool read_precode(struct finder *finder, uint64_t precode, struct precode_data *ret_data)
{
        uint8_t start[sizeof(precode_start)];

        if (!may_be_stub(precode) ||
            !peek(finder, precode + STUB_PAGE_SIZE, ret_data, sizeof(*ret_data)))
                return false;
        if (prestub == 0 && peek(finder, precode, start, sizeof(start)) &&
            memcmp(start, precode_start, sizeof(start)) == 0)
                prestub = ret_data->prestub;
        return prestub != 0 && ret_data->prestub == prestub;
}

/* False if it is none. */
static bool try_precode(struct finder *finder, uint64_t precode)
{
        struct precode_data data;

        if (!read_precode(finder, precode, &data))
                return false;
        if (!has_link(finder, precode + STUB_PAGE_SIZE) && !follow(finder, precode, data.target))
                remember(data.method, precode);
        return true;
}

/* A virtual method that the compiler has singled out is called through its slot in a vtable. */
static void try_cell(struct finder *finder, uint64_t cell)
{
        uint64_t target;

        if (cell % sizeof(target) != 0 || has_link(finder, cell) ||
            try_precode(finder, cell - STUB_PAGE_SIZE) ||
            !peek(finder, cell, &target, sizeof(target)))
                return;
        if (try_precode(finder, target) || skip_counter(finder, &target))
                add_link(finder, (struct wire_link){ 0, cell, target });
}

/* For call [cell], jmp [cell] and call precode. A chance find is no operand, so nobody asks for it.
 */
static void scan(struct finder *finder, uint64_t address, const uint8_t *code, size_t size)
{
        uint64_t tried[TRIED_MAX] = { 0 };
        int32_t distance;

        for (size_t at = 1; at + sizeof(distance) <= size; at++) {
                memcpy(&distance, code + at, sizeof(distance));

                uint64_t operand = address + at + sizeof(distance) + (uint64_t)distance;
                bool is_direct = code[at - 1] == 0xe8;
                bool is_indirect = at > 1 && code[at - 2] == 0xff &&
                                   (code[at - 1] == 0x15 || code[at - 1] == 0x25);

                if (!(is_direct || is_indirect) || tried[operand % TRIED_MAX] == operand)
                        continue;
                tried[operand % TRIED_MAX] = operand;
                if (is_direct)
                        try_precode(finder, operand);
                else
                        try_cell(finder, operand);
        }
}

static void read_and_scan(struct finder *finder, uint64_t address, size_t size)
{
        uint8_t *code = malloc(size);

        if (code && peek(finder, address, code, size))
                scan(finder, address, code, size);
        free(code);
}

static bool is_still_there(struct finder *finder, const struct waiter *waiter,
                           struct precode_data *ret_data)
{
        return peek(finder, waiter->precode + STUB_PAGE_SIZE, ret_data, sizeof(*ret_data)) &&
               ret_data->method == waiter->method;
}

/* Precompiled code is logged without its MethodDesc, so that only the cell tells of it, later. */
static void poll_waiters(struct finder *finder)
{
        waiting.next_round =
                waiting.n_methods + MIN(waiting.n_methods / METHODS_PER_STEP, ROUND_INTERVAL_MAX);
        for (size_t i = 0; i < POLLS_PER_ROUND && i < waiting.count; i++) {
                struct waiter *waiter = TAILQ_FIRST(&waiting.queue);
                struct precode_data data;

                if (!is_still_there(finder, waiter, &data) ||
                    follow(finder, waiter->precode, data.target)) {
                        forget(waiter);
                } else {
                        TAILQ_REMOVE(&waiting.queue, waiter, queue);
                        TAILQ_INSERT_TAIL(&waiting.queue, waiter, queue);
                }
        }
}

/* The method's own cell is set only after it has been reported. */
static void link_own_cell(struct finder *finder, uint64_t code, uint64_t method)
{
        struct waiter *waiter = find_waiter(method);
        struct precode_data data;

        if (!waiter)
                return;
        if (is_still_there(finder, waiter, &data))
                link_precode(finder, waiter->precode, code);
        forget(waiter);
}

static uint64_t method_of_compiled(struct finder *finder, struct dotnet_code code)
{
        uint64_t header, method;

        if (code.bytes)
                memcpy(&header, code.bytes - sizeof(header), sizeof(header));
        else if (!peek(finder, code.address - sizeof(header), &header, sizeof(header)))
                return 0;
        return peek(finder, header + HEADER_METHOD, &method, sizeof(method)) ? method : 0;
}

struct dotnet_links dotnet_links_find(struct dotnet_code code)
{
        UNNOTICED;
        struct finder finder = { .memory = -1 };

        if (!IS_X86_64)
                return finder.links;

        pthread_mutex_lock(&waiting.lock);
        if (!code.is_dynamic && ++waiting.n_methods >= waiting.next_round && waiting.count > 0)
                poll_waiters(&finder);
        if (code.bytes)
                scan(&finder, code.address, code.bytes, code.size);
        else if (code.size > 0)
                read_and_scan(&finder, code.address, code.size);
        if (!code.is_dynamic && waiting.count > 0)
                link_own_cell(&finder, code.address,
                              code.method || code.size == 0 ? code.method
                                                            : method_of_compiled(&finder, code));
        if (finder.memory >= 0)
                syscall(SYS_close, finder.memory);
        pthread_mutex_unlock(&waiting.lock);
        return finder.links;
}
