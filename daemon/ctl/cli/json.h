/* SPDX-License-Identifier: MIT */
/* Reading JSON whose keys may be absent: a missing value, or object, is NULL, 0 or false. */
#pragma once

#include <json-c/json.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/cleanup.h"

/* How all JSON is printed. */
#define JSON_STYLE                                                                                 \
        (JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE)

DEFINE_CLEANUP(json_object *, json_object_put)

static inline json_object *json_member(const json_object *object, const char *key)
{
        return json_object_object_get(object, key);
}

static inline const char *json_text(const json_object *object, const char *key)
{
        return json_object_get_string(json_member(object, key));
}

static inline uint64_t json_count(const json_object *object, const char *key)
{
        return json_object_get_uint64(json_member(object, key));
}

static inline bool json_flag(const json_object *object, const char *key)
{
        return json_object_get_boolean(json_member(object, key));
}

/* An element of an array of strings; NULL past its end. */
static inline const char *json_text_at(const json_object *array, size_t index)
{
        if (!json_object_is_type(array, json_type_array))
                return NULL;
        return json_object_get_string(json_object_array_get_idx(array, index));
}
