/* SPDX-License-Identifier: MIT */
/* Loads LuaJIT as a server loads a module, and runs each argument in a state of its own. */
#include <dlfcn.h>
#include <err.h>

int main(int argc, char **argv)
{
        void *library = dlopen("libluajit-5.1.so.2", RTLD_NOW);

        if (!library)
                errx(1, "%s", dlerror());

        void *(*new_state)(void) = dlsym(library, "luaL_newstate");
        void (*open_libraries)(void *) = dlsym(library, "luaL_openlibs");
        int (*load)(void *, const char *) = dlsym(library, "luaL_loadstring");
        void (*call)(void *, int, int) = dlsym(library, "lua_call");
        void (*close_state)(void *) = dlsym(library, "lua_close");

        for (int i = 1; i < argc; i++) {
                void *state = new_state();

                open_libraries(state);
                if (load(state, argv[i]) != 0)
                        errx(1, "cannot compile argument %d", i);
                call(state, 0, 0);
                close_state(state);
        }
        return 0;
}
