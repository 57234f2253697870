/* SPDX-License-Identifier: MIT */
#include "ctl/runtimes/runtime.h"

const struct runtime runtime_php = {
        .name = "php",
        .title = "PHP",
        .files = { "php?(-cgi|-fpm)*([0-9.])", "libphp*([0-9.])so", "opcache.so" },
        .proviso = "its JIT must be on (opcache.jit, opcache.jit_buffer_size, opcache.enable_cli), "
                   "which jitdumpctl leaves to you",
        .arguments = ARGUMENTS_MAY_BE_A_TITLE,
        .variables = { "PHP_INI_SCAN_DIR" }, /* only as the user has it */
};
