/* SPDX-License-Identifier: MIT */
/*
 * Makes untrusted bytes safe for a terminal, a log, JSON and the readers of a dump: each byte of a
 * control character or of malformed UTF-8 becomes \xNN. Safe text is left as it is.
 */
#pragma once

#include "base/buffer.h"
#include "base/macro.h"

/* Appends no NUL. */
void text_append_escaped(struct buffer *buffer, const char *text, size_t size);

/* Appends `word` so that a shell reads it as one, quoted if need be. No NUL, and no escapes. */
void text_append_shell_word(struct buffer *buffer, const char *word);

/* The same as a new string, or NULL. */
char *text_shell_word(const char *word);

/* Returns a new string, or NULL. */
char *text_escape(const char *text);

/* asprintf(), with NULL for failure. It escapes nothing. */
char *text_format(const char *format, ...) PRINTF(1, 2);

/* snprintf() into `size` bytes that last until the end of the enclosing block. */
#define TEXT_PRINT(size, ...) text_print((char[size]){ 0 }, size, __VA_ARGS__)
char *text_print(char *text, size_t size, const char *format, ...) PRINTF(3, 4);

/* False if `text` is NULL. */
bool text_has_prefix(const char *text, const char *prefix);

/* Decimal digits, and after them at most spaces. Fails with -EINVAL or -ERANGE. */
int text_parse_count(const char *text, uint64_t *ret_count);

/* Takes a number from the front, with any spaces after it. Nothing at all is 0. */
bool text_take_seconds(const char **text, uint64_t *ret_ns);
