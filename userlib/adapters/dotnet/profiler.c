/* SPDX-License-Identifier: MIT */
/* The agent as .NET sees it: a COM class and its factory. Both objects are static. */
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#include "agent.h"
#include "launch.h"
#include "report.h"

#define EXPORT __attribute__((visibility("default")))

/* Most callbacks are never asked for. Those that come anyway need no more than this. */
static hresult ignore(void)
{
        return S_OK;
}

static uint32_t count_reference(struct clr_object *self)
{
        return 1;
}

static bool same_guid(const struct dotnet_guid *a, const struct dotnet_guid *b)
{
        return memcmp(a, b, sizeof(*a)) == 0;
}

/* The runtime asks for version 2 of ICorProfilerCallback, and then for the newest that it knows. */
static hresult query_profiler(struct clr_object *self, const struct dotnet_guid *id, void **ret)
{
        static const struct dotnet_guid version_2 = {
                0x8a8cc829, 0xccf2, 0x49fe, { 0xbb, 0xae, 0x0f, 0x02, 0x22, 0x28, 0x07, 0x1a }
        };
        static const struct dotnet_guid version_11 = {
                0x42350846, 0xaaed, 0x47f7, { 0xb1, 0x28, 0xfd, 0x0c, 0x98, 0x88, 0x1c, 0xde }
        };

        *ret = same_guid(id, &version_2) || same_guid(id, &version_11) ? self : NULL;
        return *ret ? S_OK : E_NOINTERFACE;
}

/* A process has one full profiler at most, and that place stays free for another product. */
static hresult load_as_notification_only(struct clr_object *self, int *ret)
{
        *ret = true;
        return S_OK;
}

static hresult initialize_at_launch(struct clr_object *self, struct clr_info *runtime)
{
        return launch_initialize(runtime);
}

static hresult compiled(struct clr_object *self, uintptr_t method, hresult result)
{
        return launch_note_compile(result < 0 ? 0 : method);
}

static hresult compiled_dynamic(struct clr_object *self)
{
        return launch_note_compile(0);
}

static hresult initialize_for_attach(struct clr_object *self, struct clr_info *runtime,
                                     const char *data, uint32_t size)
{
        return agent_attach(runtime, size > 0 && data[size - 1] == '\0' ? data : NULL);
}

/* Five more arguments follow, with activities, the thread and its stack. */
static hresult event_delivered(struct clr_object *self, uintptr_t provider, uint32_t id,
                               uint32_t version, uint32_t metadata_size, const void *metadata,
                               uint32_t size, const void *data)
{
        report_event(provider, id, (struct payload){ data, size });
        return S_OK;
}

static clr_method profiler_methods[CLR_CALLBACK_METHODS] = {
        [CLR_QUERY_INTERFACE] = (clr_method)query_profiler,
        [CLR_ADD_REF] = (clr_method)count_reference,
        [CLR_RELEASE] = (clr_method)count_reference,
        [CLR_INITIALIZE] = (clr_method)initialize_at_launch,
        [CLR_SHUTDOWN] = (clr_method)agent_stop,
        [CLR_JIT_COMPILATION_FINISHED] = (clr_method)compiled,
        [CLR_DYNAMIC_METHOD_JIT_COMPILATION_FINISHED] = (clr_method)compiled_dynamic,
        [CLR_INITIALIZE_FOR_ATTACH] = (clr_method)initialize_for_attach,
        [CLR_PROFILER_ATTACH_COMPLETE] = (clr_method)agent_start,
        [CLR_EVENT_PIPE_EVENT_DELIVERED] = (clr_method)event_delivered,
        [CLR_LOAD_AS_NOTIFICATION_ONLY] = (clr_method)load_as_notification_only,
};

static hresult create_profiler(struct clr_object *self, void *outer, const struct dotnet_guid *id,
                               void **ret)
{
        static struct clr_object profiler = { profiler_methods };

        for (size_t i = 0; i < CLR_CALLBACK_METHODS; i++)
                if (!profiler_methods[i])
                        profiler_methods[i] = (clr_method)ignore;
        return query_profiler(&profiler, id, ret);
}

static hresult query_factory(struct clr_object *self, const struct dotnet_guid *id, void **ret)
{
        static const struct dotnet_guid class_factory = { 1, 0, 0, { 0xc0, [7] = 0x46 } };

        *ret = same_guid(id, &class_factory) ? self : NULL;
        return *ret ? S_OK : E_NOINTERFACE;
}

EXPORT hresult DllGetClassObject(const struct dotnet_guid *class, const struct dotnet_guid *id,
                                 void **ret);

hresult DllGetClassObject(const struct dotnet_guid *class, const struct dotnet_guid *id, void **ret)
{
        static const clr_method methods[CLR_FACTORY_METHODS] = {
                [CLR_QUERY_INTERFACE] = (clr_method)query_factory,
                [CLR_ADD_REF] = (clr_method)count_reference,
                [CLR_RELEASE] = (clr_method)count_reference,
                [CLR_CREATE_INSTANCE] = (clr_method)create_profiler,
                [CLR_LOCK_SERVER] = (clr_method)ignore,
        };
        static struct clr_object factory = { methods };

        *ret = NULL;
        if (!same_guid(class, &dotnet_agent_class))
                return CLASS_E_CLASSNOTAVAILABLE;
        return query_factory(&factory, id, ret);
}
