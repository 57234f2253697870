/* SPDX-License-Identifier: MIT */
/*
 * What facts mean. The model is a process's addresses at one instant, and applying a fact takes it
 * to the next. The daemon keeps one for each live capture, and a reader replays a capture through
 * one. Each address has a function, or is in a gap and so unknown, or has nothing.
 *
 * A name ends, whole, when its function is unloaded or moved, or when a load, an unmap or a gap
 * touches any part of it. A gap ends only where it is loaded or unmapped, once its window is over.
 *
 * Facts are applied in time order. One that is late leaves alone what came after it.
 */
#pragma once

#include "base/rangemap.h"
#include "model/fact.h"

/* A range's `time` is a function's beginning, the end of a gap's window, or a region's kind. */
enum layer {
        LAYER_FUNCTIONS,
        LAYER_GAPS,
        LAYER_REGIONS,
        LAYER_COUNT,
};

/* Hears of each range that comes or goes. A patch ends one function's range and begins another. */
struct model_observer {
        /* Sets the range's `value`. That of a moved or patched function is still its former one. */
        int (*began)(void *userdata, enum layer layer, struct range *range,
                     const struct fact *fact);
        void (*ended)(void *userdata, enum layer layer, const struct range *range, uint64_t time);
};

/* Empty but for the observer. */
struct model {
        const struct model_observer *observer;
        void *userdata;
        struct rangemap layers[LAYER_COUNT];
};

void model_deinit(struct model *model);

/* Fails with -ENOENT for a move or patch of an address that is known to have no such function. */
int model_apply(struct model *model, const struct fact *fact);

/* The function that a move, patch or unload would be about, or NULL. */
const struct range *model_subject(const struct model *model, const struct fact *fact);

/* How many bytes a move can take to its target. 0 if nothing is there to move. */
uint64_t model_move_size(const struct model *model, const struct fact *move);

/* Whether there is a function or a gap. */
bool model_has_code(const struct model *model, uint64_t start, uint64_t end);
