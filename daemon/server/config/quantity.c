/* SPDX-License-Identifier: MIT */
#include "server/config/quantity.h"

#include <stdlib.h>
#include <string.h>

#include "base/macro.h"
#include "base/text.h"

#define DIGITS "0123456789"
#define PERCENT_SCALE 1000000

/* Leaves room to add a few without overflow. */
#define QUANTITY_MAX (UINT64_C(1) << 62)

struct unit {
        const char *names[4];
        uint64_t factor;
};

static const struct unit byte_units[] = {
        { { "", "B" }, 1 },
        { { "K", "KiB" }, KIB },
        { { "M", "MiB" }, MIB },
        { { "G", "GiB" }, GIB },
        { { "T", "TiB" }, 1024 * GIB },
        { { "kB" }, UINT64_C(1000) },
        { { "MB" }, UINT64_C(1000000) },
        { { "GB" }, UINT64_C(1000000000) },
        { { "TB" }, UINT64_C(1000000000000) },
};

/* No "m", which is a minute to some and a month to others. */
static const struct unit age_units[] = {
        { { "s", "sec", "second", "seconds" }, NS_PER_S },
        { { "min", "minute", "minutes" }, 60 * NS_PER_S },
        { { "h", "hour", "hours" }, 3600 * NS_PER_S },
        { { "d", "day", "days" }, 86400 * NS_PER_S },
        { { "w", "week", "weeks" }, 604800 * NS_PER_S },
};

static uint64_t find_factor(const char *name, const struct unit *units, size_t n_units)
{
        for (size_t i = 0; i < n_units; i++)
                for (size_t j = 0; j < N_ELEMENTS(units->names) && units[i].names[j]; j++)
                        if (strcasecmp(name, units[i].names[j]) == 0)
                                return units[i].factor;
        return 0;
}

static int parse(const char *text, const struct unit *units, size_t n_units, uint64_t *ret_value)
{
        size_t length = strspn(text, DIGITS ".");
        char *end;
        long double number = strtold(text, &end);

        if (length == 0 || end != text + length)
                return -EINVAL;

        uint64_t factor = find_factor(end + strspn(end, " "), units, n_units);
        if (factor == 0)
                return -EINVAL;
        if (number * factor > QUANTITY_MAX)
                return -ERANGE;
        *ret_value = (uint64_t)(number * factor + 0.5L);
        return 0;
}

int quantity_parse_count(const char *text, uint64_t *ret_count)
{
        return text_parse_count(text, ret_count) ?: *ret_count > QUANTITY_MAX ? -ERANGE : 0;
}

int quantity_parse_bytes(const char *text, uint64_t *ret_bytes)
{
        return parse(text, byte_units, N_ELEMENTS(byte_units), ret_bytes);
}

int quantity_parse_space(const char *text, struct space *ret_space)
{
        uint64_t value;

        if (parse(text, &(struct unit){ { "%" }, PERCENT_SCALE }, 1, &value) == 0) {
                if (value > 100 * (uint64_t)PERCENT_SCALE)
                        return -ERANGE;
                *ret_space = (struct space){ QUANTITY_MAX, (double)value / PERCENT_SCALE };
                return 0;
        }

        int r = quantity_parse_bytes(text, &value);
        if (r == 0)
                *ret_space = (struct space){ value, 100 };
        return r;
}

int quantity_parse_age(const char *text, uint64_t *ret_ns)
{
        return parse(strcmp(text, "0") == 0 ? "0s" : text, age_units, N_ELEMENTS(age_units),
                     ret_ns);
}

uint64_t space_in_bytes(struct space space, uint64_t file_system_size)
{
        /* This runs several times for each record, so long double would be too slow. */
        double share = (double)file_system_size * space.percent / 100;

        return share < (double)space.bytes ? (uint64_t)share : space.bytes;
}
