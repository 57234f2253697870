/* SPDX-License-Identifier: MIT */
#include "dotnet-tokens.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "adapters/dotnet/diagnostics.h"
#include "command.h"
#include "daemon.h"

#define AGENT "libjitdump-dotnet.so"

/* These leave the one place for a full profiler free. */
#define SETTINGS "NOTIFICATION_PROFILERS"

typedef uint32_t token_function(void);

static token_function *latest_token;

static char *find_agent(void)
{
        Dl_info self;
        char *path;

        if (!dladdr(&latest_token, &self) ||
            asprintf(&path, "%.*s" AGENT, (int)(basename(self.dli_fname) - self.dli_fname),
                     self.dli_fname) < 0)
                return NULL;
        return path;
}

/* The user's, which may be in a variable for one architecture, or else ours from a parent. */
static bool has_profiler_settings(void)
{
        for (char **entry = environ; *entry; entry++)
                if (memmem(*entry, strcspn(*entry, "="), SETTINGS, strlen(SETTINGS)))
                        return true;
        return false;
}

static void ask_for_profiler(const char *path)
{
        const struct dotnet_guid *id = &dotnet_agent_class;
        char *list;

        if (asprintf(&list, "%s={%08x-%04x-%04x-%02x%02x-%02x%02x%02x%02x%02x%02x};", path, id->a,
                     id->b, id->c, id->d[0], id->d[1], id->d[2], id->d[3], id->d[4], id->d[5],
                     id->d[6], id->d[7]) < 0)
                return;
        command_lend_variable("CORECLR_ENABLE_" SETTINGS, "1");
        command_lend_variable("CORECLR_" SETTINGS, list);
        free(list);
}

void dotnet_tokens_switch_on(void)
{
        char *path = daemon_is_there() ? find_agent() : NULL;

        /* The list has no way to quote. */
        void *agent = path && !strpbrk(path, ";=") ? dlopen(path, RTLD_NOW) : NULL;

        latest_token = agent ? (token_function *)dlsym(agent, "jitdump_dotnet_token") : NULL;
        if (latest_token && !has_profiler_settings())
                ask_for_profiler(path);

        /* The program is not to find our failure there. */
        dlerror();
        free(path);
}

uint32_t dotnet_tokens_latest(void)
{
        return latest_token ? latest_token() : 0;
}
