/* SPDX-License-Identifier: MIT */
/* Gets between the loading of a runtime's library and its first use. */
#pragma once

/* Before main(). */
void libraries_watch(void);
