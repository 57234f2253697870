/* SPDX-License-Identifier: MIT */
/* A method is one compilation: a function as it was loaded, through all its moves and patches. */
#pragma once

#include "adapters/jvm/frame.h"
#include "store/history.h"
#include "store/statistics.h"

struct method {
        const struct version *first;
        const struct version *last;
};

struct method_list {
        struct method *methods; /* in the order in which they were stored */
        size_t n_methods;
        const struct version *versions; /* the history's */
        uint32_t *successors; /* for each of those, the index of its method's next, or 0; may be
                                 NULL */
};

/* It logs its failure. */
int method_list_init(struct method_list *list, const struct history *history);
void method_list_deinit(struct method_list *list);

/* The version that a method was moved or patched into, or NULL. */
static inline const struct version *method_list_next(const struct method_list *list,
                                                     const struct version *version)
{
        uint32_t next = list->successors ? list->successors[version - list->versions] : 0;

        return next ? &list->versions[next] : NULL;
}

/* Warns if records were lost or torn, so that methods may be missing. */
void method_warn_of_losses(const struct history *history);

struct method_facts {
        struct function function; /* its first version */
        /* With the level that its name shows, and the times that its cycles amount to. */
        struct statistics statistics;
        struct hotspot_frame hotspot; /* zeroed unless a JVM has told which compile it is */
};

/* For that member. */
struct hotspot_frame method_hotspot(const struct history *history, const struct function *function);

int method_read(const struct method *method, const struct history *history,
                struct method_facts *ret_facts);

/* From its load to its end or the capture's, in nanoseconds. False if it has no known end. */
bool method_lifetime(const struct method *method, const struct history *history, uint64_t *ret_ns);
