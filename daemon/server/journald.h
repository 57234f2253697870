/* SPDX-License-Identifier: MIT */
#pragma once

/* If standard error is the journal, the log speaks its own protocol instead, which has fields. */
void journald_take_log(void);
