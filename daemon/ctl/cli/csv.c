/* SPDX-License-Identifier: MIT */
#include "ctl/cli/csv.h"

#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"

void csv_text(const char *text)
{
        CLEANUP(freep) char *safe = allocated(text_escape(text));
        char first = safe[strspn(safe, " ")];
        bool is_formula = first && strchr("=+-@", first);

        /* Many spreadsheets also split at semicolons. */
        if (!is_formula && !strpbrk(safe, ",;\"")) {
                fputs_unlocked(safe, stdout);
                return;
        }

        fputs_unlocked(is_formula ? "\"'" : "\"", stdout);
        for (const char *c = safe; *c; c++) {
                if (*c == '"')
                        putchar_unlocked('"');
                putchar_unlocked(*c);
        }
        putchar_unlocked('"');
}

/* printf() would take a third of the time for a large capture. */
static inline void print_digits(uint64_t number, unsigned base, size_t at_least)
{
        char digits[20], *first = digits + sizeof(digits);

        for (; number > 0 || at_least > 0; number /= base, at_least -= at_least > 0)
                *--first = "0123456789abcdef"[number % base];
        while (first < digits + sizeof(digits))
                putchar_unlocked(*first++);
}

void csv_count(uint64_t count)
{
        print_digits(count, 10, 1);
}

void csv_seconds(uint64_t ns)
{
        print_digits(ns / NS_PER_S, 10, 1);
        putchar_unlocked('.');
        print_digits(ns % NS_PER_S, 10, 9);
}

void csv_address(uint64_t address)
{
        fputs_unlocked("0x", stdout);
        print_digits(address, 16, 1);
}
