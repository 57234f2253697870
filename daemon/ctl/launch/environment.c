/* SPDX-License-Identifier: MIT */
#include "ctl/launch/environment.h"

#include <libgen.h>
#include <string.h>

#include "base/log.h"
#include "base/paths.h"
#include "base/text.h"
#include "ctl/cli/control.h"
#include "ctl/cli/output.h"
#include "ctl/launch/launch.h"

/* A relative path would mean something else to the command. */
static int export_absolute(const char *variable, const char *path)
{
        CLEANUP(freep) char *here = path[0] == '/' ? NULL : get_current_dir_name();

        if (path[0] != '/' && !here)
                return log_errno(negative_errno(), "cannot find the current directory: %m");

        CLEANUP(freep) char *absolute = here ? text_format("%s/%s", here, path) : strdup(path);
        return runtime_set(variable, absolute);
}

static int export_paths(void)
{
        CLEANUP(json_object_putp) json_object *status = NULL;

        /* Whoever writes a unit file need not be able to ask, and the daemon may start later. */
        if (control_request("status", &status) == -ESRCH)
                log_warning("no daemon answers at %s; nothing is captured until one does",
                            paths_control());

        return export_absolute("JITDUMP_CONTROL", paths_control())
                       ?: export_absolute("JITDUMP_SOCKET", json_text(status, "socket") ?: paths_socket())
                       ?: export_absolute("JITDUMP_STATE_DIR", json_text(status, "state_dir") ?: paths_state_dir());
}

/* Docker takes a value as it stands. systemd trims it, unquotes it, and reads backslashes. */
static bool is_read_alike(const char *value)
{
        CLEANUP(freep) char *escaped = text_escape(value);
        size_t length = strlen(value);

        if (!escaped || strchr(escaped, '\\'))
                return false;
        return length == 0 || (!strchr(" \"'", value[0]) && value[length - 1] != ' ');
}

static int print_lines(const struct runtime_setup *setup)
{
        for (const char *const *name = runtime_variables; *name; name++)
                if (!is_read_alike(getenv(*name) ?: ""))
                        return log_errno(-EINVAL,
                                         "systemd and Docker would not read %s alike: it has a "
                                         "backslash, an unprintable byte, a quote at its start or "
                                         "a space at an end; use --json",
                                         *name);

        puts("# A container needs these mounted at the same paths; read-only will do:");
        for (size_t i = 0; i < setup->n_files; i++) {
                CLEANUP(freep) char *path = text_escape(setup->files[i]);

                if (!path)
                        return log_errno(-ENOMEM, "%m");
                printf("#   %s\n", path);
        }
        for (const char *const *name = runtime_variables; *name; name++) {
                const char *value = getenv(*name);

                if (value)
                        printf("%s=%s\n", *name, value);
        }
        return fflush(stdout) == 0 ? 0 : log_errno(negative_errno(), "cannot write: %m");
}

static int print_json(const struct runtime_setup *setup)
{
        CLEANUP(output_freep) struct output *output = output_new(OUTPUT_OBJECT, true);

        output_begin_object(output, "environment");
        for (const char *const *name = runtime_variables; *name; name++)
                if (getenv(*name))
                        output_text(output, *name, NULL, getenv(*name));
        output_end(output);

        output_begin_list(output, "mounts");
        for (size_t i = 0; i < setup->n_files; i++)
                output_text(output, "", NULL, setup->files[i]);
        output_end(output);
        return output_print(output);
}

/* A mount of the socket itself goes stale when the daemon makes it anew. */
static int need_socket_directory(struct runtime_setup *setup)
{
        CLEANUP(freep) char *socket = strdup(paths_socket());

        return socket ? runtime_need_file(setup, dirname(socket)) : log_errno(-ENOMEM, "%m");
}

int environment_print(enum clock_kind clock, bool json)
{
        CLEANUP(runtime_setup_deinit) struct runtime_setup setup = { 0 };

        int r = export_paths() ?: need_socket_directory(&setup) ?: launch_export(&setup, clock);
        if (r < 0)
                return r;
        return json ? print_json(&setup) : print_lines(&setup);
}
