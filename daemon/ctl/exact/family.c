/* SPDX-License-Identifier: MIT */
#include "ctl/exact/family.h"

#include <sys/pidfd.h>

#include "base/alloc.h"
#include "base/proc.h"

void family_deinit(struct family *family)
{
        for (size_t i = 0; i < family->n_members; i++)
                close(family->members[i].pidfd);
        free(family->members);
        tree_deinit(&family->all);
}

struct member *family_find(const struct family *family, pid_t pid)
{
        for (size_t i = 0; i < family->n_members; i++)
                if (family->members[i].pid == pid)
                        return &family->members[i];
        return NULL;
}

int family_add(struct family *family, pid_t pid, struct anchor now)
{
        if (family_find(family, pid))
                return 0;

        int pidfd = pidfd_open(pid, 0);
        if (pidfd < 0)
                return negative_errno();
        XAPPEND(family->members, family->n_members, (struct member){ pid, pidfd, .looked = now });
        return 0;
}

/* One pass over /proc is cheaper than one over the children of each thread. */
static void add_children(struct family *family)
{
        CLEANUP(tree_deinit) struct tree known = family->all;
        struct proc_status status;

        family->all = (struct tree){ 0 };
        (void)tree_add_all(&family->all);
        for (size_t i = 0; known.n_pids > 0 && i < family->all.n_pids; i++) {
                pid_t pid = family->all.pids[i];

                if (!tree_has(&known, pid) && proc_read_status(pid, &status) == 0 &&
                    family_find(family, status.parent))
                        (void)family_add(family, pid, family->looked);
        }
}

void family_update(struct family *family, struct anchor now)
{
        size_t n_left = 0;

        for (size_t i = 0; i < family->n_members; i++) {
                struct member member = family->members[i];

                if (!member.subject && proc_has_exited(member.pidfd))
                        close(member.pidfd);
                else
                        family->members[n_left++] = member;
        }
        family->n_members = n_left;
        if (!family->closed)
                add_children(family);
        family->looked = now;
}
