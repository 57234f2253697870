/* SPDX-License-Identifier: MIT */
#include "unwind/library.h"

#include <fcntl.h>
#include <gelf.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <search.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/now.h"
#include "base/text.h"
#include "symbolize/binaries.h"
#include "symbolize/injected.h"
#include "unwind/copy.h"

/* Those of glibc's loader, up to its jump to the program. */
#define ENTRY_BYTES 64

/* The copies of files take at most a quarter of the machine's memory. */
#define MEMORY_SHARE 4

static void library_close(struct library *library)
{
        rangemap_deinit(&library->marks);
        cfi_deinit(&library->cfi);
        elf_end(library->elf);
        mapped_file_deinit(&library->file);
        free(library->found_root);
        free(library->found_path);
        *library = (struct library){ library->path, library->inode, .build_id = library->build_id };
}

static void library_free(void *library)
{
        library_close(library);
        free(((struct library *)library)->path);
        free(library);
}

void libraries_init(struct libraries *libraries, const struct header *header)
{
        *libraries = (struct libraries){
                .header = header,
                .room = (uint64_t)get_phys_pages() * (uint64_t)getpagesize() / MEMORY_SHARE,
        };
}

void libraries_deinit(struct libraries *libraries)
{
        origins_deinit(&libraries->origins);
        rangemap_deinit(&libraries->by_mapping);
        tdestroy(STEAL(libraries->tree), library_free);
}

const struct origins *libraries_origins(struct libraries *libraries)
{
        if (!libraries->origins.header)
                origins_init(&libraries->origins, libraries->header);
        return &libraries->origins;
}

static void take_bytes(struct library *library, struct bytes bytes)
{
        library->bytes = bytes;
        if (bytes.size < sizeof(Elf64_Ehdr) || memcmp(bytes.data, ELFMAG, SELFMAG) != 0)
                return;
        /* libelf writes only to a file of the other byte order, which cannot have run here. */
        if (bytes.data[EI_DATA] == ELFDATA2LSB)
                library->elf = elf_memory((char *)bytes.data, bytes.size);
        cfi_init(&library->cfi, library->elf);
}

static void take_own_vdso(struct library *library)
{
        const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);

        if (header)
                take_bytes(library,
                           (struct bytes){ (const uint8_t *)header,
                                           header->e_shoff +
                                                   (size_t)header->e_shnum * header->e_shentsize });
}

/* Through an overlay, the kernel has recorded the inode of the file beneath. */
static bool may_have_inode(const struct libraries *libraries, int fd, const struct stat *status,
                           uint64_t inode)
{
        struct statfs system;

        return status->st_ino == inode ||
               (libraries->origins.same_host &&
                (inode == 0 ||
                 (fstatfs(fd, &system) == 0 && system.f_type == OVERLAYFS_SUPER_MAGIC)));
}

static bool has_build_id(const struct library *library)
{
        struct build_id actual = build_id_of_elf(library->elf);

        return build_id_matches(&library->build_id, &actual);
}

/* Only a regular file is opened. `root` may be "", for a path of our own. */
static int open_beneath(const char *root, const char *path, struct stat *ret_status)
{
        struct open_how how = { O_PATH | O_CLOEXEC, .resolve = *root ? RESOLVE_IN_ROOT : 0 };
        CLEANUP(closep) int root_fd = open(*root ? root : ".", O_PATH | O_DIRECTORY | O_CLOEXEC);
        CLEANUP(closep) int handle = (int)syscall(SYS_openat2, root_fd, path, &how, sizeof(how));

        if (handle < 0 || fstat(handle, ret_status) < 0 || !S_ISREG(ret_status->st_mode))
                return -1;
        return open(TEXT_PRINT(32, "/proc/self/fd/%d", handle), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

int library_reopen(const struct library *library)
{
        const struct stat *then = &library->status;
        struct stat now;

        if (!library->found_path)
                return -1;

        CLEANUP(closep) int fd = open_beneath(library->found_root, library->found_path, &now);
        if (fd < 0 || !io_is_same_file(&now, then) ||
            timespec_ns(now.st_mtim) != timespec_ns(then->st_mtim))
                return -1;
        return steal_fd(&fd);
}

/* What vouches for a file where the recording has no build id. */
enum evidence {
        EVIDENCE_NONE,
        EVIDENCE_INODE,       /* and later its date */
        EVIDENCE_EXACT_INODE, /* likewise, for a file that is not known by its path */
        EVIDENCE_ARCHIVE,     /* which has checked it */
};

/* Before it is copied, as it may be a large one. */
static bool file_has_build_id(int fd, const struct build_id *id)
{
        Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
        struct build_id actual = build_id_of_elf(elf);

        elf_end(elf);
        return build_id_matches(id, &actual);
}

static bool is_vouched_for(const struct libraries *libraries, const struct library *library, int fd,
                           enum evidence evidence)
{
        if (evidence == EVIDENCE_ARCHIVE)
                return is_archived_with(libraries->header->input, &library->status);
        if (evidence == EVIDENCE_EXACT_INODE)
                return library->status.st_ino == library->inode;
        return evidence == EVIDENCE_INODE &&
               may_have_inode(libraries, fd, &library->status, library->inode);
}

static bool take_file(struct library *library, struct libraries *libraries, const char *root,
                      const char *path, enum evidence evidence)
{
        CLEANUP(closep) int fd = open_beneath(root, path, &library->status);
        bool by_id = library->build_id.text[0];
        uint64_t left = libraries->room;

        if (fd < 0 || !(by_id ? file_has_build_id(fd, &library->build_id)
                              : is_vouched_for(libraries, library, fd, evidence)))
                return false;

        bool found = copy_from_file(&library->file, fd, (uint64_t)library->status.st_size, &left) &&
                     fstat(fd, &library->status) == 0;
        if (found)
                take_bytes(library, mapped_file_bytes(&library->file));
        if (!found || (by_id && !has_build_id(library))) {
                library_close(library);
                return false;
        }
        library->written =
                !by_id && evidence != EVIDENCE_ARCHIVE ? time_written(&library->status) : 0;
        library->found_root = allocated(strdup(root));
        library->found_path = allocated(strdup(path));
        libraries->room = left;
        return true;
}

static bool take_archived(struct library *library, struct libraries *libraries)
{
        const char *symfs = PATH_BESIDE(libraries->header->input->name, SYMFS_FOLDER);

        return take_file(library, libraries, symfs, library->path, EVIDENCE_ARCHIVE);
}

static bool take_cached(struct library *library, struct libraries *libraries, const char *suffix)
{
        return library->build_id.text[0] &&
               take_file(library, libraries, "", PATH_IN_PERF_CACHE(&library->build_id, suffix),
                         EVIDENCE_NONE);
}

/* The folder of an injected recording goes where that goes. */
static bool take_moved(struct library *library, struct libraries *libraries)
{
        CLEANUP(freep)
        char *path = injected_is_ours(library->path)
                             ? injected_locate(libraries->header->input->name, library->path)
                             : NULL;

        return path && take_file(library, libraries, "", path, EVIDENCE_NONE);
}

static bool take_vdso(struct library *library, struct libraries *libraries)
{
        if (take_archived(library, libraries))
                return true;
        take_own_vdso(library);
        if (library->build_id.text[0] ? has_build_id(library) : libraries->origins.same_release)
                return true;
        library_close(library);
        return take_cached(library, libraries, "/vdso");
}

/* A process keeps its files after they are deleted. Only root may open those but the program. */
static bool take_held(struct library *library, struct libraries *libraries, uint32_t pid,
                      const struct mapping *mapping)
{
        const char *mapped =
                PATH("/proc/%u/map_files/%" PRIx64 "-%" PRIx64, pid, mapping->start, mapping->end);

        return take_file(library, libraries, "", mapped, EVIDENCE_EXACT_INODE) ||
               take_file(library, libraries, "", PATH("/proc/%u/exe", pid), EVIDENCE_EXACT_INODE);
}

static bool take_from_process(struct library *library, struct libraries *libraries, uint32_t pid)
{
        uint64_t left = libraries->room;

        if (!copy_from_process(&library->file, (pid_t)pid, library->path, library->inode, &left))
                return false;
        take_bytes(library, mapped_file_bytes(&library->file));
        if (library->build_id.text[0] && !has_build_id(library))
                return false;
        libraries->room = left;
        return true;
}

static bool library_open(struct library *library, struct libraries *libraries, uint32_t pid,
                         const struct mapping *mapping)
{
        const char *path = library->path;

        elf_version(EV_CURRENT);
        if (strcmp(path, BINARY_VDSO) == 0)
                return take_vdso(library, libraries);
        if (path[0] != '/')
                return false;
        return take_archived(library, libraries) ||
               take_file(library, libraries, TEXT_PRINT(32, "/proc/%u/root", pid), path,
                         EVIDENCE_INODE) ||
               take_file(library, libraries, "/", path, EVIDENCE_INODE) ||
               take_moved(library, libraries) || take_cached(library, libraries, "/elf") ||
               take_held(library, libraries, pid, mapping) ||
               take_from_process(library, libraries, pid);
}

static int compare_libraries(const void *left, const void *right)
{
        const struct library *a = left, *b = right;

        return compare_u64(a->inode, b->inode) ?: strcmp(a->build_id.text, b->build_id.text) ?: strcmp(a->path, b->path);
}

/* A failure is not kept: another process may still have the file. */
static struct library *find_or_open(struct libraries *libraries, uint32_t pid,
                                    const struct mapping *mapping)
{
        struct library key = { mapping->path, mapping->inode,
                               .build_id =
                                       origins_build_id(libraries_origins(libraries), mapping) };
        struct library **known = tfind(&key, &libraries->tree, compare_libraries);

        /* That of a 32-bit process is another. */
        if (strcmp(key.path, BINARY_VDSO) == 0 && mapping->start <= UINT32_MAX)
                return NULL;
        if (known)
                return *known;

        struct library *library = xcalloc(1, sizeof(*library));
        *library = key;
        library->path = allocated(strdup(key.path));
        if (!library_open(library, libraries, pid, mapping)) {
                library_free(library);
                return NULL;
        }
        allocated(tsearch(library, &libraries->tree, compare_libraries));
        return library;
}

struct library *libraries_find(struct libraries *libraries, const struct process *process,
                               const struct mapping *mapping)
{
        uint64_t key = (uintptr_t)mapping;
        const struct range *known = rangemap_at(&libraries->by_mapping, key);

        if (known)
                return (struct library *)(uintptr_t)known->value;

        /* A file that is built again often gets its old inode. */
        struct library *library = find_or_open(libraries, process->pid, mapping);
        if (!library || library->written > origins_time_mapped(&libraries->origins, mapping))
                library = &libraries->missing;
        xrangemap_insert(&libraries->by_mapping,
                         &(struct range){ key, key + 1, .value = (uintptr_t)library });
        return library;
}

uint64_t library_address(const struct library *library, uint64_t offset)
{
        GElf_Shdr section;
        GElf_Phdr it;

        for (int i = 0; gelf_getphdr(library->elf, i, &it); i++)
                if (it.p_type == PT_LOAD && offset - it.p_offset < it.p_filesz)
                        return offset - it.p_offset + it.p_vaddr;

        /* The files of perf inject have no segments. */
        for (Elf_Scn *at = NULL; (at = elf_nextscn(library->elf, at));)
                if (gelf_getshdr(at, &section) && (section.sh_flags & SHF_EXECINSTR) &&
                    offset - section.sh_offset < section.sh_size)
                        return offset - section.sh_offset + section.sh_addr;
        return UINT64_MAX;
}

Dwarf_Frame *library_find_rules(struct library *library, uint64_t offset)
{
        return cfi_find(&library->cfi, library_address(library, offset));
}

bool library_is_entry(const struct library *library, uint64_t offset)
{
        GElf_Ehdr header;

        return gelf_getehdr(library->elf, &header) && header.e_entry != 0 &&
               library_address(library, offset) - header.e_entry < ENTRY_BYTES;
}

static void mark_symbols(struct library *library, Elf_Scn *table, size_t names,
                         uint64_t (*mark)(const char *name))
{
        Elf_Data *data = elf_getdata(table, NULL);
        GElf_Sym it;

        for (int i = 0; gelf_getsym(data, i, &it); i++) {
                const char *name = elf_strptr(library->elf, names, it.st_name);
                struct range range = { it.st_value, it.st_value + it.st_size,
                                       .value = name ? mark(name) : 0 };

                if (range.value && range.start < range.end &&
                    !rangemap_first_in(&library->marks, range.start, range.end))
                        xrangemap_insert(&library->marks, &range);
        }
}

uint64_t library_find_mark(struct library *library, uint64_t offset,
                           uint64_t (*mark)(const char *name))
{
        GElf_Shdr header;

        for (Elf_Scn *it = NULL; !library->is_marked && (it = elf_nextscn(library->elf, it));)
                if (gelf_getshdr(it, &header) &&
                    (header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM))
                        mark_symbols(library, it, header.sh_link, mark);
        library->is_marked = true;

        const struct range *range = rangemap_at(&library->marks, library_address(library, offset));
        return range ? range->value : 0;
}
