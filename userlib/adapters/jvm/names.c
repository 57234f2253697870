/* SPDX-License-Identifier: MIT */
#include <string.h>

#include "adapters/agent/name.h"
#include "names.h"

/* The UTF-16 surrogate that these bytes encode, or 0. */
static char16_t surrogate_at(const char *string)
{
        const unsigned char *bytes = (const unsigned char *)string;

        if (bytes[0] != 0xed || (bytes[1] & 0xe0) != 0xa0 || bytes[2] == 0)
                return 0;
        return (char16_t)(0xd000U | (bytes[1] & 0x3fU) << 6 | (bytes[2] & 0x3fU));
}

/*
 * Copies the start of `string`, and returns the rest. Modified UTF-8 (JVMS 4.4.7) writes NUL in two
 * bytes, and a character past U+FFFF as two surrogates.
 */
static const char *put_next(FILE *out, const char *string)
{
        char16_t first = surrogate_at(string);

        if (first)
                return string + (name_put_utf16(out, first, surrogate_at(string + 3)) ? 6 : 3);
        if (string[0] == '\xc0' && string[1] == '\x80') {
                name_put_utf16(out, REPLACEMENT_CHARACTER, 0);
                return string + 2;
        }
        putc_unlocked(*string, out);
        return string + 1;
}

static void put_range(FILE *out, const char *start, const char *end)
{
        while (start < end)
                start = put_next(out, start);
}

/* As Class.getName() has it: a signature's only dot, before a hidden class's suffix, is a slash. */
static const char *put_class(FILE *out, const char *name)
{
        while (*name && *name != ';') {
                if (*name == '/' || *name == '.')
                        putc_unlocked(*name++ == '/' ? '.' : '/', out);
                else
                        name = put_next(out, name);
        }
        return *name ? name + 1 : name;
}

/* Writes the first type of a descriptor (JVMS 4.3.2), and returns the rest. */
static const char *put_type(FILE *out, const char *descriptor)
{
        static const char *const primitives[256] = {
                ['B'] = "byte", ['C'] = "char", ['D'] = "double", ['F'] = "float",
                ['I'] = "int",  ['J'] = "long", ['S'] = "short",  ['Z'] = "boolean",
        };
        size_t dimensions = strspn(descriptor, "[");

        descriptor += dimensions;
        if (*descriptor == 'L')
                descriptor = put_class(out, descriptor + 1);
        else if (*descriptor)
                fputs(primitives[(unsigned char)*descriptor++] ?: "?", out);

        while (dimensions-- > 0)
                fputs("[]", out);
        return descriptor;
}

static char *format_method(const char *class_signature, const char *name, const char *descriptor)
{
        struct name text;

        if (!name_begin(&text))
                return NULL;

        put_type(text.out, class_signature);
        putc_unlocked('.', text.out);
        put_range(text.out, name, strchr(name, '\0'));
        putc_unlocked('(', text.out);
        for (const char *rest = descriptor + 1; *rest && *rest != ')';) {
                if (rest != descriptor + 1)
                        fputs(", ", text.out);
                rest = put_type(text.out, rest);
        }
        putc_unlocked(')', text.out);
        return name_end(&text);
}

static void release(jvmtiEnv *jvmti, char *string)
{
        (*jvmti)->Deallocate(jvmti, (unsigned char *)string);
}

/* The class is a local reference, which the JVM drops when the event's callback returns. */
static bool find_class(jvmtiEnv *jvmti, jmethodID method, jclass *ret_class, char **ret_signature)
{
        return (*jvmti)->GetMethodDeclaringClass(jvmti, method, ret_class) == JVMTI_ERROR_NONE &&
               (*jvmti)->GetClassSignature(jvmti, *ret_class, ret_signature, NULL) ==
                       JVMTI_ERROR_NONE;
}

char *names_member(jvmtiEnv *jvmti, const char *class_signature, jmethodID method)
{
        char *name, *descriptor;

        if ((*jvmti)->GetMethodName(jvmti, method, &name, &descriptor, NULL) != JVMTI_ERROR_NONE)
                return NULL;

        char *result = format_method(class_signature, name, descriptor);
        release(jvmti, name);
        release(jvmti, descriptor);
        return result;
}

char *names_method(jvmtiEnv *jvmti, jmethodID method)
{
        char *signature;
        jclass class;

        if (!find_class(jvmti, method, &class, &signature))
                return NULL;

        char *result = names_member(jvmti, signature, method);
        release(jvmti, signature);
        return result;
}

char *names_class_file(jvmtiEnv *jvmti, jclass class, const char *signature)
{
        char *file = NULL, *result = NULL;
        struct name path;

        if ((*jvmti)->GetSourceFileName(jvmti, class, &file) == JVMTI_ERROR_NONE &&
            name_begin(&path)) {
                const char *package_end = strrchr(signature, '/');

                if (package_end)
                        put_range(path.out, signature + 1, package_end + 1);
                put_range(path.out, file, strchr(file, '\0'));
                result = name_end(&path);
        }
        release(jvmti, file);
        return result;
}

char *names_source_file(jvmtiEnv *jvmti, jmethodID method)
{
        char *signature;
        jclass class;

        if (!find_class(jvmti, method, &class, &signature))
                return NULL;

        char *result = names_class_file(jvmti, class, signature);
        release(jvmti, signature);
        return result;
}
