/* SPDX-License-Identifier: MIT */
/*
 * The little of .NET's profiling interface that the agent uses. An object begins with a pointer to
 * a table of functions, in the order of the runtime's corprof.idl; a new version only appends.
 */
#pragma once

#include <stdint.h>
#include <uchar.h>

#include "dotnet.h"

typedef int32_t hresult; /* negative for a failure */

#define S_OK 0
#define E_NOINTERFACE ((hresult)0x80004002)
#define E_FAIL ((hresult)0x80004005)
#define CLASS_E_CLASSNOTAVAILABLE ((hresult)0x80040111)

typedef void (*clr_method)(void);

struct clr_object {
        const clr_method *methods;
};

enum {
        CLR_QUERY_INTERFACE,
        CLR_ADD_REF,
        CLR_RELEASE,
};

/* IClassFactory */
enum {
        CLR_CREATE_INSTANCE = 3,
        CLR_LOCK_SERVER,
        CLR_FACTORY_METHODS,
};

/* ICorProfilerCallback11 */
enum {
        CLR_INITIALIZE = 3,
        CLR_SHUTDOWN,
        CLR_JIT_COMPILATION_FINISHED = 24,
        CLR_INITIALIZE_FOR_ATTACH = 80,
        CLR_PROFILER_ATTACH_COMPLETE,
        CLR_DYNAMIC_METHOD_JIT_COMPILATION_FINISHED = 93,
        CLR_EVENT_PIPE_EVENT_DELIVERED = 95,
        CLR_LOAD_AS_NOTIFICATION_ONLY = 97,
        CLR_CALLBACK_METHODS,
};

/* What a session of EventPipe, the runtime's tracing, listens to. */
struct clr_provider {
        const char16_t *name;
        uint64_t keywords;
        uint32_t level;
        const char16_t *filter;
};

#define CLR_MONITOR_JIT_COMPILATION 0x20
#define CLR_HIGH_MONITOR_EVENT_PIPE 0x80

struct clr_code_range {
        uintptr_t address;
        size_t size;
};

/* COR_DEBUG_IL_TO_NATIVE_MAP: the code between these offsets comes from that IL. */
struct clr_il_range {
        int32_t il_offset;
        uint32_t start, end;
};

#define CLR_IL_EPILOGUE (-3)

#define CLR_MODULE_COLLECTIBLE 0x08
#define CLR_MODULE_FLAT_LAYOUT 0x20

/* The runtime's side. Until it has been asked for clr_info_12, it has only the first method. */
struct clr_info {
        const struct clr_info_methods *methods;
};

/* ICorProfilerInfo12. Each gap is named after the slot that follows it. */
struct clr_info_methods {
        hresult (*query_interface)(struct clr_info *, const struct dotnet_guid *id,
                                   struct clr_info **ret);
        clr_method up_to_15[15 - 1];
        hresult (*get_function_info)(struct clr_info *, uintptr_t method, uintptr_t *ret_class,
                                     uintptr_t *ret_module, uint32_t *ret_token);
        clr_method up_to_20[20 - 16];
        hresult (*get_module_info)(struct clr_info *, uintptr_t module, void **ret_base,
                                   uint32_t capacity, uint32_t *ret_length, char16_t *name,
                                   uintptr_t *ret_assembly);
        clr_method up_to_22[22 - 21];
        hresult (*get_il_function_body)(struct clr_info *, uintptr_t module, uint32_t token,
                                        const uint8_t **ret_body, uint32_t *ret_size);
        clr_method up_to_26[26 - 23];
        hresult (*get_assembly_info)(struct clr_info *, uintptr_t assembly, uint32_t capacity,
                                     uint32_t *ret_length, char16_t *name, uintptr_t *ret_domain,
                                     uintptr_t *ret_module);
        clr_method up_to_70[70 - 27];
        hresult (*get_module_info_2)(struct clr_info *, uintptr_t module, const uint8_t **ret_base,
                                     uint32_t capacity, uint32_t *ret_length, char16_t *name,
                                     uintptr_t *ret_assembly, uint32_t *ret_flags);
        clr_method up_to_82[82 - 71];
        hresult (*set_event_mask_2)(struct clr_info *, uint32_t low, uint32_t high);
        clr_method up_to_90[90 - 83];
        hresult (*get_native_code_start_addresses)(struct clr_info *, uintptr_t method,
                                                   uintptr_t il_version, uint32_t capacity,
                                                   uint32_t *ret_count, const void **addresses);
        hresult (*get_il_to_native_mapping_3)(struct clr_info *, const void *address,
                                              uint32_t capacity, uint32_t *ret_count,
                                              struct clr_il_range *map);
        hresult (*get_code_info_4)(struct clr_info *, const void *address, uint32_t capacity,
                                   uint32_t *ret_count, struct clr_code_range *ranges);
        clr_method up_to_101[101 - 93];
        hresult (*start_session)(struct clr_info *, uint32_t n_providers,
                                 const struct clr_provider *providers, int rundown,
                                 uint64_t *ret_session);
        clr_method up_to_105[105 - 102];
        hresult (*get_provider_info)(struct clr_info *, uintptr_t provider, uint32_t capacity,
                                     uint32_t *ret_length, char16_t *name);
};

#define CLR_CALL(info, method, ...) ((info)->methods->method(info, __VA_ARGS__))

static const struct dotnet_guid clr_info_12 = {
        0x27b24ccd, 0x1cb1, 0x47c5, { 0x96, 0xee, 0x98, 0x19, 0x0d, 0xc3, 0x09, 0x59 }
};
