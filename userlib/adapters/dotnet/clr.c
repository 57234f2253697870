/* SPDX-License-Identifier: MIT */
#include <stddef.h>

#include "clr.h"

enum {
        GET_FUNCTION_INFO = 15,
        GET_MODULE_INFO = 20,
        GET_ASSEMBLY_INFO = 26,
        SET_EVENT_MASK_2 = 82,
        GET_CODE_INFO_4 = 92,
        EVENT_PIPE_START_SESSION = 101,
        EVENT_PIPE_GET_PROVIDER_INFO = 105,
};

#define MONITOR_JIT_COMPILATION 0x20
#define HIGH_MONITOR_EVENT_PIPE 0x80

#define METHOD(object, slot, ...)                                                                  \
        ((hresult(*)(struct clr_object *, __VA_ARGS__))(object)->methods[slot])

hresult clr_get_info(struct clr_object *unknown, struct clr_object **ret_info)
{
        static const struct dotnet_guid info_12 = {
                0x27b24ccd, 0x1cb1, 0x47c5, { 0x96, 0xee, 0x98, 0x19, 0x0d, 0xc3, 0x09, 0x59 }
        };

        return METHOD(unknown, CLR_QUERY_INTERFACE, const struct dotnet_guid *,
                      struct clr_object **)(unknown, &info_12, ret_info);
}

hresult clr_monitor_event_pipe(struct clr_object *info)
{
        return METHOD(info, SET_EVENT_MASK_2, uint32_t, uint32_t)(info, 0, HIGH_MONITOR_EVENT_PIPE);
}

hresult clr_monitor_compiles(struct clr_object *info)
{
        return METHOD(info, SET_EVENT_MASK_2, uint32_t, uint32_t)(info, MONITOR_JIT_COMPILATION, 0);
}

hresult clr_start_session(struct clr_object *info, const struct clr_provider *provider)
{
        uint64_t session;

        return METHOD(info, EVENT_PIPE_START_SESSION, uint32_t, const struct clr_provider *, int,
                      uint64_t *)(info, 1, provider, 0, &session);
}

hresult clr_get_provider_name(struct clr_object *info, uintptr_t provider, char16_t *name,
                              uint32_t capacity)
{
        uint32_t length;

        return METHOD(info, EVENT_PIPE_GET_PROVIDER_INFO, uintptr_t, uint32_t, uint32_t *,
                      char16_t *)(info, provider, capacity, &length, name);
}

hresult clr_get_assembly_name(struct clr_object *info, uintptr_t module, char16_t *name,
                              uint32_t capacity)
{
        uintptr_t assembly;
        uint32_t length;

        hresult r = METHOD(info, GET_MODULE_INFO, uintptr_t, void *, uint32_t, void *, void *,
                           uintptr_t *)(info, module, NULL, 0, NULL, NULL, &assembly);
        if (r < 0)
                return r;

        return METHOD(info, GET_ASSEMBLY_INFO, uintptr_t, uint32_t, uint32_t *, char16_t *, void *,
                      void *)(info, assembly, capacity, &length, name, NULL, NULL);
}

hresult clr_get_code_size(struct clr_object *info, const void *address, uint32_t *ret_size)
{
        struct {
                uintptr_t address;
                size_t size;
        } hot = { 0 };
        uint32_t n_parts;

        hresult r = METHOD(info, GET_CODE_INFO_4, const void *, uint32_t, uint32_t *,
                           void *)(info, address, 1, &n_parts, &hot);
        *ret_size = (uint32_t)hot.size;
        return r;
}

hresult clr_identify_method(struct clr_object *info, uintptr_t method, uintptr_t *ret_module,
                            uint32_t *ret_token)
{
        return METHOD(info, GET_FUNCTION_INFO, uintptr_t, void *, uintptr_t *,
                      uint32_t *)(info, method, NULL, ret_module, ret_token);
}
