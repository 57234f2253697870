/* SPDX-License-Identifier: MIT */
#include "server/control/removal.h"

#include <string.h>

#include "base/cleanup.h"
#include "store/statedir.h"

struct target {
        char id[CAPTURE_ID_SIZE];
        const char *refusal; /* NULL if it is to go */
        uint64_t bytes;
};

struct removal {
        struct disk *disk;
        const struct peer *asker;
        removal_handler done;
        void *userdata;
        struct vacuum_request request;
        struct target *targets;
        size_t n_targets;
};

void removal_free(struct removal *removal)
{
        if (!removal)
                return;
        vacuum_cancel(&removal->request);
        free(removal->targets);
        free(removal);
}

DEFINE_CLEANUP(struct removal *, removal_free)

int removal_new(struct disk *disk, const struct peer *asker, struct bytes ids,
                struct removal **ret_removal)
{
        CLEANUP(removal_freep) struct removal *removal = calloc(1, sizeof(*removal));
        CLEANUP(freep) char *text = strndup((const char *)ids.data, ids.size);

        if (!removal || !text)
                return -ENOMEM;
        removal->disk = disk;
        removal->asker = asker;

        for (char *rest = text, *id; (id = strsep(&rest, " "));) {
                struct target target = { 0 };

                if (statedir_id_pid(id) == 0)
                        return -EINVAL;
                if (removal->n_targets == STATEDIR_REMOVALS_MAX)
                        return -E2BIG;
                snprintf(target.id, sizeof(target.id), "%s", id);
                if (ARRAY_APPEND(removal->targets, removal->n_targets, target) < 0)
                        return -ENOMEM;
        }
        *ret_removal = STEAL(removal);
        return 0;
}

static const char *find_refusal(const struct removal *removal, const struct item *item)
{
        const struct peer *asker = removal->asker;
        struct identity identity;
        uint64_t image;

        if (!item || !item->account || item->status.end == ITEM_END_REMOVED)
                return "absent";
        /* One that does not say whose it is, is root's. */
        if (statedir_read_head(item->path, &identity, &image) < 0)
                identity = (struct identity){ .private = true };
        if (!directory_may_read(&removal->disk->directory, asker->fd, &asker->credentials,
                                &identity))
                return "absent";
        if (asker->credentials.uid != 0 && asker->credentials.uid != identity.uid)
                return "denied";
        return item->status.state == ITEM_FINISHED ? NULL : "running";
}

static const char *find_outcome(const struct removal *removal, const struct target *target)
{
        const struct item *item = ledger_find(&removal->disk->ledger, target->id);
        CLEANUP(freep) char *path = NULL;

        if (target->refusal)
                return target->refusal;
        if (item && item->account)
                return "kept";
        return statedir_find(removal->disk->directory.path, target->id, &path) == -ENOENT
                       ? "removed"
                       : "failed";
}

static void on_removed(void *userdata, struct removals removed)
{
        struct removal *removal = userdata;
        json_object *reply = json_object_new_object();

        for (size_t i = 0; reply && i < removal->n_targets; i++) {
                const struct target *target = &removal->targets[i];
                json_object *entry = json_object_new_object();

                if (!entry || json_object_object_get(reply, target->id) ||
                    json_object_object_add(reply, target->id, entry) < 0) {
                        json_object_put(entry);
                        continue;
                }
                json_object_object_add(entry, "outcome",
                                       json_object_new_string(find_outcome(removal, target)));
                json_object_object_add(entry, "bytes", json_object_new_uint64(target->bytes));
        }
        removal->done(removal->userdata, reply);
}

static void on_scanned(void *userdata, struct removals removed)
{
        struct removal *removal = userdata;
        struct disk *disk = removal->disk;

        for (size_t i = 0; i < removal->n_targets; i++) {
                struct target *target = &removal->targets[i];
                struct item *item = ledger_find(&disk->ledger, target->id);

                target->refusal = find_refusal(removal, item);
                if (target->refusal)
                        continue;

                int r = vacuum_mark_removed(&disk->vacuum, item);
                if (r < 0) {
                        loop_warn(disk->loop, "cannot remove %s: %s", item->path, strerror(-r));
                        target->refusal = "failed";
                }
                target->bytes = item->status.bytes;
        }
        disk_tick(disk);
        if (disk->vacuum.bytes_due > 0)
                vacuum_request(&disk->vacuum, &removal->request, false, on_removed, removal);
        else
                on_removed(removal, removed);
}

/* Only a scan tells of imports, and of the captures and children of other daemons. */
void removal_start(struct removal *removal, removal_handler done, void *userdata)
{
        removal->done = done;
        removal->userdata = userdata;
        vacuum_request(&removal->disk->vacuum, &removal->request, true, on_scanned, removal);
}
