/* SPDX-License-Identifier: MIT */
#pragma once

/* If opcache is there, has its JIT report to our collector. That must be before PHP starts it. */
void php_notice_library(void);
