/* SPDX-License-Identifier: MIT */
/*
 * The little of .NET's profiling interface that the agent uses. An object begins with a pointer to
 * a table of functions, in the order of the runtime's corprof.idl; a new version only appends.
 */
#pragma once

#include <stdint.h>
#include <uchar.h>

#include "diagnostics.h"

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

/* These wrap ICorProfilerInfo12, the runtime's side. */
hresult clr_get_info(struct clr_object *unknown, struct clr_object **ret_info);
hresult clr_monitor_event_pipe(struct clr_object *info);
hresult clr_monitor_compiles(struct clr_object *info);
hresult clr_start_session(struct clr_object *info, const struct clr_provider *provider);
hresult clr_get_provider_name(struct clr_object *info, uintptr_t provider, char16_t *name,
                              uint32_t capacity);
hresult clr_get_assembly_name(struct clr_object *info, uintptr_t module, char16_t *name,
                              uint32_t capacity);
hresult clr_get_code_size(struct clr_object *info, const void *address, uint32_t *ret_size);
hresult clr_identify_method(struct clr_object *info, uintptr_t method, uintptr_t *ret_module,
                            uint32_t *ret_token);
