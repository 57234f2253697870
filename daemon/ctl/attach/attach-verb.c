/* SPDX-License-Identifier: MIT */
#include "base/log.h"
#include "ctl/attach/attach-process.h"
#include "ctl/cli/control.h"
#include "ctl/cli/output.h"
#include "ctl/cli/verb.h"

static int print_result(pid_t pid, const struct attach_result *result, bool json)
{
        CLEANUP(output_freep) struct output *output = output_new(OUTPUT_OBJECT, json);

        output_count(output, "pid", "Process", (uint64_t)pid);
        output_text(output, "runtime", "Runtime", result->runtime);
        output_text(output, "capture", "Capture", result->capture);
        output_flag(output, "attached", NULL, result->stays != NULL);
        if (!result->stays)
                output_remark(output, " (captured already, so nothing was loaded)");
        output_text(output, "stays_loaded", result->stays ? "Stays loaded" : NULL, result->stays);
        output_text(output, "stack_warning", NULL, result->stack_warning);
        return output_print(output);
}

static int attach(char **operands, bool json)
{
        CLEANUP(json_object_putp) json_object *status = NULL;
        struct attach_result result = { 0 };
        pid_t pid;

        const char *rest = attach_parse_pid(operands[0], &pid);
        if (!rest || *rest)
                return verb_usage_error("'%s' is not a pid", operands[0]);

        int r = control_request("status", &status);
        if (r == 0 || r == -ESRCH)
                r = attach_process(pid, json_text(status, "socket"), LOG_ERR, &result);
        if (r < 0)
                return r;

        if (result.stack_warning)
                log_warning("%s", result.stack_warning);
        return print_result(pid, &result, json);
}

const struct verb verb_attach = {
        .name = "attach",
        .arguments = "[--json] PID",
        .summary = "Capture a running JVM or .NET process, with its earlier code",
        .description = "Loads an agent into the process, which stays until that ends. It needs a\n"
                       "running daemon; 'jitdumpctl record -p' does not.\n",
        .examples = "  jitdumpctl attach 4242\n"
                    "  jitdumpctl record -p 4242 --duration 10 && perf report\n",
        .json = true,
        .min_operands = 1,
        .max_operands = 1,
        .run = attach,
};
