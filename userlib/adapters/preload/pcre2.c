/* SPDX-License-Identifier: MIT */
/*
 * PCRE2 tells nobody where its JIT code is, so we follow the calls that make and free a pattern,
 * and read its private structure. They are redirected and not interposed, as a process may hold a
 * second copy of PCRE2 with the same symbols.
 */
#include "pcre2.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "address-map.h"
#include "loaded.h"
#include "report.h"
#include "runtime.h"

#define LIBRARY "libpcre2-8.so.0"
#define COMPILE "pcre2_compile_8"
#define JIT_COMPILE "pcre2_jit_compile_8"
#define CODE_FREE "pcre2_code_free_8"

/* From pcre2.h. */
#define ZERO_TERMINATED SIZE_MAX
#define INFO_JITSIZE 10
#define CONFIG_VERSION 11

/* The releases whose pcre2_real_code and executable_functions begin as these two do. */
#define OLDEST_RELEASE "10.31"
#define NEWEST_RELEASE "10.47"
#define N_MODES 3

struct pattern {
        void *allocator[3];
        const void *tables;
        const struct functions *jit;
};

struct functions {
        const void *addresses[N_MODES];
        const void *constants[N_MODES];
        size_t sizes[N_MODES];
};

/* A pattern may be huge, or be made of a program's input, so a name has only its beginning. */
#define TEXT_MAX 64

/* A compiled pattern does not keep its text. */
struct label {
        char text[TEXT_MAX + sizeof("... #01234567")];
};

/* The one copy of the library that we follow. */
static struct api {
        struct pattern *(*compile)(const unsigned char *text, size_t length, uint32_t options,
                                   int *ret_error, size_t *ret_offset, void *context);
        int (*jit_compile)(struct pattern *pattern, uint32_t options);
        void (*code_free)(struct pattern *pattern);
        int (*pattern_info)(const struct pattern *pattern, uint32_t what, void *ret_value);
        int (*config)(uint32_t what, void *ret_value);
} real;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct address_map labels; /* by pattern */

static void lock(void)
{
        pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
        pthread_mutex_unlock(&mutex);
}

/* FNV-1a. */
static uint32_t hash(const unsigned char *text, size_t length)
{
        uint32_t value = 2166136261U;

        for (size_t i = 0; i < length; i++)
                value = (value ^ text[i]) * 16777619U;
        return value;
}

static void label_set_text(struct label *label, const unsigned char *text, size_t length)
{
        size_t used = 0;

        label->text[0] = '\0';
        for (size_t i = 0; i < length; i++) {
                char *end = label->text + used;
                size_t room = sizeof(label->text) - used;
                bool printable = text[i] >= ' ' && text[i] <= '~';

                used += (size_t)snprintf(end, room, printable ? "%c" : "\\x%02x", text[i]);
                if (used > TEXT_MAX) {
                        snprintf(end, room, "... #%08x", hash(text, length));
                        return;
                }
        }
}

static void forget_label(const struct pattern *pattern)
{
        lock();
        address_map_remove(&labels, pattern);
        unlock();
}

static void keep_label(const struct pattern *pattern, const unsigned char *text, size_t length)
{
        UNNOTICED;
        struct label label;

        label_set_text(&label, text, length);
        lock();
        address_map_put(&labels, pattern, &label, sizeof(label));
        unlock();
}

/* A copy of a pattern, or one that was deserialised, has no text. */
static struct label find_label(const struct pattern *pattern)
{
        lock();
        const struct label *known = address_map_find(&labels, pattern);
        struct label label = known ? *known : (struct label){ "[unknown pattern]" };

        unlock();
        return label;
}

/* Zeros if it has none, or if what we read differs from the total that PCRE2 gives. */
static struct functions read_functions(const struct pattern *pattern)
{
        size_t total = 0;

        if (!pattern || real.pattern_info(pattern, INFO_JITSIZE, &total) != 0 || total == 0 ||
            !pattern->jit)
                return (struct functions){ 0 };

        for (size_t mode = 0; mode < N_MODES; mode++)
                total -= pattern->jit->sizes[mode];
        return total == 0 ? *pattern->jit : (struct functions){ 0 };
}

static void load(const struct pattern *pattern, const struct functions *functions, size_t mode)
{
        static const char *const kinds[N_MODES] = { "", " (partial soft)", " (partial hard)" };
        struct label label = find_label(pattern);
        char name[sizeof("PCRE2 (partial soft): ") + sizeof(label.text)];

        snprintf(name, sizeof(name), "PCRE2%s: %s", kinds[mode], label.text);
        report_code(name, functions->addresses[mode], functions->sizes[mode]);
}

static struct pattern *compile(const unsigned char *text, size_t length, uint32_t options,
                               int *ret_error, size_t *ret_offset, void *context)
{
        struct pattern *pattern =
                real.compile(text, length, options, ret_error, ret_offset, context);

        if (pattern)
                keep_label(pattern, text,
                           length == ZERO_TERMINATED ? strlen((const char *)text) : length);
        return pattern;
}

/* A later call may add modes, and one that fails may have compiled some. */
static int jit_compile(struct pattern *pattern, uint32_t options)
{
        if (!pattern || !report_handle("pcre2"))
                return real.jit_compile(pattern, options);

        struct functions before = read_functions(pattern);
        int r = real.jit_compile(pattern, options);
        struct functions after = read_functions(pattern);

        for (size_t mode = 0; mode < N_MODES; mode++)
                if (after.addresses[mode] && !before.addresses[mode])
                        load(pattern, &after, mode);
        return r;
}

/* Before the call, after which another thread may get the same memory. */
static void code_free(struct pattern *pattern)
{
        struct functions functions = read_functions(pattern);

        for (size_t mode = 0; mode < N_MODES; mode++)
                if (functions.addresses[mode])
                        report_unload(functions.addresses[mode], functions.sizes[mode]);
        forget_label(pattern);
        real.code_free(pattern);
}

/* NULL if the loader would bind the name to something else. */
static void *find_function(void *library, const char *name)
{
        void *own = dlsym(library, name), *global = loaded_symbol(name);

        return !global || global == own ? own : NULL;
}

static bool is_known_release(const struct api *api)
{
        char version[64];
        int size = api->config(CONFIG_VERSION, NULL);

        if (size <= 0 || size > (int)sizeof(version) || api->config(CONFIG_VERSION, version) < 0)
                return false;
        version[strcspn(version, " ")] = '\0';
        return strverscmp(version, OLDEST_RELEASE) >= 0 && strverscmp(version, NEWEST_RELEASE) <= 0;
}

static void watch_forks(void)
{
        pthread_atfork(lock, unlock, unlock);
}

/* Returns whether this is the copy that we follow. The first that we can follow is. */
static bool follow(void *library, void *(*find)(void *library, const char *name))
{
        static pthread_once_t once = PTHREAD_ONCE_INIT;
        struct api api = {
                .compile = find(library, COMPILE),
                .jit_compile = find(library, JIT_COMPILE),
                .code_free = find(library, CODE_FREE),
                .pattern_info = find(library, "pcre2_pattern_info_8"),
                .config = find(library, "pcre2_config_8"),
        };

        if (!api.compile || !api.jit_compile || !api.code_free || !api.pattern_info ||
            !api.config || !is_known_release(&api))
                return false;

        pthread_once(&once, watch_forks);
        lock();
        if (!real.compile)
                real = api;
        unlock();
        return real.compile == api.compile;
}

/* The library stays loaded from here on. */
static bool follow_linked(void)
{
        void *library = dlopen(LIBRARY, RTLD_LAZY | RTLD_NOLOAD);

        if (!library)
                dlerror();
        return library && follow(library, find_function);
}

void *pcre2_stand_in(void *library, const char *name)
{
        UNNOTICED;
        void *ours = strcmp(name, COMPILE) == 0       ? (void *)compile
                     : strcmp(name, JIT_COMPILE) == 0 ? (void *)jit_compile
                     : strcmp(name, CODE_FREE) == 0   ? (void *)code_free
                                                      : NULL;

        /* What these two find depends on who asks. */
        if (!ours || library == RTLD_DEFAULT || library == RTLD_NEXT)
                return NULL;
        return follow(library, dlsym) ? ours : NULL;
}

static void redirect(const struct loaded_object *object)
{
        if (!loaded_needs(object, LIBRARY))
                return;
        loaded_redirect_in(object, CODE_FREE, code_free);
        loaded_redirect_in(object, COMPILE, compile);
        loaded_redirect_in(object, JIT_COMPILE, jit_compile);
}

/* Through libselinux most programs have the library, but they never use its JIT. */
static void notice_object(const struct loaded_object *object)
{
        static bool tried, following;

        if (following) {
                redirect(object);
        } else if (!tried && loaded_needs(object, LIBRARY) && loaded_imports(object, JIT_COMPILE)) {
                tried = true;
                following = follow_linked();

                /* Another object than the one that compiles a pattern may make or free it. */
                if (following)
                        loaded_visit(redirect);
        }
}

const struct runtime preload_pcre2 = {
        .notice_object = notice_object,
};
