/* SPDX-License-Identifier: MIT */
#include <pthread.h>
#include <search.h>
#include <stdlib.h>

#include "adapters/cells/dotnet-links.h"
#include "compiles.h"
#include "lines.h"
#include "record.h"
#include "report.h"
#include "rundown.h"

#define RUNTIME_PROVIDER u"Microsoft-Windows-DotNETRuntime"
#define KEYWORD_JIT 0x10
#define KEYWORD_COMPILATION_DIAGNOSTIC 0x2000000000
#define LEVEL_VERBOSE 5

#define TOKEN_ROW(token) ((token)&0xffffff)

#define PROVIDER_NAME_MAX 64
#define ASSEMBLY_NAME_MAX 1024

/* From the runtime's ClrEtwAll.man. */
enum {
        METHOD_LOAD_VERBOSE = 143,
        METHOD_UNLOAD_VERBOSE = 144,
        METHOD_JITTING_STARTED = 145,
        R2R_GET_ENTRY_POINT = 159,
};

static struct clr_info *runtime;
static struct jitdump *jitdump;

/*
 * The list of existing code is out of date when it arrives, and dynamic methods reuse addresses. So
 * an address that has had an event since the list was asked for is left as that event says.
 */
static struct {
        pthread_mutex_t lock; /* never held over a call into the runtime */
        bool active;
        void *changed; /* a tree of addresses */
} listing = { .lock = PTHREAD_MUTEX_INITIALIZER };

static int compare_addresses(const void *a, const void *b)
{
        return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

static void note_change(const void *address)
{
        pthread_mutex_lock(&listing.lock);
        if (listing.active)
                tsearch(address, &listing.changed, compare_addresses);
        pthread_mutex_unlock(&listing.lock);
}

static void set_listing(bool active)
{
        pthread_mutex_lock(&listing.lock);
        tdestroy(listing.changed, tree_keep_key);
        listing.changed = NULL;
        listing.active = active;
        pthread_mutex_unlock(&listing.lock);
}

static void load(const struct method *method, struct jitdump_statistics statistics,
                 const struct lines *lines)
{
        statistics.size = sizeof(statistics);
        statistics.method_index = TOKEN_ROW(method->token) != 0 ? method->token : 0;

        char *name = method_name(method);
        struct jitdump_code code = {
                .size = sizeof(code),
                .name = name ?: "unknown .NET method",
                .address = method->address,
                .code_size = method->size,
                .flags = JITDUMP_CODE_MAY_FAULT,
                .statistics = &statistics,
        };

        struct dotnet_links links = dotnet_links_find((struct dotnet_code){
                (uintptr_t)method->address, method->size, .method = method->id });
        struct load_extras extras = { .links = links.entries,
                                      .links_size = links.count * sizeof(*links.entries) };

        code.n_lines = lines_get(lines, method->address, &code.lines);
        record_load(jitdump, &code, &extras);
        free(links.entries);
        free(name);
}

static void load_existing(const struct method *method)
{
        struct lines *lines = lines_of_listed(runtime, method);

        pthread_mutex_lock(&listing.lock);
        if (!tfind(method->address, &listing.changed, compare_addresses))
                load(method, (struct jitdump_statistics){ 0 }, lines);
        pthread_mutex_unlock(&listing.lock);
        lines_free(lines);
}

static void load_new(struct method method, struct jitdump_statistics statistics,
                     const struct lines *lines)
{
        char16_t name[ASSEMBLY_NAME_MAX];
        uintptr_t assembly;
        uint32_t length;

        if (method.module &&
            CLR_CALL(runtime, get_module_info, method.module, NULL, 0, NULL, NULL, &assembly) >=
                    0 &&
            CLR_CALL(runtime, get_assembly_info, assembly, ASSEMBLY_NAME_MAX, &length, name, NULL,
                     NULL) >= 0)
                method.assembly = utf16_before(UTF16(name), 0);
        note_change(method.address);
        load(&method, statistics, lines);
}

/* Without a compile, another session has had the event raised anew, under the runtime's locks. */
static void load_compiled(struct method method)
{
        struct jitdump_statistics statistics = { 0 };
        struct lines *lines = compiles_end(method.id, &statistics) && TOKEN_ROW(method.token) != 0
                                      ? lines_of_compiled(runtime, method.id, method.address)
                                      : NULL;

        load_new(method, statistics, lines);
        lines_free(lines);
}

/* Precompiled code has no load event, but its entry point is looked up before its first call. */
static void load_precompiled(struct method method)
{
        struct clr_code_range hot = { 0 };
        uint32_t n_ranges;

        if (CLR_CALL(runtime, get_code_info_4, method.address, 1, &n_ranges, &hot) < 0 ||
            CLR_CALL(runtime, get_function_info, method.id, NULL, &method.module, &method.token) <
                    0)
                return;
        method.size = (uint32_t)hot.size;
        load_new(method, (struct jitdump_statistics){ 0 }, NULL);
}

/* Every session also gets an event about the process, from EventPipe itself. */
static bool is_runtime(uintptr_t provider)
{
        char16_t name[PROVIDER_NAME_MAX];
        uint32_t length;

        return CLR_CALL(runtime, get_provider_info, provider, PROVIDER_NAME_MAX, &length, name) >=
                       0 &&
               memcmp(name, RUNTIME_PROVIDER, sizeof(RUNTIME_PROVIDER)) == 0;
}

void report_event(uintptr_t provider, uint32_t id, struct payload payload)
{
        struct method method;

        if (!is_runtime(provider))
                return;

        switch (id) {
        case METHOD_JITTING_STARTED:
                compiles_begin(payload);
                break;
        case METHOD_LOAD_VERBOSE:
                if (method_parse(&method, payload))
                        load_compiled(method);
                break;
        case METHOD_UNLOAD_VERBOSE:
                if (method_parse(&method, payload)) {
                        note_change(method.address);
                        jitdump_unload(jitdump, method.address);
                }
                break;
        case R2R_GET_ENTRY_POINT:
                if (method_parse_entry_point(&method, payload))
                        load_precompiled(method);
                break;
        default:
                break;
        }
}

/* Not the EndEnumeration keyword: besides an unloaded assembly's methods, it ends all at exit. */
bool report_new_code(struct clr_info *info, struct jitdump *handle)
{
        static const struct clr_provider provider = {
                .name = RUNTIME_PROVIDER,
                .keywords = KEYWORD_JIT | KEYWORD_COMPILATION_DIAGNOSTIC,
                .level = LEVEL_VERBOSE,
        };
        uint64_t session;

        runtime = info;
        jitdump = handle;
        return CLR_CALL(runtime, start_session, 1, &provider, false, &session) >= 0;
}

bool report_existing_code(void)
{
        set_listing(true);
        int r = rundown_list(load_existing);
        set_listing(false);
        return r >= 0;
}
