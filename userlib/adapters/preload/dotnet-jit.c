/* SPDX-License-Identifier: MIT */
#include "dotnet-jit.h"

#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "adapters/dotnet/dotnet.h"
#include "libraries.h"
#include "loaded.h"

/* The virtual methods of ICorJitHost, from which the JIT gets memory and its settings. */
struct host;
struct methods {
        void *before[3];
        const void *(*get_string)(struct host *host, const void *name);
        void *after[3];
};

struct host {
        const struct methods *methods;
};

static const char *setting_name, *setting_value;
static const struct methods *host_methods;
static void (*jit_start)(struct host *host);

void dotnet_jit_set(const char *name, const char *value)
{
        setting_name = name;
        setting_value = value;
}

void dotnet_jit_watch(void)
{
        if (setting_name && !jit_start && loaded_has_library(DOTNET_RUNTIME))
                libraries_watch_lookups(DOTNET_RUNTIME);
}

static bool equals_wide(const uint16_t *wide, const char *text)
{
        for (; *text && *wide == *text; text++)
                wide++;
        return *wide == *text;
}

static uint16_t *widen(const char *text)
{
        uint16_t *wide = calloc(strlen(text) + 1, sizeof(*wide));

        for (size_t i = 0; wide && text[i]; i++)
                wide[i] = (uint8_t)text[i];
        return wide;
}

/* Before .NET 10 the strings are UTF-16. The host frees the result. */
static const void *get_string(struct host *host, const void *name)
{
        if (strcmp(name, setting_name) == 0)
                return strdup(setting_value);
        if (strlen(name) == 1 && equals_wide(name, setting_name))
                return widen(setting_value);
        return host_methods->get_string(host, name);
}

/* The JIT reads all its settings here, and the runtime lets no thread compile meanwhile. */
static void start(struct host *host)
{
        struct methods ours = *host->methods;

        ours.get_string = get_string;
        host_methods = host->methods;
        host->methods = &ours;
        jit_start(host);
        host->methods = host_methods;
}

void *dotnet_jit_stand_in(void *library, const char *name)
{
        if (!setting_name || jit_start || strcmp(name, "jitStartup") != 0)
                return NULL;
        jit_start = dlsym(library, name);
        return jit_start ? start : NULL;
}
