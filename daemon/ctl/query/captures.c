/* SPDX-License-Identifier: MIT */
#include "ctl/query/captures.h"

#include <fcntl.h>

#include "base/io.h"
#include "base/log.h"
#include "base/paths.h"
#include "ctl/cli/control.h"
#include "store/instants.h"
#include "store/perfmap.h"
#include "store/statedir.h"

static int add_state_dir(struct captures *captures, const char *path)
{
        if (!path)
                return 0;

        CLEANUP(freep) char *resolved = realpath(path, NULL);
        if (!resolved)
                return errno == ENOENT ? 0
                                       : log_errno(negative_errno(), "cannot read %s: %m", path);

        for (size_t i = 0; i < captures->n_state_dirs; i++)
                if (strcmp(captures->state_dirs[i], resolved) == 0)
                        return 0;
        captures->state_dirs[captures->n_state_dirs++] = STEAL(resolved);
        return 0;
}

int captures_init(struct captures *captures)
{
        *captures = (struct captures){ 0 };

        /* What is on disk can be read whatever the daemon's trouble. */
        captures->status_error = control_request("status", &captures->status);
        control_warn_if_behind(captures->status);

        if (paths_chosen_state_dir())
                return add_state_dir(captures, paths_chosen_state_dir());

        /* Nor does one closed directory hide the others. */
        CLEANUP(freep) char *user_dir = paths_user_state_dir();
        (void)add_state_dir(captures, json_text(captures->status, "state_dir"));
        (void)add_state_dir(captures, PATHS_DEFAULT_STATE_DIR);
        (void)add_state_dir(captures, user_dir);
        return 0;
}

void captures_deinit(struct captures *captures)
{
        json_object_put(captures->status);
        for (size_t i = 0; i < captures->n_state_dirs; i++)
                free(captures->state_dirs[i]);
        *captures = (struct captures){ 0 };
}

uint64_t capture_date(const struct history *history)
{
        enum clock_kind timeline = history->identity.timeline;

        if (!clock_map_relates(&history->meta.clocks, timeline, CLOCK_KIND_REALTIME))
                return 0;
        return clock_map_convert(&history->meta.clocks, history->identity.begin, timeline,
                                 CLOCK_KIND_REALTIME);
}

/* Adds the losses that only the daemon knows of, as it has had no room to store them. */
static int open_path(const struct captures *captures, const char *path, struct history_scope scope,
                     struct history **ret_history)
{
        int r = history_open_part(path, scope, ret_history);

        /* See history_coverage_time(). */
        if (r == 0 && history_is_partial(*ret_history) && !(*ret_history)->running &&
            timeline_coverage(&(*ret_history)->timeline, history_latest(*ret_history)).functions ==
                    0) {
                history_free(STEAL(*ret_history));
                scope.since = 0;
                r = history_open_part(path, scope, ret_history);
        }
        if (r != 0)
                return r;

        struct history *history = *ret_history;
        json_object *unwritten = json_member(captures->status, "unwritten");
        struct losses more = control_losses(json_member(unwritten, history->identity.id));

        losses_add(&history->meta.losses, &more);
        history->synced =
                json_flag(captures->status, "caught_up") &&
                !json_member(json_member(captures->status, "unheard"), history->identity.id);
        return 0;
}

struct walk {
        const struct captures *captures;
        uint32_t pid;
        captures_visitor visit;
        void *userdata;
        bool running_only;
};

static int walk_capture(const char *path, const char *id, void *userdata)
{
        CLEANUP(history_freep) struct history *history = NULL;
        struct walk *walk = userdata;

        if (walk->pid != 0 && statedir_id_pid(id) != walk->pid)
                return 0;
        if (walk->running_only ? statedir_is_finished(path) : statedir_is_marked_removed(path))
                return 0;

        int r = open_path(walk->captures, path, HISTORY_OUTLINE, &history);
        if (r == 0 && walk->running_only && !history->running)
                return 0;
        if (r == 0)
                walk->visit(&history, walk->userdata);
        else if (r != -ENODATA && r != -ENOENT) /* being created or removed just now */
                log_warning("skipping %s: %s", path, history_strerror(r));
        return 0;
}

static int walk_state_dirs(struct walk walk)
{
        const struct captures *captures = walk.captures;

        for (size_t i = 0; i < captures->n_state_dirs; i++) {
                int r = statedir_walk(captures->state_dirs[i], walk_capture, &walk);

                if (r == 0)
                        continue;
                log_errno(r, "cannot read %s: %m", captures->state_dirs[i]);
                if (paths_chosen_state_dir())
                        return r;
        }
        return 0;
}

int captures_walk(const struct captures *captures, uint32_t pid, captures_visitor visit,
                  void *userdata)
{
        return walk_state_dirs((struct walk){ captures, pid, visit, userdata, false });
}

int captures_walk_running(const struct captures *captures, uint32_t pid, captures_visitor visit,
                          void *userdata)
{
        return walk_state_dirs((struct walk){ captures, pid, visit, userdata, true });
}

/* An import has no date, so it never hides a process of this machine that had its pid. */
static bool is_newer(const struct history *a, const struct history *b)
{
        return (compare_u64(capture_date(a), capture_date(b))
                        ?: compare_u64(a->provenance.import_date, b->provenance.import_date)) > 0;
}

static void keep_newest(struct history **history, void *userdata)
{
        struct history **newest = userdata;

        if (!*newest || is_newer(*history, *newest)) {
                history_free(*newest);
                *newest = STEAL(*history);
        }
}

struct history *captures_open_running(const struct captures *captures, uint32_t pid)
{
        struct history *newest = NULL;

        (void)captures_walk_running(captures, pid, keep_newest, &newest);
        return newest;
}

static bool is_perf_map(const char *path)
{
        CLEANUP(mapped_file_deinit) struct mapped_file file = { 0 };

        return mapped_file_init(&file, AT_FDCWD, path) == 0 &&
               perf_map_recognize(mapped_file_bytes(&file));
}

static int not_found(const char *what, const char *capture)
{
        return log_errno(-ENOENT,
                         "no capture %s %s; 'jitdumpctl list' shows those that you may read", what,
                         capture);
}

static int find_pid(const struct captures *captures, const char *digits, char **ret_path)
{
        CLEANUP(history_freep) struct history *newest = NULL;
        unsigned long long pid = strtoull(digits, NULL, 10);

        if (pid > 0 && pid <= INT32_MAX) {
                int r = captures_walk(captures, (uint32_t)pid, keep_newest, &newest);
                if (r < 0)
                        return r;
        }
        if (!newest)
                return not_found("of pid", digits);
        *ret_path = STEAL(newest->path);
        return 0;
}

static bool is_pid(const char *capture)
{
        return *capture && capture[strspn(capture, "0123456789")] == '\0';
}

/* Returns a new string, or NULL. */
static char *find_id(const struct captures *captures, const char *id)
{
        for (size_t i = 0; i < captures->n_state_dirs; i++) {
                CLEANUP(freep) char *found = NULL;

                if (statedir_find(captures->state_dirs[i], id, &found) == 0 &&
                    !statedir_is_marked_removed(found))
                        return STEAL(found);
        }
        return NULL;
}

int captures_locate(const struct captures *captures, const char *capture, char **ret_path)
{
        if (is_pid(capture))
                return find_pid(captures, capture, ret_path);

        *ret_path = find_id(captures, capture) ?: realpath(capture, NULL);
        if (*ret_path)
                return 0;
        return statedir_id_pid(capture) != 0
                       ? not_found("has the id", capture)
                       : log_errno(negative_errno(), "cannot find %s: %m", capture);
}

int capture_open(const char *capture, struct history **ret_history)
{
        return capture_open_part(capture, HISTORY_WHOLE, ret_history);
}

int capture_open_part(const char *capture, struct history_scope scope, struct history **ret_history)
{
        CLEANUP(captures_deinit) struct captures captures = { 0 };
        CLEANUP(freep) char *found = NULL;

        int r = captures_init(&captures);
        if (r < 0)
                return r;
        if (!is_pid(capture))
                found = find_id(&captures, capture);
        else if ((r = find_pid(&captures, capture, &found)) < 0)
                return r;

        const char *path = found ? found : capture;
        r = open_path(&captures, path, scope, ret_history);
        if (r == -ENOENT && statedir_id_pid(capture) != 0)
                return not_found("has the id", capture);
        if (r == -EBADMSG && is_perf_map(path))
                return log_errno(r, "%s is a perf map; 'jitdumpctl import' makes a capture of it",
                                 path);
        if (r == -EACCES)
                return log_errno(r,
                                 "cannot read %s: %m; a capture is for its process's user, "
                                 "the group jitdump and root",
                                 path);
        if (r < 0)
                return log_errno(r, "cannot read %s: %s", path, history_strerror(r));
        return 0;
}
