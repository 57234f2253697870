/* SPDX-License-Identifier: MIT */
#include "thread.h"

#include <pthread.h>
#include <signal.h>

/* musl's default of 128 KiB is too little for a thread that calls into a runtime. */
#define STACK_SIZE_MIN (1 << 20)

bool thread_start(void *(*run)(void *unused))
{
        sigset_t all, before;
        pthread_attr_t attributes;
        pthread_t thread;
        size_t size;

        pthread_attr_init(&attributes);
        if (pthread_attr_getstacksize(&attributes, &size) == 0 && size < STACK_SIZE_MIN)
                pthread_attr_setstacksize(&attributes, STACK_SIZE_MIN);
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &before);
        bool started = pthread_create(&thread, &attributes, run, NULL) == 0;
        pthread_sigmask(SIG_SETMASK, &before, NULL);
        pthread_attr_destroy(&attributes);
        if (started)
                pthread_detach(thread);
        return started;
}
