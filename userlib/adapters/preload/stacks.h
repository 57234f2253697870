/* SPDX-License-Identifier: MIT */
/* Deep stacks, for a runtime whose switch moves its recursion from the heap to the stack. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

/* Asks for them, before main(). They take address space, and memory only as they are used. */
void stacks_deepen(void);

/* Moves the main thread to its deep stack, if it has one, and there runs `function` and exits. */
void stacks_run_main(int (*function)(void));

/* Corrects the C library's idea of a thread's stack, by which a runtime sets its own limits. */
void stacks_describe(pthread_t thread, pthread_attr_t *attributes);

/* Whether a new thread is to have `ret_deep` instead. That copy is not to be destroyed. */
bool stacks_deepen_thread(const pthread_attr_t *given, pthread_attr_t *ret_deep);
