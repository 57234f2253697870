/* SPDX-License-Identifier: MIT */
#include "base/log.h"
#include "ctl/attach/attempts.h"
#include "ctl/cli/control.h"
#include "ctl/cli/output.h"
#include "ctl/cli/verb.h"

static struct {
        bool all;
        bool call_stacks;
} arg;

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

static int attach_one(const char *operand, bool json)
{
        CLEANUP(json_object_putp) json_object *status = NULL;
        struct attach_result result = { 0 };
        pid_t pid;

        const char *rest = target_parse_pid(operand, &pid);
        if (!rest || *rest)
                return verb_usage_error("'%s' is not a pid", operand);

        int r = control_request("status", &status);
        if (r == 0 || r == -ESRCH)
                r = attach_process(pid, json_text(status, "socket"), arg.call_stacks, LOG_ERR,
                                   &result);
        if (r < 0)
                return r;

        if (result.stack_warning && !arg.call_stacks)
                log_warning("%s", result.stack_warning);
        return print_result(pid, &result, json);
}

static void output_attempt(const struct attempt *it, struct output *output)
{
        static const char *const outcomes[] = { [ATTEMPT_FAILED] = "failed",
                                                [ATTEMPT_SKIPPED] = "skipped",
                                                [ATTEMPT_CAPTURED] = "captured",
                                                [ATTEMPT_ATTACHED] = "attached" };
        const struct attach_result *result = &it->result;

        output_begin_row(output);
        output_count(output, "pid", "PID", (uint64_t)it->pid);
        output_count(output, "uid", "UID", it->uid);
        output_text(output, "command", "COMMAND", it->command);
        output_text(output, "runtime", "RUNTIME", result->runtime);
        output_text(output, "outcome", "OUTCOME", outcomes[it->outcome]);
        output_text(output, "capture", "CAPTURE", result->capture[0] ? result->capture : NULL);
        output_text(output, "message", "MESSAGE", it->message[0] ? it->message : NULL);
        output_want_column(output, "MESSAGE", it->message[0]);
        output_text(output, "stays_loaded", NULL, result->stays);
        output_text(output, "stack_warning", NULL, result->stack_warning);
        output_end(output);
}

static int attach_all(bool json)
{
        CLEANUP(output_freep) struct output *output = output_new(OUTPUT_TABLE, json);
        CLEANUP(json_object_putp) json_object *status = NULL;
        CLEANUP(attempts_deinit) struct attempts attempts = { 0 };
        bool any_failed = false;

        int r = control_request("status", &status);
        if (r == -ESRCH)
                log_error("no daemon is running; start jitdumpd, or profile without it: jitdumpctl "
                          "record -a --attach --duration 10");
        if (r < 0)
                return r;

        r = attempts_make_all(&attempts, json_text(status, "socket"), arg.call_stacks);
        for (size_t i = 0; i < attempts.n_all; i++) {
                output_attempt(&attempts.all[i], output);
                any_failed |= attempts.all[i].outcome == ATTEMPT_FAILED;
        }
        if (r == 0 && attempts.n_all == 0)
                log_info("found no JVM and no .NET process");
        return output_print(output) ?: r ?: any_failed;
}

static int attach(char **operands, bool json)
{
        if (arg.all == (operands[0] != NULL))
                return verb_usage_error("attach takes either a PID or --all");
        return arg.all ? attach_all(json) : attach_one(operands[0], json);
}

static const struct verb_option options[] = {
        { "all", .help = "in place of PID: every JVM and .NET process that you may attach to",
          .flag = &arg.all },
        { "call-stacks", .help = "have a JVM name its interpreted frames too, as record -g does",
          .flag = &arg.call_stacks },
        { 0 },
};

const struct verb verb_attach = {
        .name = "attach",
        .arguments = "[OPTION...] PID|--all",
        .summary = "Capture a running JVM or .NET process, with its earlier code",
        .description = "Loads an agent into the process, which stays until that ends. It needs a\n"
                       "running daemon; 'jitdumpctl record -p' does not.\n",
        .examples = "  jitdumpctl attach 4242\n"
                    "  sudo jitdumpctl attach --all\n"
                    "  jitdumpctl record -p 4242 --duration 10 && perf report\n",
        .options = options,
        .json = true,
        .max_operands = 1,
        .run = attach,
};
