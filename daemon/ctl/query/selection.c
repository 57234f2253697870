/* SPDX-License-Identifier: MIT */
#include "ctl/query/selection.h"

#include <ctype.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/buffer.h"
#include "base/log.h"
#include "ctl/query/candidates.h"
#include "disasm/atlas.h"

#define GLOB_CHARACTERS "*?[\\"

/* A damaged record has no name, and is no reason to keep the others from the user. */
static const char *name_of(const struct history *history, const struct version *version)
{
        struct function function;

        return history_read_without_lines(history, version, &function) < 0
                       ? ""
                       : (const char *)function.name.data;
}

static int add(struct selection *selection, const struct version *version)
{
        /* NOLINTNEXTLINE(bugprone-sizeof-expression) */
        if (ARRAY_APPEND(selection->versions, selection->n_versions, version) < 0)
                return log_errno(-ENOMEM, "%m");
        return 0;
}

struct pattern {
        const char *text;
        char glob_part[64]; /* every name that fits it as a glob has this */
};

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

static bool is_exact(const char *name, const struct pattern *pattern)
{
        return strcmp(name, pattern->text) == 0;
}

static bool fits_glob(const char *name, const struct pattern *pattern)
{
        /* fnmatch() is slow, so it sees few names. */
        return strstr(name, pattern->glob_part) && fnmatch(pattern->text, name, 0) == 0;
}

static bool has_part(const char *name, const struct pattern *pattern)
{
        return strstr(name, pattern->text);
}

/* A search takes several passes, for which each name is read once. */
struct search {
        const struct history *history;
        struct pattern pattern;
        const char **names; /* by version */
};

static int search_init(struct search *search, const struct history *history, const char *text)
{
        const struct timeline *timeline = &history->timeline;

        *search = (struct search){ history, pattern_make(text),
                                   calloc(timeline->n_versions + 1, sizeof(char *)) };
        if (!search->names)
                return log_errno(-ENOMEM, "%m");

        for (size_t i = 0; i < timeline->n_versions; i++)
                search->names[i] = name_of(history, &timeline->versions[i]);
        return 0;
}

static void search_deinit(struct search *search)
{
        free(search->names);
}

static int add_named(struct selection *selection, const struct search *search,
                     bool (*matches)(const char *name, const struct pattern *pattern))
{
        const struct timeline *timeline = &search->history->timeline;
        int r = 0;

        for (size_t i = 0; i < timeline->n_versions && r == 0; i++)
                if (matches(search->names[i], &search->pattern))
                        r = add(selection, &timeline->versions[i]);
        return r;
}

static int add_covering(struct selection *selection, const struct history *history,
                        uint64_t address)
{
        int r = 0;

        for (size_t i = 0; i < history->timeline.n_versions && r == 0; i++) {
                const struct version *version = &history->timeline.versions[i];

                if (address - code_address(history, version->address) < version->size)
                        r = add(selection, version);
        }
        selection->by_address = selection->n_versions > 0;
        return r;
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

static int add_matches(struct selection *selection, const struct search *search,
                       enum selection_match match)
{
        const char *text = search->pattern.text;
        uint64_t address;

        switch (match) {
        case MATCH_EXACT:
                return add_named(selection, search, is_exact);
        case MATCH_ADDRESS:
                return selection_parse_address(text, &address)
                               ? add_covering(selection, search->history, address)
                               : 0;
        case MATCH_GLOB:
                return strpbrk(text, GLOB_CHARACTERS) ? add_named(selection, search, fits_glob) : 0;
        default:
                return is_surely_address(text, &address) ? 0
                                                         : add_named(selection, search, has_part);
        }
}

static int add_best_matches(struct selection *selection, const struct search *search,
                            enum selection_match *ret_match)
{
        for (*ret_match = MATCH_EXACT; *ret_match < MATCH_NONE; (*ret_match)++) {
                int r = add_matches(selection, search, *ret_match);
                if (r < 0 || selection->n_versions > 0)
                        return r;
        }
        return 0;
}

static void find_neighbours(const struct history *history, uint64_t address,
                            struct candidates *candidates)
{
        for (size_t i = 0; i < history->timeline.n_versions; i++) {
                const struct version *version = &history->timeline.versions[i];
                uint64_t distance = address < version->address
                                            ? version->address - address
                                            : address - version->address - version->size;

                candidates_offer(candidates, (struct candidate){ name_of(history, version),
                                                                 version->address, distance });
        }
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

static int require_one_name(const struct selection *selection, const struct search *search)
{
        const struct history *history = search->history;
        const char *part = search->pattern.text;
        struct candidates candidates = { 0 };

        for (size_t i = 0; i < selection->n_versions; i++) {
                const struct version *version = selection->versions[i];
                const char *name = search->names[version - history->timeline.versions];
                uint64_t distance = count_cut_words(name, part) << 32 | (uint32_t)strlen(name);

                candidates_offer(&candidates,
                                 (struct candidate){ name, version->address, distance });
        }
        if (candidates.count == 1)
                return 0;

        log_error("'%s' is ambiguous: it is a part of several names in %s", part, history->path);
        candidates_log(&candidates);
        return -ENOTUNIQ;
}

static int explain_no_match(const struct search *search)
{
        const struct history *history = search->history;
        struct candidates candidates = { 0 };
        uint64_t address;

        if (is_surely_address(search->pattern.text, &address)) {
                log_error("no function was ever at 0x%" PRIx64 " in %s", address, history->path);
                find_neighbours(history, address, &candidates);
        } else {
                log_error("no function matches '%s' in %s", search->pattern.text, history->path);
                candidates_offer_similar(&candidates, &history->timeline, search->names,
                                         search->pattern.text);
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

static void sort_by_age(struct selection *selection)
{
        if (selection->versions)
                qsort(selection->versions, selection->n_versions, sizeof(void *), compare_by_age);
}

int selection_init(struct selection *selection, const struct history *history, const char *name)
{
        *selection = (struct selection){ 0 };

        CLEANUP(search_deinit) struct search search = { 0 };
        enum selection_match match = MATCH_NONE;

        int r = search_init(&search, history, name) ?: add_best_matches(selection, &search, &match);
        if (r == 0 && match == MATCH_NONE)
                r = explain_no_match(&search);
        if (r == 0 && match == MATCH_PART)
                r = require_one_name(selection, &search);
        if (r == 0)
                sort_by_age(selection);
        return r;
}

void selection_deinit(struct selection *selection)
{
        free(selection->versions);
        *selection = (struct selection){ 0 };
}

int selection_best_match(const struct history *history, const char *name,
                         enum selection_match *ret_match)
{
        CLEANUP(selection_deinit) struct selection selection = { 0 };
        CLEANUP(search_deinit) struct search search = { 0 };

        return search_init(&search, history, name)
                       ?: add_best_matches(&selection, &search, ret_match);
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
};

static int compare_by_name_and_end(const void *left, const void *right)
{
        const struct named_version *a = left, *b = right;

        return strcmp(a->name, b->name) ?: compare_u64(a->version->end, b->version->end) ?: compare_by_age(&a->version, &b->version);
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

int selection_keep_last(struct selection *selection, const struct history *history)
{
        size_t count = selection->n_versions;
        CLEANUP(freep) struct named_version *named = calloc(count + 1, sizeof(*named));

        if (!named)
                return log_errno(-ENOMEM, "%m");

        for (size_t i = 0; i < count; i++) {
                named[i].version = selection->versions[i];
                named[i].name = selection->by_address ? "" : name_of(history, named[i].version);
        }
        qsort(named, count, sizeof(*named), compare_by_name_and_end);

        size_t n_explained = 0, n_notes = 0;

        selection->n_versions = 0;
        for (size_t i = 0; i < count; i++) {
                if (i + 1 < count && strcmp(named[i].name, named[i + 1].name) == 0)
                        continue;

                size_t n_namesakes = selection->by_address ? 1 : count_namesakes(named, i);
                if (n_namesakes > 1 && n_notes++ < CANDIDATES_MAX) {
                        log_namesakes(&named[i], n_namesakes);
                        n_explained += n_namesakes - 1;
                }
                selection->versions[selection->n_versions++] = named[i].version;
        }
        if (selection->n_versions + n_explained < count)
                log_info("showing %zu of %zu versions; see --all-versions and --time",
                         selection->n_versions, count);
        sort_by_age(selection);
        return 0;
}
