/* SPDX-License-Identifier: MIT */
#pragma once

#include <pthread.h>

/* With all signals blocked: those are for the main thread, which passes them on. */
int thread_start(pthread_t *ret_thread, void *(*run)(void *), void *userdata);
