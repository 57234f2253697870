/* SPDX-License-Identifier: MIT */
#include "dotnet.h"

#include <dlfcn.h>
#include <sys/param.h>
#include <unistd.h>

#include "adapters/cells/dotnet-links.h"
#include "adapters/dotnet/dotnet.h"
#include "adapters/runtimes.h"
#include "address-map.h"
#include "daemon.h"
#include "dotnet-agent.h"
#include "dotnet-jit.h"
#include "dotnet-statistics.h"
#include "dump.h"
#include "loaded.h"
#include "runtime.h"
#include "spool.h"
#include "text.h"

/* Of a program that has the runtime built in. */
#define SINGLE_FILE_SYMBOL "DotNetRuntimeInfo"

/* Bits of DOTNET_PerfMapStubGranularity. */
#define STUBS_ONE_BY_ONE 2UL
#define NO_STUBS 4UL

#define BARRIERS_MAX 4096
#define TABLE_PARTS_MAX 4

/* A page of precodes is filled with copies of one, before the first is handed out. */
#define PRECODE_NAME "stub Allocate<FixupPrecode>"
#define PRECODE_SIZE ((size_t)24)
#define PRECODE_PAGE_SIZE_MIN 0x4000
#define PRECODE_ROW_SIZE (32 * PRECODE_SIZE)

/* On x86-64. .NET logs a resolve stub with the size of a lookup stub. */
#define LOOKUP_STUB_SIZE 24
#define RESOLVE_STUB_SIZE 112
#define RESOLVE_STUB_FIRST_BRANCH 54

/* How .NET divides a record. The code is where it runs, not a copy. */
enum part {
        HEAD,
        NAME,
        CODE,
        PART_COUNT
};

/* They are logged as a template, and then patched whenever the collector changes its mode. */
static struct {
        const void *code; /* lasts as long as the process */
        size_t size;
        char name[128];
        uint8_t logged[BARRIERS_MAX];
} barriers;

bool dotnet_holds(const void *code)
{
        const void *built_in = loaded_symbol(SINGLE_FILE_SYMBOL);
        Dl_info holder, program;

        if (!dladdr(code, &holder))
                return false;
        if (built_in && dladdr(built_in, &program))
                return holder.dli_fbase == program.dli_fbase;
        return strcmp(basename(holder.dli_fname), DOTNET_RUNTIME) == 0;
}

static const char *setting(const char *name, const char *legacy_name)
{
        return command_variable(name) ?: command_variable(legacy_name);
}

static void switch_on(struct command *command)
{
        const char *files = setting("DOTNET_PerfMapEnabled", "COMPlus_PerfMapEnabled");
        const char *stubs =
                setting("DOTNET_PerfMapStubGranularity", "COMPlus_PerfMapStubGranularity");
        unsigned long granularity = stubs ? strtoul(stubs, NULL, 16) : 0;

        if (files && strcmp(files, "0") == 0)
                return;
        /* 1 is both files, 2 the dump, and 3 the perf map. */
        if (!files || strcmp(files, "3") == 0) {
                daemon_claim_dump();
                command_lend_variable("DOTNET_PerfMapEnabled", "%d", files ? 1 : 2);
        }

        /* .NET 10 tears its dump, and gives it up, at the first whole block of stubs. */
        if (!(granularity & (STUBS_ONE_BY_ONE | NO_STUBS)))
                command_lend_variable("DOTNET_PerfMapStubGranularity", "%lx",
                                      granularity | STUBS_ONE_BY_ONE);

        if (statistics_are_wanted())
                dotnet_statistics_switch_on(
                        setting("DOTNET_JitTimeLogCsv", "COMPlus_JitTimeLogCsv"),
                        loaded_symbol(SINGLE_FILE_SYMBOL) != NULL);
        if (statistics_are_wanted() || variable_is_on(CALL_STACKS_VARIABLE))
                dotnet_agent_load();
}

/* In one write with its tables, so that none outlasts a function that is dropped. */
static bool write_load(const struct iovec *tables, int n_tables, struct dump_load head,
                       const char *name, const void *code, size_t size)
{
        size_t name_size = strlen(name) + 1;
        struct iovec parts[TABLE_PARTS_MAX + PART_COUNT];

        for (int i = 0; i < n_tables; i++)
                parts[i] = tables[i];
        parts[n_tables + HEAD] = (struct iovec){ &head, sizeof(head) };
        parts[n_tables + NAME] = (struct iovec){ (void *)name, name_size };
        parts[n_tables + CODE] = (struct iovec){ (void *)code, size };

        head.code_size = size;
        head.size = (uint32_t)(sizeof(head) + name_size + size);
        spool_keep_open();
        if (spool_write(parts, n_tables + PART_COUNT))
                return true;
        spool_lose(&head, sizeof(head));
        return false;
}

static bool name_has(const struct iovec *parts, const char *text)
{
        return strstr(parts[NAME].iov_base, text);
}

/* The branch to its last part shows that it has the layout that we know. */
static bool is_cut_resolve_stub(const struct iovec *parts)
{
        const uint8_t *code = parts[CODE].iov_base;

        return parts[CODE].iov_len == LOOKUP_STUB_SIZE &&
               name_has(parts, "<GenerateResolveStub>") &&
               memcmp(code + RESOLVE_STUB_FIRST_BRANCH, "\x75\x2b", 2) == 0;
}

static void barriers_remember(const struct iovec *parts)
{
        if (parts[CODE].iov_len > BARRIERS_MAX || parts[NAME].iov_len > sizeof(barriers.name))
                return;
        barriers.code = parts[CODE].iov_base;
        barriers.size = parts[CODE].iov_len;
        memcpy(barriers.name, parts[NAME].iov_base, parts[NAME].iov_len);
        memcpy(barriers.logged, barriers.code, barriers.size);
}

/* Takes its time and thread from `head`. */
static void barriers_log_change(struct dump_load head)
{
        if (!barriers.code || memcmp(barriers.logged, barriers.code, barriers.size) == 0)
                return;
        memcpy(barriers.logged, barriers.code, barriers.size);
        head.vma = head.address = (uintptr_t)barriers.code;
        write_load(NULL, 0, head, barriers.name, barriers.logged, barriers.size);
}

/*
 * Most of .NET's records are of precodes, which all have the same name and bytes. So a row of them
 * is logged at once. Its first comes again if the page has been freed and serves other methods.
 * Returns false if the page is not as we know it.
 */
static bool write_precode_row(struct dump_load head)
{
        static struct address_map is_stored; /* by row */
        size_t page_size = (size_t)MAX(getpagesize(), PRECODE_PAGE_SIZE_MIN);
        size_t in_page = head.address % page_size, in_row = in_page % PRECODE_ROW_SIZE;
        size_t room = page_size - page_size % PRECODE_SIZE - (in_page - in_row);
        size_t size = MIN(room, PRECODE_ROW_SIZE);
        const uint8_t *row = (const uint8_t *)(uintptr_t)head.address - in_row;

        if (in_row % PRECODE_SIZE != 0 || in_row >= size)
                return false;

        const bool *known = address_map_find(&is_stored, row);
        if (in_row > 0 && known && *known)
                return true;
        if (memcmp(row, row + PRECODE_SIZE, size - PRECODE_SIZE) != 0)
                return false;

        head.vma = head.address = (uintptr_t)row;
        bool stored = write_load(NULL, 0, head, PRECODE_NAME, row, size);
        address_map_put(&is_stored, row, &stored, sizeof(stored));
        return true;
}

/* This corrects two kinds, whose bytes in the record are not those that run. */
static void write_stub(const struct iovec *parts)
{
        const struct dump_load *head = parts[HEAD].iov_base;

        if (head->code_size == PRECODE_SIZE && strcmp(parts[NAME].iov_base, PRECODE_NAME) == 0 &&
            write_precode_row(*head))
                return;
        if (name_has(parts, "<JIT_CopiedWriteBarriers>"))
                barriers_remember(parts);
        write_load(NULL, 0, *head, parts[NAME].iov_base, parts[CODE].iov_base,
                   is_cut_resolve_stub(parts) ? RESOLVE_STUB_SIZE : parts[CODE].iov_len);
}

static struct dotnet_links find_links(const struct iovec *parts)
{
        return dotnet_links_find((struct dotnet_code){
                (uintptr_t)parts[CODE].iov_base,
                name_has(parts, "[PreJIT]") ? 0 : parts[CODE].iov_len, parts[CODE].iov_base,
                .is_dynamic = name_has(parts, "] dynamicClass::") });
}

static void write_method(const struct iovec *parts)
{
        const struct dump_load *head = parts[HEAD].iov_base;
        const char *name = parts[NAME].iov_base;

        /* The program's first is logged before it runs, and after .NET has read its settings. */
        if (!name_has(parts, "[System.Private.CoreLib] "))
                command_restore_copies(dotnet_statistics_unread_variable());

        struct dotnet_links links = find_links(parts);
        size_t links_size = links.count * sizeof(*links.entries);
        struct dump_links links_head = { WIRE_DUMP_LINKS,
                                         (uint32_t)(sizeof(links_head) + links_size), head->time };
        struct dump_statistics figures = { WIRE_DUMP_STATISTICS, sizeof(figures),
                                           .time = head->time };
        bool has_figures = dotnet_statistics_take(name, head->code_size, &figures.statistics);
        struct iovec lines = dotnet_agent_take_lines(head);
        struct iovec tables[TABLE_PARTS_MAX] = {
                { &links_head, links_size > 0 ? sizeof(links_head) : 0 },
                { links.entries, links_size },
                { &figures, has_figures ? sizeof(figures) : 0 },
                lines,
        };

        write_load(tables, TABLE_PARTS_MAX, *head, name, parts[CODE].iov_base, parts[CODE].iov_len);
        free(links.entries);
        free(lines.iov_base);
}

static bool is_record(const struct iovec *parts, int n_parts)
{
        if (n_parts != PART_COUNT || parts[HEAD].iov_len != sizeof(struct dump_load))
                return false;

        const struct dump_load *head = parts[HEAD].iov_base;
        return head->type == DUMP_LOAD && head->address == (uintptr_t)parts[CODE].iov_base;
}

/* .NET calls writev() once for each record, under a lock. */
static ssize_t write_record(const struct iovec *parts, int n_parts)
{
        if (!is_record(parts, n_parts))
                return 0;

        const struct dump_load *head = parts[HEAD].iov_base;

        barriers_log_change(*head);
        if (begins_with(parts[NAME].iov_base, "stub"))
                write_stub(parts);
        else
                write_method(parts);
        return head->size;
}

const struct runtime preload_dotnet = {
        .symbol = SINGLE_FILE_SYMBOL,
        .library = "libhostfxr.so",
        .cue_suffix = ".runtimeconfig.json",
        .switch_on = switch_on,
        .watch_libraries = dotnet_jit_watch,
        .stand_in = dotnet_jit_stand_in,
        .write_record = write_record,
        .open_log = dotnet_statistics_open_log,
};
