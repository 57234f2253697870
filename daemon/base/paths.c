/* SPDX-License-Identifier: MIT */
#include "base/paths.h"

#include <libgen.h>
#include <string.h>
#include <sys/auxv.h>

#include "base/cleanup.h"
#include "base/text.h"

bool paths_is_private(const char *socket)
{
        return text_has_prefix(socket, PATHS_PRIVATE_PREFIX);
}

static const char *self;

const char *paths_self(void)
{
        if (!self)
                self = realpath("/proc/self/exe", NULL)
                               ?: realpath((char *)getauxval(AT_EXECFN), NULL);
        return self;
}

void paths_stand_in_for(const char *program)
{
        /* A bare name would have us run and preload files from the working directory. */
        if (program && program[0] == '/')
                self = program;
}

static char *beside_executable(const char *directory, const char *name)
{
        return paths_self() ? text_format("%s/%s%s", dirname(strdupa(self)), directory, name)
                            : NULL;
}

char *paths_program(const char *name)
{
        return beside_executable("", name);
}

/* The build tree has its own place for it, whatever directories `make` was given. */
static char *find_part(const char *when_installed, const char *when_built, const char *name)
{
        CLEANUP(freep) char *installed = beside_executable(when_installed, name);
        CLEANUP(freep) char *built = beside_executable(when_built, name);

        char *path = installed ? realpath(installed, NULL) : NULL;
        if (!path && built)
                path = realpath(built, NULL);
        return path ? path : STEAL(installed);
}

char *paths_adapter(const char *name)
{
        return find_part(BINDIR_TO_LIBDIR "/jitdump/", "../lib/jitdump/", name);
}

char *paths_internal_program(const char *name)
{
        return find_part(BINDIR_TO_LIBEXECDIR "/jitdump/", "../libexec/jitdump/", name);
}

char *paths_user_state_dir(void)
{
        const char *state_home = paths_choose("XDG_STATE_HOME", "");
        const char *home = paths_choose("HOME", "");

        /* The specification has a relative path ignored. */
        if (state_home[0] == '/')
                return text_format("%s/jitdump", state_home);
        return home[0] == '/' ? text_format("%s/.local/state/jitdump", home) : NULL;
}

static bool may_write_default_state_dir(void)
{
        char path[] = PATHS_DEFAULT_STATE_DIR;

        return eaccess(path, W_OK) == 0 || (errno == ENOENT && eaccess(dirname(path), W_OK) == 0);
}

char *paths_writable_state_dir(void)
{
        if (paths_chosen_state_dir() || may_write_default_state_dir())
                return strdup(paths_state_dir());
        return paths_user_state_dir();
}
