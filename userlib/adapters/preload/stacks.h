/* SPDX-License-Identifier: MIT */
/* Deep stacks, for a runtime whose switch moves its recursion from the heap to the stack. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

typedef int create_function(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);

/*
 * Asks for them, before main(). They take address space, and memory only as they are used. The main
 * thread calls `on_shrunk` whenever its stack has become smaller.
 */
void stacks_deepen(void (*on_shrunk)(void));

/* Gives address space back, after the program has changed a resource limit. */
void stacks_follow_limits(void);

/* Moves the main thread to its deep stack, if it has one, and there runs `function` and exits. */
void stacks_run_main(int (*function)(void));

/* Corrects the C library's idea of a thread's stack, by which a runtime sets its own limits. */
void stacks_describe(pthread_t thread, pthread_attr_t *attributes);

/* Returns whether it made the thread, with a deep stack. */
bool stacks_create_thread(create_function *create, pthread_t *thread, const pthread_attr_t *given,
                          void *(*start)(void *), void *argument);
