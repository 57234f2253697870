/* SPDX-License-Identifier: MIT */
/*
 * Runs its arguments as a script of timer calls, and prints a line of JSON for each result. A
 * timer's role is its first letter: c, p, r for a callback, or any other.
 *
 *   +NAME start   -NAME stop   ?NAME read this thread   *NAME read all   ( ... ) in a new thread
 */
#include <assert.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <jitdump-timer.h>

#define RACERS 4
#define LAPS 50000

static struct jitdump *handle;

static int create(const char *name, struct jitdump_timer **ret)
{
        static const char roles[] = "cpr";
        const char *role = *name ? strchr(roles, *name) : NULL;

        return jitdump_timer_create(name, role ? role - roles + 1 : JITDUMP_TIMER_OTHER, ret);
}

static struct jitdump_timer *timer_named(const char *name)
{
        struct jitdump_timer *timer;

        create(name, &timer);
        return timer;
}

static void print_reading(const char *name, enum jitdump_timer_scope scope)
{
        struct jitdump_timer_reading reading = { .size = sizeof(reading) };

        assert(jitdump_timer_read(timer_named(name), scope, &reading) == 0);
        printf("{\"count\": %" PRIu64 ", \"total\": %" PRIu64 ", \"max\": %" PRIu64
               ", \"runtime\": %" PRIu64 ", \"seconds\": %.9f, \"clock\": %u}\n",
               reading.count, reading.total_cycles, reading.max_cycles, reading.runtime_cycles,
               reading.total_seconds, reading.clock);
}

static void print_now(void)
{
        struct timespec now;

        clock_gettime(CLOCK_MONOTONIC, &now);
        printf("%lld.%09ld\n", (long long)now.tv_sec, now.tv_nsec);
}

static void print_compile_ns(void)
{
        struct jitdump_statistics statistics = { .size = sizeof(statistics) };
        int r = jitdump_timers_fill_statistics(&statistics);

        printf("%" PRId64 "\n", r < 0 ? r : (int64_t)statistics.compile_ns);
}

static void *run_laps(void *unused)
{
        struct jitdump_timer *timer = timer_named("lap");
        uint64_t *total = calloc(1, sizeof(*total));

        for (int i = 0; i < LAPS; i++) {
                jitdump_timer_start(timer);
                *total += jitdump_timer_stop(timer);
        }
        return total;
}

static void race(void)
{
        pthread_t threads[RACERS];
        uint64_t sum = 0;

        for (int i = 0; i < RACERS; i++)
                assert(pthread_create(&threads[i], NULL, run_laps, NULL) == 0);
        for (int i = 0; i < RACERS; i++) {
                void *total;

                pthread_join(threads[i], &total);
                sum += *(uint64_t *)total;
                free(total);
        }
        printf("%" PRIu64 "\n", sum);
}

/* The rest of the script runs in the child. */
static void go_on_in_child(void)
{
        int status;
        pid_t child = fork();

        if (child == 0) {
                printf("%d\n", getpid());
                return;
        }
        assert(waitpid(child, &status, 0) == child);
        _exit(status != 0);
}

static void *run(void *script);

static void run_word(const char *word)
{
        struct jitdump_timer *timer;

        if (*word == '+')
                jitdump_timer_start(timer_named(word + 1));
        else if (*word == '-')
                printf("%" PRIu64 "\n", jitdump_timer_stop(timer_named(word + 1)));
        else if (*word == '?' || *word == '*')
                print_reading(word + 1, *word == '*');
        else if (*word == '=')
                printf("%d\n", create(word + 1, &timer));
        else if (*word == '!')
                printf("%d\n", jitdump_timer_create(word + 1, JITDUMP_TIMER_OTHER, &timer));
        else if (!strcmp(word, "on") || !strcmp(word, "off"))
                assert(jitdump_timers_enable(!strcmp(word, "on")) == 0);
        else if (!strcmp(word, "nap"))
                usleep(20000);
        else if (!strcmp(word, "now"))
                print_now();
        else if (!strcmp(word, "race"))
                race();
        else if (!strcmp(word, "fork"))
                go_on_in_child();
        else if (!strcmp(word, "open"))
                jitdump_open(&(struct jitdump_options){ .size = sizeof(struct jitdump_options),
                                                        .ring_bytes = 65536,
                                                        .wait_ms = 10000 },
                             &handle);
        else if (!strcmp(word, "report"))
                assert(jitdump_timers_report(handle) == 0);
        else if (!strcmp(word, "flush"))
                assert(jitdump_flush(handle, -1) == 0);
        else if (!strcmp(word, "try-report"))
                printf("%d\n", jitdump_timers_report(handle));
        else if (!strcmp(word, "try-flush"))
                printf("%d\n", jitdump_flush(handle, 0));
        else if (!strcmp(word, "fill"))
                print_compile_ns();
        else if (!strcmp(word, "poll"))
                jitdump_poll(handle);
        else if (!strcmp(word, "close"))
                jitdump_close(handle);
        else
                abort();
}

/* Returns where it stopped. */
static void *run(void *script)
{
        char **word = script;

        for (; *word && strcmp(*word, ")") != 0; word++) {
                pthread_t thread;
                void *end;

                if (strcmp(*word, "(") != 0) {
                        run_word(*word);
                        continue;
                }
                assert(pthread_create(&thread, NULL, run, word + 1) == 0);
                pthread_join(thread, &end);
                word = end;
        }
        return word;
}

int main(int argc, char **argv)
{
        setlinebuf(stdout);
        run(argv + 1);
        /* As after a crash: no handler runs. */
        _exit(0);
}
