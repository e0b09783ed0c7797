#include "apply/checkpoint.h"

#define CHECKPOINT_VERSION 1

const char *const count_names[COUNT_KINDS] = {"inserted",   "updated",   "deleted",  "rolled_back", "filtered",
                                              "superseded", "skipped",   "diverted", "spilled",     "discarded",
                                              "parked",     "conflicts", "mended",   "recycled"};

bool tally_needs_load(struct tally *tally, const char *reason)
{
    if (tally->needs_load != NULL)
        return false;
    tally->needs_load = g_strdup(reason);
    return true;
}

int64_t tally_applied(const struct tally *tally)
{
    return tally->counts[COUNT_INSERTED] + tally->counts[COUNT_UPDATED] + tally->counts[COUNT_DELETED];
}

static bool check_version(const json_t *saved, struct error *err)
{
    int64_t version = json_member_integer(saved, "version");
    if (version == CHECKPOINT_VERSION)
        return true;
    if (version < CHECKPOINT_VERSION) {
        error_set(err, ERROR_DAMAGED, "the checkpoint in table ironwake_state is damaged");
        return error_set_hint(err, "Restore that table together with the rest of the target.");
    }
    error_set(err, ERROR_FAILED, "cannot read a checkpoint of version %d; this ironwake reads version %d", (int)version,
              CHECKPOINT_VERSION);
    return error_set_hint(err, "Upgrade to the release that wrote it.");
}

bool checkpoint_read(struct checkpoint *point, struct bytes text, const char *const *names, size_t mapping_count,
                     struct error *err)
{
    *point = (struct checkpoint){
        .names = names, .tallies = g_new0(struct tally, mapping_count), .mapping_count = mapping_count};
    if (text.length == 0)
        return true;
    g_autoptr(json_t) saved = json_from_bytes(text);
    if (!check_version(saved, err))
        return false;
    stream_cursor_from_json(&point->cursor, json_object_get(saved, "cursor"));
    point->partitions = (int)json_member_integer(saved, "partitions");
    point->last_commit_offset = json_member_integer(saved, "last_commit_offset");
    point->last_commit_time = json_member_integer(saved, "last_commit_time");
    point->unmapped = json_member_integer(saved, "unmapped");
    for (size_t i = 0; i < mapping_count; i++) {
        const json_t *tally = json_object_get(json_object_get(saved, "mappings"), names[i]);
        for (int count = 0; count < COUNT_KINDS; count++)
            point->tallies[i].counts[count] = json_member_integer(tally, count_names[count]);
        point->tallies[i].pressure = json_member_integer(tally, "pressure");
        point->tallies[i].needs_load = g_strdup(json_string_value(json_object_get(tally, "needs_load")));
        if (tally == NULL && point->last_commit_offset > 0)
            tally_needs_load(&point->tallies[i], "it was added after changes had been applied");
    }
    return true;
}

void checkpoint_clear(struct checkpoint *point)
{
    stream_cursor_clear(&point->cursor);
    for (size_t i = 0; i < point->mapping_count; i++)
        g_free(point->tallies[i].needs_load);
    g_free(point->tallies);
    *point = (struct checkpoint){0};
}

static json_t *tally_to_json(const struct tally *tally)
{
    json_t *saved = json_pack("{ss*}", "needs_load", tally->needs_load);
    if (tally->pressure != 0)
        json_object_set_new(saved, "pressure", json_integer(tally->pressure));
    for (int count = 0; count < COUNT_KINDS; count++) {
        if (tally->counts[count] != 0)
            json_object_set_new_nocheck(saved, count_names[count], json_integer(tally->counts[count]));
    }
    return saved;
}

json_t *checkpoint_to_json(const struct checkpoint *point)
{
    json_t *mappings = json_object();
    for (size_t i = 0; i < point->mapping_count; i++)
        json_object_set_new(mappings, point->names[i], tally_to_json(&point->tallies[i]));
    return json_pack("{si so si sI sI sI so}", "version", CHECKPOINT_VERSION, "cursor",
                     stream_cursor_to_json(&point->cursor), "partitions", point->partitions, "last_commit_offset",
                     (json_int_t)point->last_commit_offset, "last_commit_time", (json_int_t)point->last_commit_time,
                     "unmapped", (json_int_t)point->unmapped, "mappings", mappings);
}

void checkpoint_json_count(json_t *point, const char *mapping, enum count count, int64_t more)
{
    json_t *tally = json_object_get(json_object_get(point, "mappings"), mapping);
    json_object_set_new(tally, count_names[count], json_integer(json_member_integer(tally, count_names[count]) + more));
}
