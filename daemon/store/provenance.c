/* SPDX-License-Identifier: MIT */
#include "store/provenance.h"

#include "base/cleanup.h"
#include "base/macro.h"
#include "base/text.h"

#define RUNTIMES_SIZE_MAX 256

static char *copy_text(struct bytes text)
{
        CLEANUP(freep) char *raw = strndup((const char *)text.data, text.size);

        return raw ? text_escape(raw) : NULL;
}

static bool list_contains(const char *list, const char *word)
{
        size_t length = strlen(word);

        for (const char *at = list; (at = strstr(at, word)); at++)
                if ((at == list || at[-1] == ',') && (at[length] == '\0' || at[length] == ','))
                        return true;
        return false;
}

static int add_runtime(struct provenance *provenance, const char *runtime)
{
        const char *known = provenance->runtime ? provenance->runtime : "";
        char *joined;

        if (!*runtime || strlen(known) > RUNTIMES_SIZE_MAX || list_contains(known, runtime))
                return 0;
        if (asprintf(&joined, "%s%s%s", known, *known ? "," : "", runtime) < 0)
                return -ENOMEM;
        free(provenance->runtime);
        provenance->runtime = joined;
        return 0;
}

static int read_text(struct provenance *provenance, const struct sidecar_entry *entry)
{
        char **const fields[] = {
                [SIDECAR_TEXT_COMMAND] = &provenance->command,
                [SIDECAR_TEXT_CGROUP] = &provenance->cgroup,
                [SIDECAR_TEXT_SOCKET] = &provenance->socket,
                [SIDECAR_TEXT_HOST] = &provenance->host,
                [SIDECAR_TEXT_SOURCE] = &provenance->source,
        };
        CLEANUP(freep) char *text = copy_text(entry->body);

        if (!text)
                return -ENOMEM;
        if (entry->detail == SIDECAR_TEXT_RUNTIME)
                return add_runtime(provenance, text);
        if (entry->detail < N_ELEMENTS(fields) && fields[entry->detail]) {
                free(*fields[entry->detail]);
                *fields[entry->detail] = STEAL(text);
        }
        return 0;
}

int provenance_read(struct provenance *provenance, const struct sidecar_entry *entry)
{
        if (entry->type == SIDECAR_IMPORTED) {
                provenance->imported = entry->detail;
                provenance->import_date = SIDECAR_BODY(entry, uint64_t);
        }
        return entry->type == SIDECAR_TEXT ? read_text(provenance, entry) : 0;
}

void provenance_deinit(struct provenance *provenance)
{
        free(provenance->runtime);
        free(provenance->command);
        free(provenance->cgroup);
        free(provenance->host);
        free(provenance->socket);
        free(provenance->source);
}
