/* SPDX-License-Identifier: MIT */
#include <pthread.h>
#include <search.h>
#include <stdlib.h>

#include "compiles.h"
#include "report.h"
#include "rundown.h"

#define RUNTIME_PROVIDER u"Microsoft-Windows-DotNETRuntime"
#define KEYWORD_JIT 0x10
#define KEYWORD_COMPILATION_DIAGNOSTIC 0x2000000000
#define LEVEL_VERBOSE 5

#define PROVIDER_NAME_MAX 64
#define ASSEMBLY_NAME_MAX 1024

/* From the runtime's ClrEtwAll.man. */
enum {
        METHOD_LOAD_VERBOSE = 143,
        METHOD_UNLOAD_VERBOSE = 144,
        METHOD_JITTING_STARTED = 145,
        R2R_GET_ENTRY_POINT = 159,
};

static struct clr_object *runtime;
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

static void keep_address(void *address)
{
}

static void set_listing(bool active)
{
        pthread_mutex_lock(&listing.lock);
        tdestroy(listing.changed, keep_address);
        listing.changed = NULL;
        listing.active = active;
        pthread_mutex_unlock(&listing.lock);
}

static void load(const struct method *method, struct jitdump_statistics statistics)
{
        statistics.size = sizeof(statistics);
        statistics.method_index = method_index(method);

        char *name = method_name(method);
        struct jitdump_code code = {
                .size = sizeof(code),
                .name = name ?: "unknown .NET method",
                .address = method->address,
                .code_size = method->size,
                .flags = JITDUMP_CODE_MAY_FAULT,
                .statistics = &statistics,
        };

        jitdump_load_code(jitdump, &code);
        free(name);
}

static void load_existing(const struct method *method)
{
        pthread_mutex_lock(&listing.lock);
        if (!tfind(method->address, &listing.changed, compare_addresses))
                load(method, (struct jitdump_statistics){ 0 });
        pthread_mutex_unlock(&listing.lock);
}

static void load_new(struct method method, struct jitdump_statistics statistics)
{
        char16_t name[ASSEMBLY_NAME_MAX];

        if (method.module &&
            clr_get_assembly_name(runtime, method.module, name, ASSEMBLY_NAME_MAX) >= 0)
                method.assembly = utf16_before(UTF16(name), 0);
        note_change(method.address);
        load(&method, statistics);
}

/* Every session also gets an event about the process, from EventPipe itself. */
static bool is_runtime(uintptr_t provider)
{
        char16_t name[PROVIDER_NAME_MAX];

        return clr_get_provider_name(runtime, provider, name, PROVIDER_NAME_MAX) >= 0 &&
               memcmp(name, RUNTIME_PROVIDER, sizeof(RUNTIME_PROVIDER)) == 0;
}

void report_event(uintptr_t provider, uint32_t id, struct payload payload)
{
        struct jitdump_statistics statistics = { 0 };
        struct method method;

        if (!is_runtime(provider))
                return;

        switch (id) {
        case METHOD_JITTING_STARTED:
                compiles_begin(payload);
                break;
        case METHOD_LOAD_VERBOSE:
                if (method_parse(&method, payload)) {
                        compiles_end(method.id, &statistics);
                        load_new(method, statistics);
                }
                break;
        case METHOD_UNLOAD_VERBOSE:
                if (method_parse(&method, payload)) {
                        note_change(method.address);
                        jitdump_unload(jitdump, method.address);
                }
                break;
        case R2R_GET_ENTRY_POINT:
                /* Precompiled code has no load event, but this one comes before its first call. */
                if (method_parse_entry_point(&method, payload) &&
                    clr_get_code_size(runtime, method.address, &method.size) >= 0 &&
                    clr_identify_method(runtime, method.id, &method.module, &method.token) >= 0)
                        load_new(method, statistics);
                break;
        default:
                break;
        }
}

/* Not the EndEnumeration keyword: besides an unloaded assembly's methods, it ends all at exit. */
bool report_new_code(struct clr_object *info, struct jitdump *handle)
{
        static const struct clr_provider provider = {
                .name = RUNTIME_PROVIDER,
                .keywords = KEYWORD_JIT | KEYWORD_COMPILATION_DIAGNOSTIC,
                .level = LEVEL_VERBOSE,
        };

        runtime = info;
        jitdump = handle;
        return clr_start_session(runtime, &provider) >= 0;
}

bool report_existing_code(void)
{
        set_listing(true);
        int r = rundown_list(load_existing);
        set_listing(false);
        return r >= 0;
}
