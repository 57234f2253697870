/* SPDX-License-Identifier: MIT */
#include "ctl/files/vdso.h"

#include <fcntl.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>
#include <time.h>

#include "perfdata/rewriter.h"
#include "symbolize/binaries.h"

static const uint8_t *find_build_id(struct bytes notes)
{
        struct bytes id = build_id_in_notes(notes);

        return id.size == BUILD_ID_SIZE ? id.data : NULL;
}

bool vdso_find(struct vdso *ret_vdso)
{
        const uint8_t *base = (const uint8_t *)getauxval(AT_SYSINFO_EHDR), *id = NULL;
        const ElfW(Ehdr) *header = (const void *)base;

        if (!base)
                return false;

        const ElfW(Phdr) *segments = (const void *)(base + header->e_phoff);
        for (size_t i = 0; !id && i < header->e_phnum; i++)
                if (segments[i].p_type == PT_NOTE)
                        id = find_build_id((struct bytes){ base + segments[i].p_offset,
                                                           segments[i].p_filesz });
        if (!id)
                return false;

        /* The whole file is mapped, and it ends with its table of sections. */
        *ret_vdso = (struct vdso){
                .image = { base, header->e_shoff + (size_t)header->e_shnum * header->e_shentsize },
                .raw_id = id,
                .id = build_id_from_bytes(id, BUILD_ID_SIZE),
        };
        return true;
}

static bool is_of_running_kernel(const struct recording_info *info, uint64_t modified)
{
        struct utsname names;
        struct sysinfo system;

        return uname(&names) == 0 && strcmp(info->host, names.nodename) == 0 &&
               strcmp(info->release, names.release) == 0 && sysinfo(&system) == 0 &&
               (time_t)(modified / NS_PER_S) >= time(NULL) - system.uptime;
}

/* A 32-bit process has another vdso. */
static bool maps_our_vdso(const struct event *event)
{
        return event->kind == EVENT_MAPPING && strcmp(event->mapping.path, BINARY_VDSO) == 0 &&
               (event->mapping.address > UINT32_MAX) == (UINTPTR_MAX > UINT32_MAX);
}

static int rewrite(struct recording *recording, const struct vdso *vdso, int fd)
{
        CLEANUP(rewriter_freep) struct rewriter *rewriter = NULL;
        struct event event;

        int r = rewriter_new(recording, fd, false, &rewriter);
        while (r == 0 && (r = recording_next(recording, &event)) > 0)
                r = !maps_our_vdso(&event)
                            ? rewriter_copy(rewriter, &event)
                            : rewriter_add_mapping(rewriter,
                                                   &(struct added_mapping){
                                                           event.pid, event.time,
                                                           event.mapping.address,
                                                           event.mapping.size, event.mapping.offset,
                                                           BINARY_VDSO, .build_id = vdso->raw_id });
        if (r < 0)
                return r;

        /* Without an entry there, perf 7.2 takes its own vdso, and loses that under --symfs. */
        rewriter_require_build_ids(rewriter);
        return rewriter_finish(rewriter);
}

int vdso_identify(const char *input, const struct vdso *vdso, uint64_t modified, const char *output,
                  struct error *error)
{
        CLEANUP(recording_freep) struct recording *recording = NULL;

        int r = recording_open(input, ".", error, &recording);
        if (r < 0 || !is_of_running_kernel(&recording->header.info, modified))
                return r;

        CLEANUP(closep) int fd = open(output, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (fd < 0)
                return error_set(error, negative_errno(), "cannot write %s: %m", output);
        return rewrite(recording, vdso, fd) ?: 1;
}
