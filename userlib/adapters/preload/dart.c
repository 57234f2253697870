/* SPDX-License-Identifier: MIT */
/*
 * Dart's jitdump comes with a file for each function, so its perf map is used. The flag is set in
 * place: a program would see an argument, and might pass it to its children.
 */
#include <malloc.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "daemon.h"
#include "loaded.h"
#include "perf-map.h"
#include "runtime.h"
#include "segments.h"

#define IS_FLAG_SET "Dart_IsVMFlagSet"
#define FLAG "generate_perf_events_symbols"
#define FLAG_SYMBOL "_ZN4dart33FLAG_" FLAG "E"
#define RECORD_WORDS 5 /* of the VM's record of a flag, from its name on */

typedef bool is_set_function(const char *name);

/* The VM confirms that it was the flag, so no layout is taken on trust. */
static bool try_to_set(bool *flag, is_set_function *is_set)
{
        if (!flag || *(const char *)flag != 0)
                return false;
        *flag = true;
        if (is_set(FLAG))
                return true;
        *flag = false;
        return false;
}

static bool is_flags_name(const struct segments *vm, const char *text)
{
        return (segments_protection(vm, text) & segments_protection(vm, text + strlen(FLAG)) &
                PROT_READ) &&
               memcmp(text, FLAG, sizeof(FLAG)) == 0;
}

/* Dart 3 exports no flag. By now its constructors have put a record of each on the small heap. */
static bool set_by_record(is_set_function *is_set)
{
        void **end = sbrk(0), **start = end - mallinfo2().arena / sizeof(*end);
        size_t size = (size_t)(end - start) * sizeof(*end);
        struct segments vm;

        /* This fails unless all of it is mapped, as when malloc() has had to go elsewhere. */
        size_t lead = (uintptr_t)start % (size_t)getpagesize();
        if (msync((char *)start - lead, size + lead, MS_ASYNC) < 0)
                return false;

        segments_read(is_set, &vm);
        for (void **word = start; word + RECORD_WORDS <= end; word++) {
                if (!is_flags_name(&vm, *word))
                        continue;
                for (size_t i = 1; i < RECORD_WORDS; i++)
                        if ((segments_protection(&vm, word[i]) & PROT_WRITE) &&
                            try_to_set(word[i], is_set))
                                return true;
        }
        return false;
}

static void switch_on(struct command *command)
{
        bool (*is_precompiled)(void) = loaded_symbol("Dart_IsPrecompiledRuntime");
        is_set_function *is_set = loaded_symbol(IS_FLAG_SET);

        if (!is_precompiled || is_precompiled() || !daemon_may_serve() ||
            command_has_word(command, PATTERNS("--generate[-_]perf[-_]events[-_]symbols*")))
                return;
        if (try_to_set(loaded_symbol(FLAG_SYMBOL), is_set) || set_by_record(is_set))
                perf_map_claim();
}

const struct runtime preload_dart = {
        .symbol = IS_FLAG_SET,
        .switch_on = switch_on,
};
