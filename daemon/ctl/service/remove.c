/* SPDX-License-Identifier: MIT */
#include <string.h>

#include "base/alloc.h"
#include "ctl/cli/control.h"
#include "ctl/cli/output.h"
#include "ctl/cli/verb.h"
#include "ctl/launch/private-daemon.h"
#include "ctl/query/captures.h"
#include "store/statedir.h"

/* The daemon looks at every file first. */
#define REMOVE_TIMEOUT_S 600

struct target {
        const char *state_dir; /* one of the captures' */
        char id[CAPTURE_ID_SIZE];
};

struct removal {
        struct captures captures;
        struct output *output;
        struct target *targets;
        size_t n_targets;
        bool failed;
};

static void removal_deinit(struct removal *removal)
{
        captures_deinit(&removal->captures);
        output_free(removal->output);
        free(removal->targets);
}

/* Whether `path` is STATE_DIR/OWNER/ID, or a file in that. A copy elsewhere has the same id. */
static bool parse_path(const char *path, const char *state_dir, struct target *ret_target)
{
        size_t size = strlen(state_dir);
        const char *id = strncmp(path, state_dir, size) == 0 && path[size] == '/'
                                 ? strchr(path + size + 1, '/')
                                 : NULL;

        if (!id++)
                return false;
        ret_target->state_dir = state_dir;
        snprintf(ret_target->id, sizeof(ret_target->id), "%.*s", (int)strcspn(id, "/"), id);
        return statedir_id_pid(ret_target->id) != 0;
}

static int add_target(struct removal *removal, const char *operand)
{
        const struct captures *captures = &removal->captures;
        CLEANUP(freep) char *path = NULL;
        struct target target;
        bool found = false;

        int r = captures_locate(captures, operand, &path);
        if (r < 0)
                return r;
        for (size_t i = 0; i < captures->n_state_dirs && !found; i++)
                found = parse_path(path, captures->state_dirs[i], &target);
        if (!found)
                return log_errno(-EINVAL, "%s is not a capture in a state directory", operand);

        for (size_t i = 0; i < removal->n_targets; i++)
                if (strcmp(removal->targets[i].id, target.id) == 0)
                        return 0;
        XAPPEND(removal->targets, removal->n_targets, target);
        return 0;
}

static const char *explain(const char *outcome)
{
        if (strcmp(outcome, "running") == 0)
                return "it is still being written; only finished captures can be removed";
        if (strcmp(outcome, "denied") == 0)
                return "only its process's user and root may";
        if (strcmp(outcome, "absent") == 0)
                return "the daemon has no such capture that you may read";
        return "the daemon cannot delete its files; its log says why";
}

static void report(struct removal *removal, const char *id, const json_object *answer)
{
        const char *outcome = json_text(answer, "outcome") ?: "";
        bool kept = strcmp(outcome, "kept") == 0;

        if (!kept && strcmp(outcome, "removed") != 0) {
                log_error("cannot remove %s: %s", id, explain(outcome));
                removal->failed = true;
                return;
        }
        output_begin_row(removal->output);
        output_text(removal->output, "id", "REMOVED", id);
        output_bytes(removal->output, "freed_bytes", "FREED",
                     kept ? 0 : json_count(answer, "bytes"));
        output_flag(removal->output, "kept_for_children", NULL, kept);
        output_end(removal->output);
        if (kept)
                log_info("the files of %s stay for as long as its children need its code", id);
}

/* Has the daemon remove as many of the targets from `*next` on as one request takes. */
static int remove_some(struct removal *removal, const char *state_dir, size_t *next)
{
        char request[sizeof("remove") + (size_t)STATEDIR_REMOVALS_MAX * CAPTURE_ID_SIZE] = "remove";
        CLEANUP(json_object_putp) json_object *reply = NULL;
        char *end = strchr(request, '\0');
        size_t first = *next, count = 0;

        for (; *next < removal->n_targets && count < STATEDIR_REMOVALS_MAX; ++*next) {
                if (removal->targets[*next].state_dir != state_dir)
                        continue;
                end = stpcpy(stpcpy(end, " "), removal->targets[*next].id);
                count++;
        }

        int r = count > 0 ? control_request_within(request, REMOVE_TIMEOUT_S, &reply) : 0;
        if (r < 0)
                return r == -ESRCH ? log_errno(r, "the daemon has just stopped; try again") : r;
        for (const struct target *it = removal->targets + first; it < removal->targets + *next;
             it++)
                if (it->state_dir == state_dir)
                        report(removal, it->id, json_member(reply, it->id));
        return 0;
}

static bool is_served(const struct captures *captures, const char *state_dir)
{
        const char *served = json_text(captures->status, "state_dir");

        return served && strcmp(served, state_dir) == 0;
}

static int remove_from(struct removal *removal, const char *state_dir)
{
        size_t next = 0;
        int r = 0;

        while (next < removal->n_targets && removal->targets[next].state_dir != state_dir)
                next++;
        if (next < removal->n_targets && !is_served(&removal->captures, state_dir))
                r = eaccess(state_dir, W_OK) == 0
                            ? private_daemon_start_passive(state_dir)
                            : log_errno(-EACCES,
                                        "cannot remove captures from %s: you may not write there, "
                                        "and no daemon that does answers; start it, or ask root",
                                        state_dir);
        while (r == 0 && next < removal->n_targets)
                r = remove_some(removal, state_dir, &next);
        private_daemon_stop();
        return r;
}

static int remove_main(char **operands, bool json)
{
        CLEANUP(removal_deinit)
        struct removal removal = { .output = output_new(OUTPUT_TABLE, json) };
        const struct captures *captures = &removal.captures;

        int r = captures_init(&removal.captures);
        if (r < 0)
                return r;
        for (; *operands; operands++)
                removal.failed |= add_target(&removal, *operands) < 0;

        /* The running daemon's go first, since a private one takes over JITDUMP_CONTROL. */
        for (int served = 1; served >= 0; served--)
                for (size_t i = 0; i < captures->n_state_dirs; i++)
                        if (is_served(captures, captures->state_dirs[i]) == served &&
                            remove_from(&removal, captures->state_dirs[i]) < 0)
                                removal.failed = true;
        return output_print(removal.output) ?: removal.failed;
}

const struct verb verb_remove = {
        .name = "remove",
        .arguments = "[--json] CAPTURE...",
        .summary = "Delete finished captures",
        .description =
                "CAPTURE is an id from 'jitdumpctl list', a pid (its newest capture), or the path\n"
                "of a capture. Only its process's user and root may remove it. Forked children\n"
                "keep the names that they inherited.\n",
        .examples = "  jitdumpctl remove 4242\n"
                    "  jitdumpctl remove 4242-9f3a1c07 4243-07c1a3f9\n",
        .json = true,
        .min_operands = 1,
        .max_operands = VERB_ANY_OPERANDS,
        .run = remove_main,
};
