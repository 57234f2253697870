/* SPDX-License-Identifier: MIT */
/* A handle's life: open, poll, flush, close. */
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "handshake.h"
#include "record.h"
#include "sized.h"
#include "timer.h"

#define DEFAULT_RING_SIZE (2U << 20)
#define DEFAULT_WAIT_MS 100

static int configure(struct jitdump *handle, const struct jitdump_options *given)
{
        struct jitdump_options options = { 0 };

        if (given && sized_read(&options, sizeof(options), given) < 0)
                return -EINVAL;

        size_t ring_size = options.ring_bytes ? options.ring_bytes : DEFAULT_RING_SIZE;
        const char *runtime = options.runtime ? options.runtime : "";
        if (ring_size < WIRE_RING_MIN || ring_size > WIRE_RING_MAX ||
            (ring_size & (ring_size - 1)) || strlen(runtime) >= sizeof(handle->runtime) ||
            options.wait_ms < JITDUMP_NO_WAIT || options.wait_ms > INT32_MAX)
                return -EINVAL;

        if (options.wait_ms != JITDUMP_NO_WAIT)
                handle->wait = (uint64_t)(options.wait_ms ?: DEFAULT_WAIT_MS) * NS_PER_MS;
        handle->ring_size = (uint32_t)ring_size;
        handle->stamp_clock = BEST_CLOCK;
        handle->dump_clock = hello_choose_dump_clock();
        memcpy(handle->runtime, runtime, strlen(runtime));
        /* A bad path is the operator's mistake, and no reason to fail the runtime. */
        handle->address_error = hello_find_address(options.socket_path, &handle->address);
        return 0;
}

static int map_session(struct jitdump *handle)
{
        struct session *session = mmap(NULL, sizeof(*session), PROT_READ | PROT_WRITE,
                                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

        if (session == MAP_FAILED)
                return -ENOMEM;
        /* Before Linux 4.14 a child could not be kept out of its parent's ring. */
        if (madvise(session, sizeof(*session), MADV_WIPEONFORK) < 0)
                handle->address_error = -ENOSYS;
        handle->session = session;
        return 0;
}

PUBLIC int jitdump_open(const struct jitdump_options *options, struct jitdump **ret)
{
        UNNOTICED;

        if (!ret)
                return -EINVAL;
        *ret = NULL;

        struct jitdump *handle = calloc(1, sizeof(*handle));
        if (!handle)
                return -ENOMEM;

        int r = configure(handle, options);
        if (r == 0)
                r = map_session(handle);
        if (r < 0) {
                free(handle);
                return r;
        }

        link_request(handle, LINK_LOOK, &(struct patience){ .duration = handle->wait });
        *ret = handle;
        return 0;
}

PUBLIC int jitdump_poll(struct jitdump *handle)
{
        if (!handle)
                return 0;

        link_look_if_due(handle, &(struct patience){ .duration = handle->wait });
        timers_report_if_due(handle);
        return atomic_load(&handle->session->welcomed) && load_relaxed(&handle->must_resend) &&
               atomic_exchange(&handle->must_resend, false);
}

PUBLIC int jitdump_flush(struct jitdump *handle, int timeout_ms)
{
        struct patience patience = {
                .duration = timeout_ms < 0 ? UINT64_MAX : (uint64_t)timeout_ms * NS_PER_MS,
        };

        if (!handle)
                return 0;
        timers_report_news(handle, &patience);

        /* After a refusal too, it may still hold what was accepted before. */
        struct ring *ring = handle->session->ring;
        if (!ring)
                return 0;

        uint64_t head = atomic_load(&ring->shared->head);
        if (ring_tail(ring) < head)
                link_request(handle, LINK_WAKE, &patience);

        int r = ring_await_tail(handle, ring, head, &patience);
        if (r < 0)
                return r;
        /* A welcome that came too late for its call still has the marker in it. */
        if (!atomic_load(&handle->session->welcomed) || load_relaxed(&ring->spill_end) != 0)
                link_request(handle, LINK_LOOK, &(struct patience){ 0 });

        uint64_t discarded = atomic_load(&ring->shared->discarded);
        if (atomic_exchange(&ring->discards_reported, discarded) == discarded)
                return 0;
        return -(int)atomic_load(&ring->shared->discard_error);
}

PUBLIC void jitdump_close(struct jitdump *handle)
{
        UNNOTICED;

        if (!handle)
                return;
        timers_report_news(handle, &(struct patience){ 0 });

        struct session *session = handle->session;
        struct ring *ring = session->ring;
        if (ring) {
                atomic_fetch_or(&ring->shared->flags, WIRE_RING_CLOSED);
                link_request(handle, LINK_WAKE, &(struct patience){ 0 });
                /* Forked children may hold the socket too. */
                shutdown(descriptor_get(&handle->link.socket), SHUT_RDWR);
        }

        descriptor_close(&handle->link.socket);
        if (!ring)
                descriptor_close(&handle->link.ring_file);
        for (unsigned i = 0; i < session->n_rings; i++)
                ring_deinit(&session->rings[i]);
        munmap(session, sizeof(*session));
        free(handle);
}
