/* SPDX-License-Identifier: MIT */
/*
 * Tells jitdumpd about generated code, so that profilers can name it.
 *
 * Functions return 0 or a negative errno value and leave errno alone. They take a NULL handle, and
 * all but jitdump_close() are thread-safe. A handle stays valid in a forked child.
 *
 * A notification (load, move, patch, unload) copies what it is given before it returns:
 *   0          accepted: it survives the death of this process or of the daemon, and under
 *              systemd of both. If the daemon then cannot store it, it is counted as lost
 *   -ENOTCONN  there is no daemon; jitdump_poll() says when to send the code again
 *   -ENOBUFS   the daemon is stalled; counted as lost
 *   -EDQUOT    the capture has reached a cap; counted as lost
 *   -EMSGSIZE  past one of the JITDUMP_*_MAX limits
 *   -EINVAL    a missing or malformed argument
 *
 * In a structure that begins with `size`, set that to its sizeof and zero what you do not use.
 */
#ifndef JITDUMP_H
#define JITDUMP_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define JITDUMP_NAME_MAX 65536U
/* Code and all its tables together. A line counts 17 bytes and its file name. */
#define JITDUMP_FUNCTION_MAX 67108864U
#define JITDUMP_INLINES_MAX 65535U
#define JITDUMP_INLINE_DEPTH_MAX 255U

#define JITDUMP_NO_WAIT (-1)

struct jitdump;

struct jitdump_options {
        size_t size;
        const char *runtime;     /* shown by `jitdumpctl list`; at most 63 bytes */
        const char *socket_path; /* default: $JITDUMP_SOCKET, else /run/jitdump/socket */
        size_t ring_bytes;       /* a power of two from 64 KiB to 64 MiB; default 2 MiB */
        int64_t wait_ms;         /* longest wait for the daemon: default 100, or JITDUMP_NO_WAIT */
};

enum jitdump_clock {
        JITDUMP_CLOCK_NOW,       /* no timestamp: the time of the call */
        JITDUMP_CLOCK_MONOTONIC, /* nanoseconds of CLOCK_MONOTONIC */
        JITDUMP_CLOCK_COUNTER,   /* ticks of the TSC, or of CNTVCT on arm64 */
};

/* The code from `offset` up to the next larger offset comes from this source position. */
struct jitdump_line {
        const char *file;
        uint32_t offset;
        uint32_t line;
        uint32_t column;  /* 0: unknown */
        uint32_t inlined; /* the number of the inlined call that it lies in, or 0 */
};

/* A call that was inlined. Calls are numbered from 1, in the order of their array. */
struct jitdump_inline {
        const char *name;      /* of the function that was called */
        const char *call_file; /* where its caller calls it; NULL and 0 if unknown */
        uint32_t call_line;
        uint32_t caller; /* the number of an earlier call, or 0 for the function itself */
};

#define JITDUMP_OPT_LEVEL_MAX 31U

/* These values are known to be 0, which otherwise stands for unknown. */
#define JITDUMP_ZERO_IL_BYTES 1U
#define JITDUMP_ZERO_BASIC_BLOCKS 2U
#define JITDUMP_ZERO_COMPILE_CYCLES 4U
#define JITDUMP_ZERO_COMPILE_NS 8U
#define JITDUMP_ZERO_RUNTIME_CYCLES 16U
#define JITDUMP_ZERO_RUNTIME_NS 32U

/* About one compilation, for `jitdumpctl methods` and `diff`. Cycles are ticks of the counter. */
struct jitdump_statistics {
        size_t size;
        const char *opt_level; /* the tier, in your own words */
        uint64_t method_index; /* the same for this method in every run; else 0 */
        uint64_t il_bytes;     /* of the compiler's input */
        uint64_t basic_blocks;
        uint64_t compile_cycles; /* give cycles or nanoseconds, or both */
        uint64_t compile_ns;
        uint64_t runtime_cycles; /* the part that went to calls back into the runtime */
        uint64_t runtime_ns;
        uint64_t zeros; /* JITDUMP_ZERO_* */
};

/* Pages of the code may be unreadable. They are stored as zeros. */
#define JITDUMP_CODE_MAY_FAULT 1U

struct jitdump_code {
        size_t size;
        const char *name;
        const void *address; /* where the code runs */
        size_t code_size;
        const void *bytes;  /* where to read it, if not at `address` */
        uint32_t flags;     /* JITDUMP_CODE_* */
        uint32_t clock;     /* enum jitdump_clock, of `timestamp` */
        uint64_t timestamp; /* when the code became runnable, if that was before this call */
        const struct jitdump_line *lines; /* in any order */
        size_t n_lines;
        /* As for __register_frame(). Stock perf needs room for it after the code: see
         * libjitdump(3). */
        const void *eh_frame;
        size_t eh_frame_size;
        const struct jitdump_statistics *statistics;
        const struct jitdump_inline *inlines; /* which the lines refer to */
        size_t n_inlines;
};

enum jitdump_state {
        JITDUMP_STATE_CAPTURING,
        JITDUMP_STATE_NO_DAEMON, /* none answers at the socket */
        JITDUMP_STATE_WAITING,   /* the daemon is stalled or gone; the ring accepts while it can */
        JITDUMP_STATE_REFUSED,   /* the daemon turned this process away, or a cap is reached */
        JITDUMP_STATE_NO_MARKER, /* code is stored, but stock profilers cannot find the dump */
};

struct jitdump_status {
        size_t size;
        uint32_t state;    /* enum jitdump_state */
        int32_t error;     /* the negative errno value behind the state, or 0 */
        uint64_t lost;     /* notifications of this handle that were dropped or not stored */
        char capture[32];  /* the id for jitdumpctl, or "" */
        char message[512]; /* the state in words, with its cause and remedy */
};

/* Succeeds without a daemon. Call it before creating code memory: perf needs that order. */
int jitdump_open(const struct jitdump_options *options, struct jitdump **ret);

/* Call it once the code is in place, and before it first runs. */
int jitdump_load(struct jitdump *handle, const char *name, const void *code, size_t size);
int jitdump_load_code(struct jitdump *handle, const struct jitdump_code *code);

/* The function that began at `from` now begins at `to`, with the same bytes. */
int jitdump_move(struct jitdump *handle, const void *from, const void *to);

/* Part of one function was rewritten. `bytes` may be NULL, to read them at `address`. */
int jitdump_patch(struct jitdump *handle, const void *address, const void *bytes, size_t size);

/* The function that began at `code` is gone. */
int jitdump_unload(struct jitdump *handle, const void *code);
int jitdump_unload_at(struct jitdump *handle, const void *code, enum jitdump_clock clock,
                      uint64_t timestamp);

/* Looks for the daemon. Returns 1, once, when a new capture lacks your earlier code; else 0. */
int jitdump_poll(struct jitdump *handle);

/*
 * Returns 0 when all that was accepted so far is in the file. Otherwise -ETIMEDOUT, or why the
 * daemon could not store some of it since the last flush: -EDQUOT, -ENOSPC, or -ENOENT for a move
 * or patch that met no one function. A negative timeout waits without limit.
 */
int jitdump_flush(struct jitdump *handle, int timeout_ms);

int jitdump_get_status(struct jitdump *handle, struct jitdump_status *status);

/* The capture goes on until the process exits, and what was accepted still reaches it. */
void jitdump_close(struct jitdump *handle);

#ifdef __cplusplus
}
#endif

#endif
