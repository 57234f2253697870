/* SPDX-License-Identifier: MIT */
#include "ctl/doctor/advice.h"

#include "base/cleanup.h"
#include "ctl/runtimes/recognize.h"

bool advise_own_dump(struct findings *findings)
{
        struct recognition found;

        if (recognize_process((pid_t)findings->pid, &found) < 0 || !found.maps_own_dump)
                return false;

        findings_add(
                findings, FINDING_WARNING, "dump-own",
                "Process %u has a jitdump outside the captures, such as a runtime writes itself. "
                "inject uses it for as long as the file is there.",
                findings->pid);
        findings_mend_runtime(findings, found.runtime->name, USE_INJECT);
        return true;
}

void advise_capture(struct findings *findings, enum finding_level level, const char *id,
                    const char *sentence)
{
        struct recognition found;

        (void)recognize_process((pid_t)findings->pid, &found);
        const struct runtime *runtime = found.runtime;

        if (found.obstacle) {
                findings_add(findings, level, id, "%s It is %s, which cannot be captured: %s.",
                             sentence, runtime->title, found.obstacle);
                findings_mend_runtime(findings, runtime->name, "ps -fp %u", findings->pid);
                return;
        }

        const char *when = runtime->load_agent ? "can be captured as it runs"
                                               : "is captured only from its start";
        if (runtime->proviso)
                findings_add(findings, level, id, "%s It is %s, which %s. Also, %s.", sentence,
                             runtime->title, when, runtime->proviso);
        else if (runtime->title)
                findings_add(findings, level, id, "%s It is %s, which %s.", sentence,
                             runtime->title, when);
        else
                findings_add(findings, level, id, "%s", sentence);

        CLEANUP(freep) char *remedy = recognize_remedy((pid_t)findings->pid, &found);
        findings_mend_runtime(findings, runtime->name, "%s", remedy);
}
