/* SPDX-License-Identifier: MIT */
#include "server/survey.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <fts.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/now.h"
#include "store/sidecar.h"
#include "store/statedir.h"

/* No daemon takes this long between making a directory and writing its sidecar. */
#define CREATION_TIME_MAX (60 * NS_PER_S)

DEFINE_CLEANUP(FTS *, fts_close)

static uint64_t modification_time(const struct stat *status)
{
        if (status->st_mtim.tv_sec < 0)
                return 0;
        return (uint64_t)status->st_mtim.tv_sec * NS_PER_S + (uint64_t)status->st_mtim.tv_nsec;
}

static int measure(struct finding *finding)
{
        CLEANUP(fts_closep)
        FTS *tree = fts_open((char *[]){ finding->path, NULL },
                             FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV, NULL);
        uint64_t dump = 0, sidecar = 0;

        if (!tree)
                return negative_errno();

        for (const FTSENT *entry; (entry = fts_read(tree));) {
                if (entry->fts_info != FTS_F && entry->fts_info != FTS_D)
                        continue;

                uint64_t size = align_up((uint64_t)entry->fts_statp->st_size, LEDGER_BLOCK);
                if (entry->fts_level == 0) {
                        finding->facts.end = modification_time(entry->fts_statp);
                        finding->extra += max_u64(size, LEDGER_BLOCK) - LEDGER_BLOCK;
                } else if (entry->fts_level == 1 &&
                           strcmp(entry->fts_name, STATEDIR_SIDECAR) == 0) {
                        finding->facts.end = modification_time(entry->fts_statp);
                        sidecar = size;
                } else if (entry->fts_level == 1 &&
                           fnmatch("jit-*.dump", entry->fts_name, 0) == 0) {
                        dump = max_u64(dump, size); /* One file, with up to two names. */
                } else {
                        finding->extra += size;
                }
        }
        finding->facts.bytes = LEDGER_BLOCK + dump + sidecar + finding->extra;
        return 0;
}

static void find_needed_parent(struct bytes entries, struct finding *finding)
{
        for (struct sidecar_entry entry; sidecar_take_entry(&entries, &entry);) {
                if (entry.type == SIDECAR_PARENT)
                        snprintf(finding->parent, sizeof(finding->parent), "%.*s",
                                 CAPTURE_ID_SIZE - 1,
                                 SIDECAR_BODY(&entry, struct sidecar_parent).id);
                if (entry.type == SIDECAR_INHERITED) {
                        finding->parent[0] = '\0';
                        return;
                }
        }
}

static int read_sidecar(struct finding *finding, bool finished, struct identity *ret_identity)
{
        CLEANUP(mapped_file_deinit) struct mapped_file file = { 0 };
        CLEANUP(closep) int dir_fd = open(finding->path, O_PATH | O_DIRECTORY | O_CLOEXEC);
        struct bytes entries;

        if (dir_fd < 0)
                return negative_errno();

        int r = (finished ? mapped_file_init : mapped_file_init_copy)(&file, dir_fd,
                                                                      STATEDIR_SIDECAR);
        struct bytes bytes = { file.data, file.size };
        if (r == 0)
                r = sidecar_find_committed(bytes, UINT64_MAX, &entries);
        if (r < 0)
                return r;

        find_needed_parent(entries, finding);
        return sidecar_read_identity(bytes, ret_identity);
}

static void classify(struct finding *finding)
{
        bool finished = statedir_is_finished(finding->path);
        struct item_facts *facts = &finding->facts;
        struct identity identity = { 0 };

        int r = read_sidecar(finding, finished, &identity);
        facts->uid = identity.uid;
        if (r == -ENOENT || r == -ENODATA)
                facts->state = facts->end + CREATION_TIME_MAX < now_ns(CLOCK_REALTIME)
                                       ? ITEM_CONDEMNED
                                       : ITEM_FOREIGN;
        else if (finished || r == -EBADMSG || (r == 0 && !identity_is_alive(&identity)))
                facts->state = ITEM_FINISHED;
        else
                facts->state = ITEM_FOREIGN; /* Perhaps of a newer daemon. */
}

static int visit(const char *path, const char *id, void *userdata)
{
        struct survey *survey = userdata;

        if (array_grow(&survey->findings, survey->n_findings, sizeof(struct finding)) < 0)
                return -ENOMEM;

        struct finding *finding = &survey->findings[survey->n_findings++];
        *finding = (struct finding){ .path = strdup(path) };
        snprintf(finding->id, sizeof(finding->id), "%s", id);

        int r = finding->path ? measure(finding) : -ENOMEM;
        if (r == 0)
                classify(finding);
        return r;
}

static int compare_ends(const void *a, const void *b)
{
        return compare_u64(((const struct finding *)a)->facts.end,
                           ((const struct finding *)b)->facts.end);
}

int survey_init(struct survey *survey, const char *state_dir)
{
        int r = statedir_walk(state_dir, visit, survey);

        if (survey->n_findings > 0)
                qsort(survey->findings, survey->n_findings, sizeof(struct finding), compare_ends);
        return r;
}

void survey_deinit(struct survey *survey)
{
        for (size_t i = 0; i < survey->n_findings; i++)
                free(survey->findings[i].path);
        free(survey->findings);
        *survey = (struct survey){ 0 };
}
