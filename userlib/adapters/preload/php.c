/* SPDX-License-Identifier: MIT */
/*
 * PHP's JIT writes a perf map if a bit of opcache.jit_debug is set. We add it on the way to the
 * setting's handler, so the setting keeps its value wherever that came from. The bit for a jitdump
 * would leave the JIT's memory writable, and that dump lacks what forked workers compile.
 */
#include <fnmatch.h>
#include <string.h>
#include <sys/socket.h>

#include "loaded.h"
#include "php-map.h"
#include "report.h"
#include "runtime.h"
#include "text.h"

#define SETTING "opcache.jit_debug"
#define WRITE_MAP 16
#define WRITE_DUMP_AND_MAP 32
#define STAGE_STARTUP 1

/* From PHP 8's interface for extensions: zend_string, zend_ini_entry and zend_ini_entry_def. */
struct string {
        uint32_t references, type;
        size_t hash, length;
        char text[24];
};

struct entry {
        const struct string *name;
};

typedef int handler_function(const struct entry *, const struct string *value, void *, void *,
                             void *, int stage);

struct definition {
        const char *name;
        handler_function *handler;
        void *others[5];
        uint32_t value_length;
        uint16_t name_length;
        uint8_t modifiable;
};

static handler_function *php_handler;
static _Atomic long users_bits; /* at startup */

/* As PHP's handler does it, warnings included. The first parser came with PHP 8.2. */
static bool parse(const struct entry *entry, const struct string *value, long *ret_bits)
{
        long (*parse_quantity)(const struct string *value, const struct string *name) =
                loaded_peek_symbol("zend_ini_parse_quantity_warn");
        long (*parse_number)(const char *text, size_t length) = loaded_peek_symbol("zend_atol");

        if (parse_quantity)
                *ret_bits = parse_quantity(value, entry->name);
        else if (parse_number)
                *ret_bits = parse_number(value->text, value->length);
        return parse_quantity || parse_number;
}

static int handle_with_bit(const struct entry *entry, const struct string *value, void *first,
                           void *second, void *third, int stage)
{
        struct string ours = { .references = 1, .type = value->type };
        long bits;

        if (!parse(entry, value, &bits))
                return php_handler(entry, value, first, second, third, stage);
        if (stage == STAGE_STARTUP)
                users_bits = bits;

        /* PHP refuses a later change of this bit, and still does if we flip it. */
        bits ^= WRITE_MAP & ~users_bits;
        ours.length = (size_t)snprintf(ours.text, sizeof(ours.text), "%ld", bits);
        return php_handler(entry, &ours, first, second, third, stage);
}

static FILE *open_file(const char *path, const char *mode)
{
        if (mode[0] != 'w' || fnmatch("/tmp/perf-[0-9]*.map", path, FNM_PATHNAME) != 0)
                return fopen(path, mode);
        return php_map_open(users_bits & (WRITE_MAP | WRITE_DUMP_AND_MAP) ? path : NULL);
}

static bool is_definition(const void *data, const struct loaded_object *object)
{
        const struct definition *it = data;

        return it->name_length == strlen(SETTING) &&
               loaded_holds(object, it->name, sizeof(SETTING)) &&
               memcmp(it->name, SETTING, sizeof(SETTING)) == 0;
}

/* From PHP 8.5 opcache is part of PHP, and no import lies on its way to register its settings. */
static void change_definition(const struct loaded_object *object)
{
        const struct definition *it = loaded_find_constant(object, sizeof(*it), is_definition);

        if (!it || !loaded_holds(object, it->handler, 1) || !daemon_may_serve())
                return;

        /* The interposed functions would not do, as PHP loads opcache.so with RTLD_DEEPBIND. */
        if (!loaded_redirect_in(object, "fopen", open_file) &&
            !loaded_redirect_in(object, "fopen64", open_file))
                return;
        php_handler = it->handler;
        loaded_store_pointer(object, &it->handler, handle_with_bit);
}

/* Before PHP starts opcache. */
static void notice_object(const struct loaded_object *object)
{
        if (strcmp(object->name, "opcache.so") == 0 || begins_with(object->name, "libphp"))
                change_definition(object);
}

/* A worker may compile nothing, and answer by send(). It too is to have a capture. */
static int accept_request(int listener, struct sockaddr *ret_address, socklen_t *size)
{
        report_tend(DAEMON_IN_PASSING);
        return accept(listener, ret_address, size);
}

static void notice_program(const struct loaded_object *object)
{
        if (object->name[0])
                return;
        change_definition(object);
        loaded_redirect_in(object, "accept", accept_request);
}

static void switch_on(struct command *command)
{
        loaded_visit(notice_program);
}

const struct runtime preload_php = {
        .symbol = "zend_execute",
        .switch_on = switch_on,
        .notice_object = notice_object,
        .notice_running_object = notice_object,
        .dump_is_the_users = true,
};
