/* SPDX-License-Identifier: MIT */
#include "runtimes.h"

#include <fnmatch.h>

#include "adapters/runtimes.h"
#include "loaded.h"
#include "system.h"

#define NAME(name) #name,

static const char *const names[] = { STOCK_RUNTIMES(NAME) };

static const struct runtime *const *_Atomic runtimes;
static _Atomic size_t n_runtimes;
static _Atomic bool switched_on[N_ELEMENTS(names)], main_has_begun;

void runtimes_init(const struct runtime *const *table)
{
        runtimes = table;
        n_runtimes = N_ELEMENTS(names);
}

static bool shows(const struct runtime *runtime)
{
        bool seems = runtime->program ? fnmatch(runtime->program, program_invocation_short_name,
                                                FNM_EXTMATCH) == 0
                                      : runtime->symbol && loaded_peek_symbol(runtime->symbol);

        return seems && (!runtime->confirm || runtime->confirm());
}

/* Returns whether this was the first time. */
static bool switch_on_once(size_t index, struct command *command)
{
        UNNOTICED;

        if (atomic_exchange(&switched_on[index], true))
                return false;
        runtimes[index]->switch_on(command);
        return true;
}

void runtimes_switch_on(struct command *command)
{
        UNNOTICED;

        for (size_t i = 0; i < n_runtimes && command->argc > 0; i++)
                if (shows(runtimes[i]))
                        switch_on_once(i, command);
        main_has_begun = true;
}

bool runtimes_notice_library(void)
{
        bool has_stand_ins = false;

        for (size_t i = 0; i < n_runtimes && main_has_begun; i++) {
                const struct runtime *it = runtimes[i];

                if (it->library && !it->cue_suffix && loaded_has_library(it->library))
                        has_stand_ins |= switch_on_once(i, NULL) && it->stand_in;
        }
        return has_stand_ins;
}

void runtimes_notice_object(const struct loaded_object *object)
{
        UNNOTICED;

        for (size_t i = 0; i < n_runtimes; i++)
                if (runtimes[i]->notice_object)
                        runtimes[i]->notice_object(object);
}

void runtimes_notice_running_object(const struct loaded_object *object)
{
        for (size_t i = 0; i < n_runtimes; i++)
                if (runtimes[i]->notice_running_object)
                        runtimes[i]->notice_running_object(object);
}

void runtimes_watch_libraries(void)
{
        for (size_t i = 0; i < n_runtimes; i++)
                if (runtimes[i]->watch_libraries)
                        runtimes[i]->watch_libraries();
}

static bool ends_with(const char *text, const char *suffix)
{
        size_t length = strlen(text), suffix_length = strlen(suffix);

        return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

void runtimes_notice(const char *path)
{
        for (size_t i = 0; i < n_runtimes && path; i++) {
                const struct runtime *it = runtimes[i];

                if (it->cue_suffix && ends_with(path, it->cue_suffix) &&
                    loaded_has_library(it->library))
                        switch_on_once(i, NULL);
        }
}

const struct runtime *runtimes_identify(const char **ret_name)
{
        for (size_t i = 0; i < n_runtimes; i++) {
                const struct runtime *it = runtimes[i];

                *ret_name = names[i];
                if ((it->library && loaded_has_library(it->library)) || shows(it))
                        return it;
        }
        *ret_name = "";
        return NULL;
}

const char *runtimes_first_of(const char *name)
{
        const char *found;

        runtimes_identify(&found);
        for (size_t i = 0; i < N_ELEMENTS(names); i++)
                if (strcmp(names[i], found) == 0 || strcmp(names[i], name) == 0)
                        return names[i];
        return name;
}

static bool is_on(size_t index)
{
        return switched_on[index] || !runtimes[index]->switch_on;
}

bool runtimes_is_stray_log(const char *path)
{
        for (size_t i = 0; i < n_runtimes && path; i++)
                if (is_on(i) && runtimes[i]->is_stray_log && runtimes[i]->is_stray_log(path))
                        return true;
        return false;
}

FILE *runtimes_open_log(const char *path)
{
        FILE *log = NULL;

        for (size_t i = 0; i < n_runtimes && path && !log; i++)
                if (is_on(i) && runtimes[i]->open_log)
                        log = runtimes[i]->open_log(path);
        return log;
}

void *runtimes_stand_in(void *library, const char *name)
{
        void *function = NULL;

        for (size_t i = 0; i < n_runtimes && !function; i++)
                if (is_on(i) && runtimes[i]->stand_in)
                        function = runtimes[i]->stand_in(library, name);
        return function;
}
