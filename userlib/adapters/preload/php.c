/* SPDX-License-Identifier: MIT */
/*
 * PHP's JIT reports to Intel's JIT Profiling API if a bit of opcache.jit_debug is set. We add it on
 * the way to the setting's handler, so the setting keeps its value wherever that came from.
 */
#include "php.h"

#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>

#include "adapters/runtimes.h"
#include "loaded.h"
#include "system.h"

#define LIBRARY "opcache.so"
#define SETTING "opcache.jit_debug"
#define REPORT_TO_API 128
#define SYMBOL_OF_PHP_8 "zend_observer_fcall_register"

/* PHP 8's zend_string, the start of its zend_ini_entry, and its zend_ini_entry_def. */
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

/* Its last argument, and the first of the two parsers, came with PHP 8.2. */
static int (*php_register)(const struct definition *, int module, int module_type);
static long (*php_parse_quantity)(const struct string *value, const struct string *name);
static long (*php_atol)(const char *text, size_t length);
static handler_function *php_handler;

static int handle_with_bit(const struct entry *entry, const struct string *value, void *first,
                           void *second, void *third, int stage)
{
        long bits = php_parse_quantity ? php_parse_quantity(value, entry->name)
                                       : php_atol(value->text, value->length);
        struct string ours = { .references = 1, .type = value->type };

        ours.length = (size_t)snprintf(ours.text, sizeof(ours.text), "%ld", bits | REPORT_TO_API);
        return php_handler(entry, &ours, first, second, third, stage);
}

static int register_settings(const struct definition *theirs, int module, int module_type)
{
        static struct definition *ours; /* PHP refers to it until it unloads opcache */
        size_t n = 0;

        while (theirs[n].name)
                n++;
        ours = calloc(n + 1, sizeof(*ours));
        for (size_t i = 0; ours && i < n; i++) {
                ours[i] = theirs[i];
                if (strcmp(ours[i].name, SETTING) == 0) {
                        php_handler = ours[i].handler;
                        ours[i].handler = handle_with_bit;
                }
        }
        return php_register(ours ?: theirs, module, module_type);
}

void php_notice_library(void)
{
        if (!loaded_has_library(LIBRARY) || !strstr(getenv(ITT_VARIABLE) ?: "", ITT_COLLECTOR))
                return;

        UNNOTICED;
        /* RTLD_DEFAULT would keep a web server from ever unloading PHP. */
        void *program = dlopen(NULL, RTLD_LAZY);

        php_parse_quantity = dlsym(program, "zend_ini_parse_quantity_warn");
        php_atol = dlsym(program, "zend_atol");

        const char *name =
                php_parse_quantity ? "zend_register_ini_entries_ex" : "zend_register_ini_entries";
        php_register = dlsym(program, name);
        if (php_register && dlsym(program, SYMBOL_OF_PHP_8))
                loaded_redirect_imports(LIBRARY, name, register_settings);

        /* The program is not to find our failure there. */
        dlerror();
}
