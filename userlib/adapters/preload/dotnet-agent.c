/* SPDX-License-Identifier: MIT */
#include "dotnet-agent.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "adapters/dotnet/dotnet.h"
#include "command.h"
#include "daemon.h"
#include "jitdump.h"
#include "loaded.h"

/* These leave the one place for a full profiler free. */
#define SETTINGS "NOTIFICATION_PROFILERS"

static dotnet_token_function *latest_token;
static dotnet_lines_function *take_lines;

/* The user's, which may be in a variable for one architecture. */
static bool has_profiler_settings(void)
{
        for (char **entry = environ; *entry; entry++)
                if (memmem(*entry, strcspn(*entry, "="), SETTINGS, strlen(SETTINGS)))
                        return true;
        return false;
}

void dotnet_agent_load(void)
{
        const struct dotnet_guid *id = &dotnet_agent_class;
        char path[PATH_MAX];

        if (!daemon_may_serve() || !loaded_path_beside_us(DOTNET_AGENT, path))
                return;

        /* The list has no way to quote. */
        void *agent = strpbrk(path, ";=") ? NULL : dlopen(path, RTLD_NOW);
        latest_token = agent ? dlsym(agent, "jitdump_dotnet_token") : NULL;
        take_lines = agent ? dlsym(agent, "jitdump_dotnet_lines") : NULL;

        /* The program is not to find our failure there. */
        dlerror();
        if (!latest_token || has_profiler_settings())
                return;

        command_lend_variable("CORECLR_ENABLE_" SETTINGS, "1");
        command_lend_variable("CORECLR_" SETTINGS,
                              "%s={%08x-%04x-%04x-%02x%02x-%02x%02x%02x%02x%02x%02x};", path, id->a,
                              id->b, id->c, id->d[0], id->d[1], id->d[2], id->d[3], id->d[4],
                              id->d[5], id->d[6], id->d[7]);
}

uint32_t dotnet_agent_token(void)
{
        return latest_token ? latest_token() : 0;
}

struct iovec dotnet_agent_take_lines(const struct dump_load *load)
{
        UNNOTICED;
        const struct jitdump_line *lines = NULL;
        size_t n_lines = take_lines ? take_lines((void *)(uintptr_t)load->address, &lines) : 0;
        struct dump_debug_info head = { DUMP_DEBUG_INFO, sizeof(head), load->time, load->address,
                                        n_lines };

        for (size_t i = 0; i < n_lines; i++)
                head.size += (uint32_t)(sizeof(struct dump_line) + strlen(lines[i].file) + 1);

        char *record = n_lines > 0 ? malloc(head.size) : NULL;
        if (!record)
                return (struct iovec){ 0 };

        char *end = mempcpy(record, &head, sizeof(head));
        for (size_t i = 0; i < n_lines; i++) {
                struct dump_line entry = { load->address + lines[i].offset, (int32_t)lines[i].line,
                                           (int32_t)lines[i].column };

                end = stpcpy(mempcpy(end, &entry, sizeof(entry)), lines[i].file) + 1;
        }
        return (struct iovec){ record, head.size };
}
