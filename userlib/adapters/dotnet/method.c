/* SPDX-License-Identifier: MIT */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "jitdump.h"
#include "method.h"

#define FLAG_JITTED 0x8
#define TOKEN_ROW(token) ((token)&0xffffff)
#define TIER(flags) ((flags) >> 7 & 7)

static bool take_names(struct payload *payload, struct method *method)
{
        return payload_take_string(payload, &method->type) &&
               payload_take_string(payload, &method->name) &&
               payload_take_string(payload, &method->signature);
}

bool method_parse(struct method *method, struct payload payload)
{
        struct __attribute__((packed)) {
                uint64_t id, module, address;
                uint32_t size, token, flags;
        } head;

        if (!payload_read(&payload, &head, sizeof(head)))
                return false;

        *method = (struct method){
                .id = head.id,
                .module = head.module,
                .address = (const void *)head.address,
                .size = head.size,
                .token = head.token,
                .flags = head.flags,
        };
        return take_names(&payload, method);
}

bool method_parse_entry_point(struct method *method, struct payload payload)
{
        uint64_t address;

        *method = (struct method){ 0 };
        if (!payload_read(&payload, &method->id, sizeof(method->id)) ||
            !take_names(&payload, method) || !payload_read(&payload, &address, sizeof(address)))
                return false;

        method->address = (const void *)address;
        return address != 0; /* 0: the method has no precompiled code */
}

uint32_t method_index(const struct method *method)
{
        return TOKEN_ROW(method->token) != 0 ? method->token : 0;
}

/* Not iconv(): it loads modules, which a container may lack, under locks of the runtime. */
static void put_utf16(FILE *out, struct utf16 text)
{
        for (size_t i = 0; i < text.length; i++) {
                char32_t c = utf16_at(text, i);

                if ((c & 0xfc00) == 0xd800 && (utf16_at(text, i + 1) & 0xfc00) == 0xdc00)
                        c = 0x10000 + ((c & 0x3ff) << 10 | (utf16_at(text, ++i) & 0x3ff));
                else if ((c & 0xf800) == 0xd800)
                        c = 0xfffd;

                static const uint8_t leads[] = { 0, 0xc0, 0xe0, 0xf0 };
                int more = (c >= 0x80) + (c >= 0x800) + (c >= 0x10000);

                fputc((int)(leads[more] | c >> 6 * more), out);
                while (more-- > 0)
                        fputc((int)(0x80 | (c >> 6 * more & 0x3f)), out);
        }
}

/* An event's signature has two spaces where the name would stand: `void  (int32)`. */
static void split_signature(struct utf16 signature, struct utf16 *ret_result,
                            struct utf16 *ret_parameters)
{
        *ret_result = (struct utf16){ signature.data, 0 };
        *ret_parameters = signature;

        for (size_t i = 0; i + 2 < signature.length; i++) {
                if (utf16_at(signature, i) == ' ' && utf16_at(signature, i + 1) == ' ') {
                        ret_result->length = i + 1;
                        ret_parameters->data += (i + 2) * sizeof(char16_t);
                        ret_parameters->length -= i + 2;
                        return;
                }
        }
}

static const char *tier_name(uint32_t flags)
{
        static const char *const tiers[] = {
                "Unknown",          "MinOptJitted",
                "Optimized",        "QuickJitted",
                "OptimizedTier1",   "OptimizedTier1OSR",
                "InstrumentedTier", "InstrumentedTierOptimized",
        };

        return flags & FLAG_JITTED ? tiers[TIER(flags)] : "PreJIT";
}

static void put_method(FILE *out, const struct method *method)
{
        struct utf16 result, parameters;

        split_signature(method->signature, &result, &parameters);

        put_utf16(out, result);
        fputc('[', out);
        put_utf16(out, method->assembly);
        fputs("] ", out);
        put_utf16(out, method->type);
        fputs("::", out);
        put_utf16(out, method->name);
        put_utf16(out, parameters);
        fprintf(out, "[%s]", tier_name(method->flags));
}

char *method_name(const struct method *method)
{
        char *name = NULL;
        size_t length;

        FILE *out = open_memstream(&name, &length);
        if (!out)
                return NULL;

        put_method(out, method);
        if (fclose(out) != 0 || !name) {
                free(name);
                return NULL;
        }

        /* Nested generics have no limit. Cut between two characters. */
        if (length > JITDUMP_NAME_MAX) {
                for (length = JITDUMP_NAME_MAX; (name[length] & 0xc0) == 0x80;)
                        length--;
                name[length] = '\0';
        }
        return name;
}
