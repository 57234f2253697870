/* SPDX-License-Identifier: MIT */
#include "method.h"
#include "adapters/agent/name.h"
#include "dotnet.h"

#define FLAG_JITTED 0x8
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

static void put_utf16(FILE *out, struct utf16 text)
{
        for (size_t i = 0; i < text.length; i++)
                i += name_put_utf16(out, utf16_at(text, i), utf16_at(text, i + 1));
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

char *method_name(const struct method *method)
{
        const char *tier = method->flags & FLAG_JITTED ? dotnet_tiers[TIER(method->flags)]
                                                       : DOTNET_PRECOMPILED;
        struct utf16 result, parameters;
        struct name name;

        if (!name_begin(&name))
                return NULL;
        split_signature(method->signature, &result, &parameters);

        put_utf16(name.out, result);
        fputc('[', name.out);
        put_utf16(name.out, method->assembly);
        fputs("] ", name.out);
        put_utf16(name.out, method->type);
        fputs("::", name.out);
        put_utf16(name.out, method->name);
        put_utf16(name.out, parameters);
        fprintf(name.out, "[%s]", tier ?: "Unknown");
        return name_end(&name);
}
