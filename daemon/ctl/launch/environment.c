/* SPDX-License-Identifier: MIT */
#include "ctl/launch/environment.h"

#include <argz.h>
#include <fnmatch.h>
#include <libgen.h>

#include "adapters/runtimes.h"
#include "base/alloc.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/text.h"
#include "ctl/cli/control.h"
#include "ctl/runtimes/adapters.h"
#include "ctl/runtimes/recognize.h"
#include "ctl/runtimes/runtimes.h"

#define CLOCK_VARIABLE "JITDUMP_USE_ARCH_TIMESTAMP"

enum clock_kind environment_clock(void)
{
        const char *value = paths_choose(CLOCK_VARIABLE, NULL);

        if (!value)
                return CLOCK_KIND_NONE;
        return strcmp(value, "0") == 0 ? CLOCK_KIND_MONOTONIC : CLOCK_KIND_COUNTER;
}

/* A relative path would mean something else to the command. */
static int set_absolute(const char *variable, const char *path)
{
        CLEANUP(freep) char *here = path[0] == '/' ? NULL : get_current_dir_name();

        if (path[0] != '/' && !here)
                return log_errno(negative_errno(), "cannot find the current directory: %m");
        setup_set(variable, "%s%s%s", here ?: "", here ? "/" : "", path);
        return 0;
}

int environment_set_paths(const json_object *status)
{
        return set_absolute("JITDUMP_CONTROL", paths_control())
                       ?: set_absolute("JITDUMP_SOCKET", json_text(status, "socket") ?: paths_socket())
                       ?: set_absolute("JITDUMP_STATE_DIR", json_text(status, "state_dir") ?: paths_state_dir());
}

/* <libgen.h> hides the basename() that leaves its argument alone. */
static const char *last_component(const char *path)
{
        const char *slash = strrchr(path, '/');

        return slash ? slash + 1 : path;
}

/* An inherited adapter may be for one C library alone, and keep the other's programs from starting.
 */
static void replace_preload(const char *adapter)
{
        CLEANUP(freep) char *inherited = allocated(strdup(paths_choose("LD_PRELOAD", "")));
        char *rest = inherited;

        unsetenv("LD_PRELOAD");
        for (char *entry; (entry = strsep(&rest, " :"));)
                if (*entry && fnmatch(PRELOAD_STEM "*.so", last_component(entry), 0) != 0)
                        setup_set("LD_PRELOAD", "%s%s:", paths_choose("LD_PRELOAD", ""), entry);
        setup_set("LD_PRELOAD", "%s%s", paths_choose("LD_PRELOAD", ""), adapter);
}

/* A user of libjitdump needs none. A runtime behind a wrapper is told of when it stays silent. */
static bool needs_adapters(const struct setup *setup)
{
        struct recognition found;

        if (!setup->command)
                return true;
        recognize_command(last_component(setup->command), &found);
        return found.runtime->name && (!found.runtime->only_call_stacks || setup->call_stacks);
}

/* It switches on, from inside the process, the JVM and the runtimes that write their own dump. */
static void preload(struct setup *setup)
{
        CLEANUP(freep) char *adapter = setup_find_adapter(PRELOAD_ADAPTER);

        if (eaccess(adapter, R_OK) < 0) {
                if (needs_adapters(setup))
                        adapters_warn_if_missing();
                return;
        }
        if (!adapters_can_be_named(adapter)) {
                log_warning("no stock runtime will be captured: ld.so misreads the space, : or $ "
                            "in %s, and there is no place for a copy; set XDG_CACHE_HOME to a "
                            "directory without those, which only you can write to",
                            adapter);
                return;
        }

        CLEANUP(freep) char *for_any = adapters_for_any_libc(adapter);
        setup_need_file(setup, adapter);
        replace_preload(for_any);

        /* A program with ASan refuses to start if any library comes before ASan's. */
        setup_prepend("ASAN_OPTIONS", ":", "verify_asan_link_order=0");
}

void environment_switch_on(struct setup *setup)
{
        if (setup->clock != CLOCK_KIND_NONE)
                setup_set(CLOCK_VARIABLE, "%d", setup->clock == CLOCK_KIND_COUNTER);
        if (setup->call_stacks)
                setup_set(CALL_STACKS_VARIABLE, "1");
        if (setup->statistics)
                setup_set(STATISTICS_VARIABLE, "1");
        preload(setup);

        for (const struct runtime *const *it = runtimes; *it; it++) {
                if (!(*it)->switch_on)
                        continue;

                CLEANUP(freep)
                char *adapter = (*it)->adapter ? setup_find_adapter((*it)->adapter) : NULL;
                (*it)->switch_on(setup, adapter);
        }
}

/* Those that a launch may set, as an argz vector. */
static void list_variables(char **names, size_t *size)
{
        int error = argz_create_sep(
                "JITDUMP_SOCKET JITDUMP_CONTROL JITDUMP_STATE_DIR " CLOCK_VARIABLE
                " " CALL_STACKS_VARIABLE " " STATISTICS_VARIABLE " LD_PRELOAD ASAN_OPTIONS",
                ' ', names, size);

        for (const struct runtime *const *it = runtimes; *it; it++)
                for (const char *const *name = (*it)->variables; *name; name++)
                        error = error ?: argz_add(names, size, *name);
        exit_unless_allocated(error == 0);
}

/* Docker takes a value as it stands. systemd trims it, unquotes it, and reads backslashes. */
static bool is_read_alike(const char *value)
{
        CLEANUP(freep) char *escaped = allocated(text_escape(value));
        size_t length = strlen(value);

        if (strchr(escaped, '\\'))
                return false;
        return length == 0 || (!strchr(" \"'", value[0]) && value[length - 1] != ' ');
}

static int print_lines(const struct setup *setup, const char *names, size_t size)
{
        for (const char *name = NULL; (name = argz_next(names, size, name));)
                if (!is_read_alike(getenv(name) ?: ""))
                        return log_errno(-EINVAL,
                                         "systemd and Docker would not read %s alike: it has a "
                                         "backslash, an unprintable byte, a quote at its start or "
                                         "a space at an end; use --json",
                                         name);

        puts("# For systemd's EnvironmentFile= and Docker's --env-file. Do not source it: a shell\n"
             "# expands ${PLATFORM}, which can keep programs from starting. Use 'jitdumpctl run'.");
        puts("# A container needs these mounted at the same paths; read-only will do:");
        for (const char *file = NULL; (file = argz_next(setup->files, setup->files_size, file));) {
                CLEANUP(freep) char *path = allocated(text_escape(file));

                printf("#   %s\n", path);
        }
        for (const char *name = NULL; (name = argz_next(names, size, name));)
                if (getenv(name))
                        printf("%s=%s\n", name, getenv(name));
        return fflush(stdout) == 0 ? 0 : log_errno(negative_errno(), "cannot write: %m");
}

static json_object *new_text(const char *text)
{
        CLEANUP(freep) char *safe = allocated(text_escape(text));

        return allocated(json_object_new_string(safe));
}

static json_object *put(json_object *object, const char *key, json_object *value)
{
        exit_unless_allocated(value && json_object_object_add(object, key, value) == 0);
        return value;
}

/* Not by cli/output.h: every `run` would have to load its library for tables. */
static int print_json(const struct setup *setup, const char *names, size_t size)
{
        CLEANUP(json_object_putp) json_object *root = allocated(json_object_new_object());
        json_object *variables = put(root, "environment", json_object_new_object());
        json_object *mounts = put(root, "mounts", json_object_new_array());

        for (const char *name = NULL; (name = argz_next(names, size, name));)
                if (getenv(name))
                        put(variables, name, new_text(getenv(name)));
        for (const char *file = NULL; (file = argz_next(setup->files, setup->files_size, file));)
                exit_unless_allocated(json_object_array_add(mounts, new_text(file)) == 0);

        const char *text = json_object_to_json_string_ext(root, JSON_STYLE);
        exit_unless_allocated(text != NULL);
        puts(text);
        return 0;
}

/* A container's programs may be of any platform and C library. */
static void need_variants(struct setup *setup)
{
        CLEANUP(globfree) glob_t files = { 0 };

        adapters_list(adapters_directory(), "libjitdump-*-*.so", &files);
        for (size_t i = 0; i < files.gl_pathc; i++) {
                const char *path = files.gl_pathv[i];
                CLEANUP(freep)
                char *adapter =
                        allocated(text_format("%.*s.so", (int)(strrchr(path, '-') - path), path));

                if (memmem(setup->files, setup->files_size, adapter, strlen(adapter) + 1))
                        setup_need_file(setup, path);
        }
}

int environment_print(struct setup wanted, bool json)
{
        CLEANUP(setup_deinit) struct setup setup = wanted;
        CLEANUP(json_object_putp) json_object *status = NULL;
        CLEANUP(freep) char *names = NULL;
        size_t size = 0;

        /* Whoever writes a unit file need not be able to ask, and the daemon may start later. */
        if (control_request("status", &status) == -ESRCH)
                log_warning("no daemon answers at %s; nothing is captured until one does",
                            paths_control());

        int r = environment_set_paths(status);
        if (r < 0)
                return r;

        list_variables(&names, &size);

        /* A mount of the socket itself goes stale when the daemon makes it anew. */
        setup_need_file(&setup, dirname(strdupa(paths_socket())));
        environment_switch_on(&setup);
        need_variants(&setup);
        return (json ? print_json : print_lines)(&setup, names, size);
}
