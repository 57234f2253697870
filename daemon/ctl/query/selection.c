/* SPDX-License-Identifier: MIT */
#include "ctl/query/selection.h"

#include <ctype.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/macro.h"
#include "ctl/query/candidates.h"
#include "ctl/query/instant.h"
#include "ctl/query/method.h"
#include "ctl/runtimes/runtimes.h"
#include "store/versions.h"
#include "symbolize/symbols.h"

#define GLOB_CHARACTERS "*?[\\"

struct pattern {
        const char *text;
        char glob_part[64]; /* every name that fits it as a glob has this */
        uint64_t address;
};

static const char *name_of(const struct selection *selection, const struct version *version)
{
        return selection->names[version - selection->history->timeline.versions];
}

/* Skips what is not plain in a glob. Gives up at an escape, and at brackets with more to parse. */
static const char *skip_wildcard(const char *glob)
{
        if (*glob == '*' || *glob == '?')
                return glob + 1;
        if (*glob != '[')
                return "";

        const char *members = glob + 1 + strspn(glob + 1, "!^");
        size_t size = strcspn(members, "[]\\");

        return size > 0 && members[size] == ']' ? members + size + 1 : "";
}

static struct pattern pattern_make(const char *text)
{
        struct pattern pattern = { .text = text };

        for (size_t size; *text; text = skip_wildcard(text + size)) {
                size = strcspn(text, GLOB_CHARACTERS);
                if (size > strlen(pattern.glob_part))
                        snprintf(pattern.glob_part, sizeof(pattern.glob_part), "%.*s", (int)size,
                                 text);
        }
        return pattern;
}

bool selection_parse_address(const char *text, uint64_t *ret_address)
{
        char *end;

        errno = 0;
        *ret_address = strtoull(text, &end, 16);
        return isxdigit((unsigned char)*text) && *end == '\0' && errno == 0;
}

/* Without its 0x it may as well be a part of a name, like "add". */
static bool is_surely_address(const char *text, uint64_t *ret_address)
{
        return selection_parse_address(text, ret_address) && strncasecmp(text, "0x", 2) == 0;
}

static bool can_match(struct pattern *pattern, enum selection_match match)
{
        if (match == MATCH_ADDRESS)
                return selection_parse_address(pattern->text, &pattern->address);
        if (match == MATCH_GLOB)
                return strpbrk(pattern->text, GLOB_CHARACTERS);
        return match <= MATCH_METHOD || !is_surely_address(pattern->text, &pattern->address);
}

static bool is_tier_of(const char *name, const char *method)
{
        struct tier_mark mark = runtimes_find_mark(bytes_of_string(name));
        return mark.size > 0 && strncmp(name, method, mark.at) == 0 &&
               strcmp(name + mark.at + mark.size, method + mark.at) == 0;
}

static bool matches(const struct selection *selection, const struct pattern *pattern,
                    const struct version *version)
{
        const char *name = name_of(selection, version);

        switch (selection->match) {
        case MATCH_EXACT:
                return strcmp(name, pattern->text) == 0;
        case MATCH_METHOD:
                return is_tier_of(name, pattern->text);
        case MATCH_ADDRESS:
                return pattern->address - code_address(selection->history, version->address) <
                       version->size;
        case MATCH_GLOB:
                /* fnmatch() is slow, so it sees few names. */
                return strstr(name, pattern->glob_part) && fnmatch(pattern->text, name, 0) == 0;
        default:
                return strstr(name, pattern->text);
        }
}

static void add_matches(struct selection *selection, const struct pattern *pattern)
{
        const struct timeline *timeline = &selection->history->timeline;

        for (size_t i = 0; i < timeline->n_versions; i++)
                if (!timeline->versions[i].bytecode &&
                    matches(selection, pattern, &timeline->versions[i]))
                        /* NOLINTNEXTLINE(bugprone-sizeof-expression) */
                        XAPPEND(selection->versions, selection->n_versions, &timeline->versions[i]);
}

/* How many ends of `part` lie within a word of `name`, where it fits best. */
static uint64_t count_cut_words(const char *name, const char *part)
{
        size_t size = strlen(part);
        uint64_t fewest = 2;

        for (const char *at = name; *at && (at = strstr(at, part)); at++)
                fewest = min_u64(fewest, (at > name && isalnum((unsigned char)at[-1])) +
                                                 (isalnum((unsigned char)at[size]) != 0));
        return fewest;
}

static int require_one_name(const struct selection *selection)
{
        const char *part = selection->text;
        struct candidates candidates = { 0 };

        for (size_t i = 0; i < selection->n_versions; i++) {
                const struct version *version = selection->versions[i];
                const char *name = name_of(selection, version);
                uint64_t distance = count_cut_words(name, part) << 32 | (uint32_t)strlen(name);

                candidates_offer(&candidates,
                                 (struct candidate){ name, version->address, distance });
        }
        if (candidates.count == 1)
                return 0;

        log_error("'%s' is ambiguous: it is a part of several names in %s", part,
                  selection->history->path);
        candidates_log(&candidates);
        return -ENOTUNIQ;
}

static int explain_no_match(const struct selection *selection)
{
        const struct history *history = selection->history;
        struct candidates candidates = { 0 };
        uint64_t address;

        if (is_surely_address(selection->text, &address)) {
                log_error("no function was ever at 0x%" PRIx64 " in %s", address, history->path);
                candidates_offer_neighbours(&candidates, &history->timeline, selection->names,
                                            address);
        } else {
                log_error("no function matches '%s' in %s", selection->text, history->path);
                candidates_offer_similar(&candidates, &history->timeline, selection->names,
                                         selection->text);
        }
        candidates_log(&candidates);
        return -ENOENT;
}

static int compare_by_age(const void *left, const void *right)
{
        const struct version *a = *(const struct version *const *)left;
        const struct version *b = *(const struct version *const *)right;

        return compare_u64(a->begin, b->begin) ?: (a > b) - (a < b);
}

void selection_init(struct selection *selection, const struct history *history, const char *text,
                    bool with_stubs)
{
        const struct timeline *timeline = &history->timeline;
        const char **names = xcalloc(timeline->n_versions, sizeof(char *));
        struct pattern pattern = pattern_make(text);
        struct function function;

        /* A damaged record has no name, and is no reason to keep the others from the user. */
        for (size_t i = 0; i < timeline->n_versions; i++)
                names[i] = history_read_without_lines(history, &timeline->versions[i], &function) <
                                                   0 ||
                                           function.bytecode || (function.observed && !with_stubs)
                                   ? ""
                                   : (const char *)function.name.data;

        *selection = (struct selection){ history, text, names, .match = MATCH_EXACT };
        for (; selection->match < MATCH_NONE; selection->match++) {
                if (can_match(&pattern, selection->match))
                        add_matches(selection, &pattern);
                if (selection->n_versions > 0)
                        break;
        }
}

void selection_deinit(struct selection *selection)
{
        free(selection->names);
        free(selection->versions);
}

int selection_check(const struct selection *selection)
{
        if (selection->match == MATCH_NONE)
                return explain_no_match(selection);
        return selection->match == MATCH_PART ? require_one_name(selection) : 0;
}

bool selection_is_one_method(const struct selection *selection)
{
        if (selection->n_versions == 0)
                return false;

        CLEANUP(freep)
        char *method =
                runtimes_method_name(bytes_of_string(name_of(selection, selection->versions[0])));
        for (size_t i = 1; i < selection->n_versions; i++) {
                const char *name = name_of(selection, selection->versions[i]);

                if (strcmp(name, method) != 0 && !is_tier_of(name, method))
                        return false;
        }
        return true;
}

/* The last that began at `address` by `time`, or NULL. */
static const struct gap *last_gap(const struct timeline *timeline, uint64_t address, uint64_t time)
{
        const struct gap *last = NULL;

        for (size_t i = 0; i < timeline->n_gaps; i++) {
                const struct gap *gap = &timeline->gaps[i];

                if (address - gap->address < gap->size && gap->begin <= time &&
                    (!last || gap->end > last->end))
                        last = gap;
        }
        return last;
}

int selection_check_known(const struct selection *selection, uint64_t time)
{
        const struct history *history = selection->history;
        uint64_t address;

        if ((selection->match != MATCH_ADDRESS && selection->match != MATCH_NONE) ||
            !selection_parse_address(selection->text, &address))
                return 0;

        const struct gap *gap = last_gap(&history->timeline, address, time);
        if (!gap || (time != TIME_NEVER && time >= gap->end))
                return 0;
        for (size_t i = 0; time == TIME_NEVER && i < selection->n_versions; i++)
                if (selection->versions[i]->begin >= gap->end)
                        return 0;

        return log_errno(-ENODATA,
                         "the code at 0x%" PRIx64
                         " from %s is unknown, because records were lost; it gets a name when "
                         "its runtime reports it again",
                         address, instant_text(history, gap->begin).text);
}

void selection_keep_live(struct selection *selection, uint64_t time)
{
        size_t kept = 0;

        for (size_t i = 0; i < selection->n_versions; i++)
                if (version_is_live(selection->versions[i], time))
                        selection->versions[kept++] = selection->versions[i];
        selection->n_versions = kept;
}

struct named_version {
        const char *name;
        const struct version *version;
        struct hotspot_frame hotspot;
};

static struct named_version name_version(const struct selection *selection,
                                         const struct version *version)
{
        struct named_version named = { .name = "", .version = version };
        struct function function;

        if (selection->match == MATCH_ADDRESS)
                return named;
        named.name = name_of(selection, version);
        if (history_read_without_lines(selection->history, version, &function) == 0)
                named.hotspot = method_hotspot(selection->history, &function);
        return named;
}

/* An attach reports a JVM's compiles all at once, so that only their ids tell their ages. */
static int compare_by_name_and_end(const void *left, const void *right)
{
        const struct named_version *a = left, *b = right;
        int order = strcmp(a->name, b->name) ?: compare_u64(a->version->end, b->version->end);

        order = order ?: compare_u64(b->hotspot.not_entrant, a->hotspot.not_entrant);
        order = order ?: compare_u64(a->hotspot.compile_id, b->hotspot.compile_id);
        return order ?: compare_by_age(&a->version, &b->version);
}

/* How many functions, up to and with `last`, have its name and lasted as long: side by side. */
static size_t count_namesakes(const struct named_version *named, size_t last)
{
        size_t first = last;

        while (first > 0 && named[first - 1].version->end == named[last].version->end &&
               strcmp(named[first - 1].name, named[last].name) == 0)
                first--;
        return last - first + 1;
}

/* Calls never go to an OSR compile, so it counts only while it has the higher tier. */
static const struct named_version *choose_running(const struct named_version *last, size_t count)
{
        for (size_t i = 1; i < count && last->hotspot.osr; i++) {
                const struct hotspot_frame *other = &(last - i)->hotspot;

                if (other->method == last->hotspot.method && !other->osr && !other->not_entrant)
                        return other->tier >= last->hotspot.tier ? last - i : last;
        }
        return last;
}

static bool are_compiles_of_one_method(const struct named_version *last, size_t count)
{
        for (size_t i = 1; i < count; i++)
                if ((last - i)->hotspot.method != last->hotspot.method)
                        return false;
        return last->hotspot.method != 0;
}

static void log_namesakes(const struct named_version *last, size_t count)
{
        log_info("%zu different functions are named '%s'; showing the last one reported, which "
                 "need not be the one that runs. An address chooses another, and --all-versions "
                 "shows all:",
                 count, last->name);
        for (size_t i = 0; i < min_u64(count, CANDIDATES_MAX); i++)
                log_info("  0x%" PRIx64 "  %" PRIu32 " bytes", (last - i)->version->address,
                         (last - i)->version->size);
}

void selection_keep_last(struct selection *selection)
{
        size_t count = selection->n_versions;
        CLEANUP(freep) struct named_version *named = xcalloc(count, sizeof(*named));
        bool by_address = selection->match == MATCH_ADDRESS;

        for (size_t i = 0; i < count; i++)
                named[i] = name_version(selection, selection->versions[i]);
        qsort(named, count, sizeof(*named), compare_by_name_and_end);

        size_t n_explained = 0, n_notes = 0;

        selection->n_versions = 0;
        for (size_t i = 0; i < count; i++) {
                if (i + 1 < count && strcmp(named[i].name, named[i + 1].name) == 0)
                        continue;

                size_t n_namesakes = by_address ? 1 : count_namesakes(named, i);
                if (n_namesakes > 1 && !are_compiles_of_one_method(&named[i], n_namesakes) &&
                    n_notes++ < CANDIDATES_MAX) {
                        log_namesakes(&named[i], n_namesakes);
                        n_explained += n_namesakes - 1;
                }
                selection->versions[selection->n_versions++] =
                        choose_running(&named[i], n_namesakes)->version;
        }
        if (selection->n_versions + n_explained < count)
                log_info("showing %zu of %zu versions; see --all-versions and --time",
                         selection->n_versions, count);
        if (selection->versions)
                qsort(selection->versions, selection->n_versions, sizeof(void *), compare_by_age);
}
