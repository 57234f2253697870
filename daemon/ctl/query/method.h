/* SPDX-License-Identifier: MIT */
/* A method is one compilation: a function as it was loaded, through all its moves and patches. */
#pragma once

#include "store/history.h"
#include "store/statistics.h"

struct method {
        const struct version *first;
        const struct version *last;
};

struct method_list {
        struct method *methods; /* in the order in which they were stored */
        size_t n_methods;
};

/* It logs its failure. */
int method_list_init(struct method_list *list, const struct history *history);
void method_list_deinit(struct method_list *list);

/* Warns if records were lost or torn, so that methods may be missing. */
void method_warn_of_losses(const struct history *history);

struct method_facts {
        struct function function; /* its first version */
        /* With the level that its name shows, and the times that its cycles amount to. */
        struct statistics statistics;
};

int method_read(const struct method *method, const struct history *history,
                struct method_facts *ret_facts);

/* From its load to its end or the capture's, in nanoseconds. False if it has no known end. */
bool method_lifetime(const struct method *method, const struct history *history, uint64_t *ret_ns);
