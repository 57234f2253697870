/* SPDX-License-Identifier: MIT */
/* The descriptor of a stock runtime. Each is runtime_NAME, in NAME.c. Most members are optional. */
#pragma once

#include "base/bytes.h"
#include "ctl/process/target.h"
#include "ctl/runtimes/adapters.h"
#include "ctl/runtimes/setup.h"

struct tier_mark {
        const char *tier; /* or NULL */
        bool interpreted; /* the code only stands for a function that an interpreter runs */
        size_t at, size;  /* the part of the name in which a function's tiers differ */
};

struct runtime {
        const char *name;  /* as captures have it */
        const char *title; /* for a sentence: "a JVM" */

        /* Recognising it: extended patterns for the program, or for the library that it is in. */
        const char *files[4]; /* up to a NULL */
        const char *launcher; /* the command that loads that library */

        /* Advice, as clauses. The first tells from its file why nothing can capture it, or is NULL.
         */
        const char *(*find_obstacle)(const char *file);
        /* Whether the process of this title is one of its helpers, which never compile. */
        bool (*is_helper)(const char *title);
        const char *musl_obstacle; /* why nothing can capture it on musl, or NULL */
        const char *proviso;       /* what else the user must see to */
        bool starts_with_code;     /* it has something to report as soon as it has JIT memory */
        bool has_stack_switch; /* our stacks of it lack something unless it is started for them */
        bool only_call_stacks; /* it is left alone unless those are wanted */
        bool by_perf_map;      /* so its captures have only what such a map says */
        enum {
                ARGUMENTS_KEPT,
                ARGUMENTS_MAY_BE_A_TITLE, /* a program may write over them */
                ARGUMENTS_GONE,           /* they were a launcher's */
        } arguments;

        /* Its own file among the adapters, as it is called for glibc. */
        const char *adapter;

        /* Why a process under `run` may lack that file, as a clause. */
        const char *why_no_adapter;

        /*
         * Switches it on at launch, with its call stacks if those are wanted, by setting some of
         * `variables`. It is given its adapter's path. The preload adapter needs none of this.
         */
        void (*switch_on)(struct setup *setup, const char *adapter);
        const char *variables[4]; /* up to a NULL */

        /* Attaching. These two log their failures. The first changes nothing in the target. */
        int (*check_attach)(const struct target *target);
        /*
         * Has the target load `agent`, its path to the adapter, and pass it `argument`, which is
         * ASCII and under 128 bytes. If the target has it loaded already, the file may be gone, and
         * `agent` is a bare name. Runs in a child with the target's uid and gid, and may block.
         */
        int (*load_agent)(const struct target *target, const char *agent, const char *argument);
        const char *stays_loaded;
        const char *call_stacks_option; /* has its agent report what call stacks need; or NULL */
        /* What its call stacks will lack if we or perf unwind them, with the remedy; or NULL. */
        const char *(*stack_warning)(const struct target *target, bool unwound);

        /* What it marks in a function's name; zeros if the name is not in its style. */
        struct tier_mark (*find_tier)(struct bytes name);
};
