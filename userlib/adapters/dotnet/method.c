/* SPDX-License-Identifier: MIT */
#include "method.h"
#include "adapters/agent/name.h"
#include "dotnet.h"

#define FLAG_JITTED 0x8
#define TIER(flags) ((flags) >> 7 & 7)
#define MAP_CUT_AT 7000 /* entries, so that an event fits in 64 KiB */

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

struct il_map method_parse_map(struct payload payload)
{
        struct __attribute__((packed)) {
                uint64_t method_id, code_version;
                uint8_t extent;
                uint16_t count;
        } head;
        struct __attribute__((packed)) {
                uint16_t runtime;
                uint64_t il_version; /* from .NET 7 on */
        } tail;
        struct il_map map;

        if (!payload_read(&payload, &head, sizeof(head)) || head.count >= MAP_CUT_AT ||
            !payload_take(&payload, head.count * sizeof(uint32_t), &map.il_offsets) ||
            !payload_take(&payload, head.count * sizeof(uint32_t), &map.starts) ||
            !payload_read(&payload, &tail, sizeof(tail)) || tail.il_version != 0)
                return (struct il_map){ 0 };

        map.method_id = head.method_id;
        map.count = head.count;
        return map;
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
