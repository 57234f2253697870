/* SPDX-License-Identifier: MIT */
#include "ctl/process/thread.h"

#include <signal.h>

int thread_start(pthread_t *ret_thread, void *(*run)(void *), void *userdata)
{
        pthread_attr_t attributes;
        sigset_t all;

        sigfillset(&all);
        pthread_attr_init(&attributes);
        int error = pthread_attr_setsigmask_np(&attributes, &all)
                            ?: pthread_create(ret_thread, &attributes, run, userdata);
        pthread_attr_destroy(&attributes);
        return -error;
}
