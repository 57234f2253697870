/* SPDX-License-Identifier: MIT */
#include "server/loop/fdstore.h"

#include <stdio.h>
#include <string.h>
#include <systemd/sd-daemon.h>

#include "base/cleanup.h"
#include "base/log.h"

/* The unit's FileDescriptorStoreMax=. systemd does not tell us when it refuses one. */
#define STORE_SIZE 3500

int fdstore_init(struct fdstore *store)
{
        *store = (struct fdstore){ .budget = FDSTORE_BUDGET_PER_TICK };

        int r = sd_listen_fds_with_names(true, &store->names);
        if (r < 0)
                return log_errno(r, "cannot take the descriptors that systemd passed: %m");
        store->n_passed = r;
        store->n_stored = (unsigned)r;
        store->available = r > 0 && getenv("NOTIFY_SOCKET");
        return 0;
}

void fdstore_deinit(struct fdstore *store)
{
        for (int i = 0; i < store->n_passed; i++)
                free(store->names[i]);
        free(STEAL(store->names));
        store->n_passed = 0;
}

int fdstore_take_listener(struct fdstore *store, const char *name)
{
        for (int i = 0; i < store->n_passed; i++) {
                if (store->names[i] && strcmp(store->names[i], name) == 0) {
                        free(STEAL(store->names[i]));
                        store->n_stored--;
                        return SD_LISTEN_FDS_START + i;
                }
        }
        return -1;
}

bool fdstore_add(struct fdstore *store, int fd, const char *name)
{
        char message[sizeof(struct fd_name) + 32];

        if (!store->available || store->budget == 0)
                return false;
        if (store->n_stored >= STORE_SIZE) {
                if (!store->was_full)
                        log_warning("the descriptor store is full, so further clients must outlive "
                                    "a restart");
                store->was_full = true;
                return false;
        }
        store->budget--;

        /* systemd would otherwise drop a connection that hangs up, with the records still in it. */
        snprintf(message, sizeof(message), "FDSTORE=1\nFDPOLL=0\nFDNAME=%s", name);
        bool stored = sd_pid_notify_with_fds(0, false, message, &fd, 1) > 0;
        store->n_stored += stored;
        return stored;
}

void fdstore_remove(struct fdstore *store, const char *name)
{
        store->n_stored--;
        sd_notifyf(false, "FDSTOREREMOVE=1\nFDNAME=%s", name);
}
