/* SPDX-License-Identifier: MIT */
/* What `doctor` says of a stock runtime that reports no code. */
#include "ctl/doctor/doctor.h"
#include "ctl/runtimes/recognize.h"

bool doctor_check_own_dump(uint32_t pid, struct findings *findings)
{
        struct recognition recognition;

        if (recognize_process((pid_t)pid, &recognition) < 0 || !recognition.maps_own_dump)
                return false;

        findings_add(
                findings, FINDING_WARNING, "dump-own",
                "Process %u has a jitdump outside the captures, such as a runtime writes itself. "
                "inject uses it for as long as the file is there.",
                pid);
        findings_set_runtime(findings, recognition.name);
        findings_mend(findings, DOCTOR_INJECT);
        return true;
}

void doctor_mend_runtime(uint32_t pid, struct findings *findings)
{
        struct recognition recognition = { 0 };

        /* One that cannot be looked into is an unknown one. */
        (void)recognize_process((pid_t)pid, &recognition);
        findings_set_runtime(findings, recognition.name);

        if (recognition.obstacle) {
                findings_explain(findings, " It is %s, which cannot be captured: %s.",
                                 recognition.title, recognition.obstacle);
                findings_mend(findings, "ps -fp %u", pid);
                return;
        }
        if (recognition.name)
                findings_explain(findings, " It is %s, which %s.", recognition.title,
                                 recognition.attachable ? "can be captured as it runs"
                                                        : "is captured only from its start");
        if (recognition.proviso)
                findings_explain(findings, " Also, %s.", recognition.proviso);

        CLEANUP(freep) char *remedy = recognize_remedy((pid_t)pid, &recognition);
        findings->failed |= !remedy;
        findings_mend(findings, "%s", remedy ?: "");
}
