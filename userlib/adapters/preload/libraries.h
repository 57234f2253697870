/* SPDX-License-Identifier: MIT */
/* Gets between the loading of a runtime's library and its first use. */
#pragma once

/* As any library starts, ours too. */
void libraries_on_start(void);

/* Before main(). */
void libraries_watch(void);

/* Lets the runtimes' stand_in see that library's calls of dlsym(), as loaded_redirect_imports(). */
void libraries_watch_lookups(const char *library);
