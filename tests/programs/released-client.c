/* SPDX-License-Identifier: MIT */
/* A client with the declarations of release 0.1.0. They must never follow the header. */
#include <assert.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct jitdump;

struct jitdump_options {
        size_t size;
        const char *runtime, *socket_path;
        size_t ring_bytes;
        int64_t wait_ms;
};

struct jitdump_line {
        const char *file;
        uint32_t offset, line, column, reserved;
};

struct jitdump_code {
        size_t size;
        const char *name;
        const void *address;
        size_t code_size;
        const void *bytes;
        uint32_t flags, clock;
        uint64_t timestamp;
        const struct jitdump_line *lines;
        size_t n_lines;
        const void *eh_frame;
        size_t eh_frame_size;
};

struct jitdump_status {
        size_t size;
        uint32_t state;
        int32_t error;
        uint64_t lost;
        char capture[32], message[512];
};

int jitdump_open(const struct jitdump_options *options, struct jitdump **ret);
int jitdump_load_code(struct jitdump *handle, const struct jitdump_code *code);
int jitdump_flush(struct jitdump *handle, int timeout_ms);
int jitdump_get_status(struct jitdump *handle, struct jitdump_status *status);
void jitdump_close(struct jitdump *handle);

/* A copy of a structure, such that touching a byte past its end faults. */
static void *fenced(const void *structure)
{
        size_t page = (size_t)sysconf(_SC_PAGESIZE), size = *(const size_t *)structure;
        char *area =
                mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

        assert(area != MAP_FAILED && mprotect(area + page, page, PROT_NONE) == 0);
        return memcpy(area + page - size, structure, size);
}

int main(void)
{
        struct jitdump_options options = { sizeof(options), "released", .wait_ms = 10000 };
        struct jitdump_line line = { "old.c", .line = 7 };
        struct jitdump_code code = { sizeof(code), "old", "code", 4, .lines = &line, .n_lines = 1 };
        struct jitdump_status *status = fenced(&(struct jitdump_status){ .size = sizeof(*status) });
        struct jitdump *handle;

        assert(jitdump_open(fenced(&options), &handle) == 0);
        assert(jitdump_load_code(handle, fenced(&code)) == 0);
        assert(jitdump_flush(handle, -1) == 0);
        assert(jitdump_get_status(handle, status) == 0 && status->lost == 0);
        puts(status->capture);
        jitdump_close(handle);
        return 0;
}
