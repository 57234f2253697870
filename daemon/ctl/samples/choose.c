/* SPDX-License-Identifier: MIT */
#include "ctl/samples/choose.h"

#include "base/alloc.h"

const char *event_name(const struct attribute *attribute)
{
        return attribute->name[0] ? attribute->name : "unnamed event";
}

/* The upper half of such a config is the type of the cores' PMU. */
bool is_same_event(const struct attribute *a, const struct attribute *b)
{
        const struct perf_event_attr *x = &a->attr, *y = &b->attr;

        return a == b ||
               ((x->type == PERF_TYPE_HARDWARE || x->type == PERF_TYPE_HW_CACHE) &&
                x->type == y->type && x->config != y->config &&
                (uint32_t)x->config == (uint32_t)y->config && x->exclude_user == y->exclude_user &&
                x->exclude_kernel == y->exclude_kernel);
}

/* `record` and perf add modifiers of their own, as in "cpu-clock:u". */
static bool has_name(const struct attribute *attribute, const char *name, bool exactly)
{
        const char *own = event_name(attribute);
        size_t length = strlen(name);

        return strncmp(own, name, length) == 0 &&
               (!own[length] || (!exactly && own[length] == ':'));
}

static const struct attribute *find(const struct header *header, const char *name, bool exactly)
{
        for (size_t i = 0; i < header->n_attributes; i++) {
                const struct attribute *it = &header->attributes[i];

                if (it->n_samples > 0 && (!name || has_name(it, name, exactly)))
                        return it;
        }
        return NULL;
}

/* A new string, which may be empty. */
static char *list_others(const struct header *header, const struct attribute *chosen)
{
        struct buffer list = { 0 };

        for (size_t i = 0; i < header->n_attributes; i++) {
                const struct attribute *it = &header->attributes[i];

                if (it->n_samples == 0 || (chosen && is_same_event(it, chosen)))
                        continue;
                buffer_append(&list, ", ", list.size > 0 ? 2 : 0);
                buffer_append(&list, event_name(it), strlen(event_name(it)));
        }
        buffer_append(&list, "", 1);
        exit_unless_allocated(!list.failed);
        return (char *)list.data;
}

int choose_event(const struct header *header, const char *name, const struct attribute **ret_chosen)
{
        const struct attribute *chosen = find(header, name, true) ?: find(header, name, false);
        CLEANUP(freep) char *others = list_others(header, chosen);
        const char *path = header->input->name;

        if (!chosen && *others)
                return log_errno(-ENOENT, "%s has no samples of %s, only of %s", path, name,
                                 others);
        if (!chosen && header->info.has_trace)
                return log_errno(-ENODATA,
                                 "%s has a trace and no samples; 'perf inject --itrace=i100usg "
                                 "--strip' makes samples of it",
                                 path);
        if (!chosen)
                return log_errno(-ENODATA, "%s has no samples%s", path,
                                 header->info.unfinished
                                         ? "; perf was killed before it wrote any, or still runs"
                                         : "");
        if (chosen->last >= FORMAT_UNDATED)
                return log_errno(-EDOM,
                                 "the samples of %s in %s are sums of waits, which cannot be "
                                 "counted; 'perf report' weighs them",
                                 event_name(chosen), path);
        if (!name && *others)
                log_info("these are the samples of %s; %s also has %s, which --event chooses",
                         event_name(chosen), path, others);
        *ret_chosen = chosen;
        return 0;
}
