/* SPDX-License-Identifier: MIT */
#include "tokens.h"

static struct clr_object *info;
static _Thread_local uint32_t latest_token;

hresult tokens_initialize(struct clr_object *self, struct clr_object *runtime)
{
        hresult r = clr_get_info(runtime, &info);

        return r < 0 ? r : clr_monitor_compiles(info);
}

hresult tokens_note(struct clr_object *self, uintptr_t method)
{
        uintptr_t module;

        if (clr_identify_method(info, method, &module, &latest_token) < 0)
                latest_token = 0;
        return S_OK;
}

hresult tokens_note_dynamic(struct clr_object *self)
{
        latest_token = 0;
        return S_OK;
}

uint32_t jitdump_dotnet_token(void)
{
        return latest_token;
}
