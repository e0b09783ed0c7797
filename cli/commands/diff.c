#include "jobs/diff.h"

#include <inttypes.h>
#include <stdio.h>

#include "cli/unload_call.h"

static bool run(const struct command *command, int argc, char **argv, struct error *err)
{
    g_autofree char *label = NULL;
    const GOptionEntry own = {
        "label", 0, 0, G_OPTION_ARG_FILENAME, &label, "Publish the same two files anew, once for each label", "TEXT"};
    g_auto(unload_call) call = {0};
    if (!unload_call_parse(&call, command, argc, argv, &own, "When the batch ended (default: now)", 2, err))
        return false;
    struct diff_request request = {call.subject, {call.files[0], call.files[1]}, call.as_of, label, call.old_subject};
    g_autoptr(json_t) counts = diff_run(&call.pipeline->jobs, &request, err);
    if (counts == NULL)
        return false;
    if (call.as_json)
        command_print_json(counts);
    else if (json_is_true(json_object_get(counts, "repeated")))
        printf("%s: this difference is already published, so nothing was added. If it has truly happened again, give "
               "--label.\n",
               call.subject->name);
    else
        printf("%s: published %" PRId64 " insert(s), %" PRId64 " update(s) and %" PRId64 " delete(s)\n",
               call.subject->name, json_member_integer(counts, "inserted"), json_member_integer(counts, "updated"),
               json_member_integer(counts, "deleted"));
    return true;
}

const struct command diff_command = {
    .name = "diff",
    .operands = "PIPELINE MAPPING OLD NEW",
    .summary = "Publish the difference of two unloads as changes, once",
    .examples = "  ironwake diff bank.yaml rates RATES.monday RATES.tuesday && ironwake apply bank.yaml --once\n"
                "  ironwake diff bank.yaml rates RATES.old RATES.new --records 5120 --records 5133\n",
    .run = run,
};
