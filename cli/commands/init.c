#include <errno.h>
#include <stdio.h>

#include "base/log.h"
#include "cli/command.h"
#include "cli/pipeline.h"
#include "cli/setup/descriptions.h"
#include "cli/setup/starter.h"

static bool write_new_file(const char *path, const char *text, struct error *err)
{
    FILE *file = fopen(path, "wxe");
    if (file == NULL && errno == EEXIST) {
        error_set(err, ERROR_CONFIG, "\"%s\" exists already", path);
        return error_set_hint(err, "Remove it, or choose another name.");
    }
    bool written = file != NULL && fputs(text, file) >= 0;
    if ((file != NULL && fclose(file) != 0) || !written)
        return error_set(err, ERROR_FAILED, "could not write \"%s\": %s", path, g_strerror(errno));
    log_info("wrote %s; edit the lines marked CHANGE or CHECK, then run \"ironwake check %s\"", path, path);
    return true;
}

static void add_all(GPtrArray *paths, char **more)
{
    for (; more != NULL && *more != NULL; more++)
        g_ptr_array_add(paths, *more);
}

/* An operand that ends in .yaml is the file to write. */
static bool sort_operands(char **operands, struct starter *wanted, char **output, struct error *err)
{
    for (; *operands != NULL; operands++) {
        if (*output == NULL && (g_str_has_suffix(*operands, ".yaml") || g_str_has_suffix(*operands, ".yml")))
            *output = g_strdup(*operands);
        else
            g_ptr_array_add(description_kind_of(*operands) == DESCRIPTION_DBD ? wanted->dbds : wanted->copybooks,
                            *operands);
    }
    if (wanted->dbds->len + wanted->copybooks->len == 0)
        return error_set(err, ERROR_CONFIG, "\"init\" needs a copybook or a DBD, as in \"ironwake init account.cpy\"");
    guint data_sets = wanted->dbds->len > 0 ? 0 : wanted->copybooks->len;
    if ((wanted->datasets != NULL && g_strv_length((char **)wanted->datasets) > data_sets) ||
        (wanted->keys != NULL && g_strv_length((char **)wanted->keys) > data_sets))
        return error_set(err, ERROR_CONFIG, "--dataset and --key go once with each copybook, and not with a DBD");
    return true;
}

static bool write_pipeline(struct starter wanted, const char *output, char **overrides, struct error *err)
{
    if (overrides != NULL)
        return error_set(err, ERROR_CONFIG, "\"init\" takes no --set: edit the file that it writes");
    const char *first = (wanted.dbds->len > 0 ? wanted.dbds : wanted.copybooks)->pdata[0];
    g_autofree char *name = starter_name_after(output != NULL ? output : first);
    g_autofree char *folder = output != NULL ? g_path_get_dirname(output) : NULL;
    wanted.name = wanted.name != NULL ? wanted.name : name;
    wanted.folder = folder;
    g_autofree char *text = starter_write(&wanted, err);
    if (text == NULL)
        return false;
    g_autoptr(pipeline) trial =
        pipeline_parse(output != NULL ? output : "(new pipeline)", bytes_of_text(text), NULL, err);
    if (trial == NULL)
        return false;
    return output != NULL ? write_new_file(output, text, err) : (fputs(text, stdout), true);
}

static bool run(const struct command *command, int argc, char **argv, struct error *err)
{
    g_auto(GStrv) copybooks = NULL;
    g_auto(GStrv) dbds = NULL;
    g_auto(GStrv) datasets = NULL;
    g_auto(GStrv) keys = NULL;
    g_autofree char *name = NULL;
    g_autofree char *output = NULL;
    const GOptionEntry options[] = {
        {"copybook", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &copybooks, "A copybook; with a DBD, that of a segment",
         "[SEGMENT=]FILE"},
        {"dbd", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &dbds, "A DBD, which makes it an IMS pipeline", "FILE"},
        {"dataset", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &datasets, "The data set of each copybook in turn", "NAME"},
        {"key", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &keys, "The key of each copybook in turn", "FIELD[,FIELD]"},
        {"name", 0, 0, G_OPTION_ARG_FILENAME, &name, "The pipeline's name", "NAME"},
        {"output", 'o', 0, G_OPTION_ARG_FILENAME, &output, "Write this new file, not standard output", "FILE"},
        G_OPTION_ENTRY_NULL};
    g_auto(arguments) parsed = {0};
    if (!command_parse(command, argc, argv, options, 0, G_MAXINT, &parsed, err))
        return false;
    g_autoptr(GPtrArray) copybook_paths = g_ptr_array_new();
    g_autoptr(GPtrArray) dbd_paths = g_ptr_array_new();
    add_all(copybook_paths, copybooks);
    add_all(dbd_paths, dbds);
    struct starter wanted = {
        .name = name, .copybooks = copybook_paths, .dbds = dbd_paths, .datasets = datasets, .keys = keys};
    return sort_operands(parsed.operands, &wanted, &output, err) &&
           write_pipeline(wanted, output, parsed.overrides, err);
}

const struct command init_command = {
    .name = "init",
    .operands = "[COPYBOOK|DBD...]",
    .summary = "Write a starter pipeline file from copybooks or a DBD",
    .examples = "  ironwake init account.cpy customer.cpy > bank.yaml\n"
                "  ironwake init --copybook account.cpy --dataset PROD.ACCOUNTS --key ACCT-ID -o bank.yaml\n"
                "  ironwake init --dbd AUTHDB.dbd --copybook DETAIL=detail.cpy -o auth.yaml\n",
    .run = run,
};
