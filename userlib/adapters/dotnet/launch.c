/* SPDX-License-Identifier: MIT */
#include <pthread.h>

#include "launch.h"
#include "lines.h"

#define EXPORT __attribute__((visibility("default")))

EXPORT dotnet_token_function jitdump_dotnet_token;
EXPORT dotnet_lines_function jitdump_dotnet_lines;

static struct clr_info *info;
static _Thread_local uint32_t latest_token;
static _Thread_local bool lines_are_fresh;
static pthread_key_t latest_lines;

uint32_t jitdump_dotnet_token(void)
{
        return latest_token;
}

size_t jitdump_dotnet_lines(const void *address, const struct jitdump_line **ret)
{
        const struct lines *lines = lines_are_fresh ? pthread_getspecific(latest_lines) : NULL;

        lines_are_fresh = false;
        return lines_get(lines, address, ret);
}

static void free_lines(void *lines)
{
        lines_free(lines);
}

hresult launch_initialize(struct clr_info *runtime)
{
        hresult r = CLR_CALL(runtime, query_interface, &clr_info_12, &info);

        if (r >= 0 && pthread_key_create(&latest_lines, free_lines) != 0)
                r = E_FAIL;
        return r < 0 ? r : CLR_CALL(info, set_event_mask_2, CLR_MONITOR_JIT_COMPILATION, 0);
}

/*
 * We are not told which body is new, so all get their lines. To ask as it is logged could deadlock:
 * the runtime then holds the dump's lock, and logs stubs under the locks that our questions take.
 */
hresult launch_note_compile(uintptr_t method)
{
        struct lines *earlier = pthread_getspecific(latest_lines);
        struct lines *lines = method ? lines_of_compiled(info, method, NULL) : NULL;
        uintptr_t module;

        if (!method || CLR_CALL(info, get_function_info, method, NULL, &module, &latest_token) < 0)
                latest_token = 0;
        lines_are_fresh = pthread_setspecific(latest_lines, lines) == 0;
        lines_free(lines_are_fresh ? earlier : lines);
        return S_OK;
}
