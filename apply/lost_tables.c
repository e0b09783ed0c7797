#include "apply/lost_tables.h"

#include "apply/checkpoint.h"
#include "apply/state.h"
#include "base/log.h"

struct survey {
    const struct apply_settings *settings;
    struct target *target;
    struct checkpoint *points; /* for each partition */
    bool *lost;                /* for each mapping */
    bool any_lost;
};

static bool read_checkpoints(struct survey *survey, struct error *err)
{
    const struct apply_settings *settings = survey->settings;
    for (int i = 0; i < settings->partitions; i++) {
        g_auto(buffer) saved = {0};
        checkpoint_clear(&survey->points[i]);
        if (!state_read_checkpoint(survey->target, settings->pipeline, i, &saved, err) ||
            !checkpoint_read(&survey->points[i], buffer_bytes(&saved), settings->mappings, settings->mapping_count,
                             err))
            return false;
    }
    return true;
}

static bool trusts_table(const struct tally *tally)
{
    return tally->spill.state != STATE_SPILLING && tally->spill.state != STATE_PARKED && tally->needs_load == NULL;
}

static bool relies_on_rows(const struct survey *survey, size_t mapping)
{
    bool has_rows = false, trusted = false;
    for (int i = 0; i < survey->settings->partitions; i++) {
        has_rows |= tally_has_rows(&survey->points[i].tallies[mapping]);
        trusted |= trusts_table(&survey->points[i].tallies[mapping]);
    }
    return has_rows && trusted;
}

/* The checkpoints are read first: a table that a load has just made is then never taken for one that is gone. */
static bool find_lost(struct survey *survey, struct error *err)
{
    if (!read_checkpoints(survey, err))
        return false;
    survey->any_lost = false;
    for (size_t i = 0; i < survey->settings->mapping_count; i++) {
        struct table bare = {.name = survey->settings->mappings[i]->name};
        enum table_state state = TABLE_EXISTED;
        if (relies_on_rows(survey, i) && !survey->target->ops->open_table(survey->target, &bare, false, &state, err))
            return false;
        survey->lost[i] = state == TABLE_MISSING;
        survey->any_lost |= survey->lost[i];
    }
    return true;
}

static bool mark_partition(const struct survey *survey, int partition, struct error *err)
{
    struct state_owner owner = {.pipeline = survey->settings->pipeline, .partition = partition};
    struct checkpoint *point = &survey->points[partition];
    for (size_t i = 0; i < point->mapping_count; i++) {
        if (survey->lost[i] && trusts_table(&point->tallies[i]))
            tally_needs_load(&point->tallies[i], LOST_TABLE_REASON);
    }
    g_auto(buffer) saved = {0};
    g_autofree char *writer = state_interrupt(survey->target, &owner, &saved, err);
    g_autoptr(json_t) changed = checkpoint_to_json(point);
    return writer != NULL && state_store(survey->target, &owner, changed, err);
}

static bool mark_all(struct survey *survey, struct error *err)
{
    const struct apply_settings *settings = survey->settings;
    for (int i = 0; i < settings->partitions; i++) {
        if (!state_lock(survey->target, &(struct state_owner){.pipeline = settings->pipeline, .partition = i}, err))
            return false;
    }
    if (!find_lost(survey, err))
        return false;
    for (int i = 0; survey->any_lost && i < settings->partitions; i++) {
        if (!mark_partition(survey, i, err))
            return false;
    }
    if (!survey->target->ops->commit(survey->target, err))
        return false;
    for (size_t i = 0; i < settings->mapping_count; i++) {
        if (survey->lost[i])
            log_warning("mapping \"%s\" needs a load: %s", settings->mappings[i]->name, LOST_TABLE_REASON);
    }
    return true;
}

bool lost_tables_note(const struct apply_settings *settings, struct target *handle, struct error *err)
{
    if (settings->partitions == 1)
        return true;
    g_autofree struct checkpoint *points = g_new0(struct checkpoint, settings->partitions);
    g_autofree bool *lost = g_new0(bool, settings->mapping_count);
    struct survey survey = {settings, handle, points, lost, false};
    bool noted = find_lost(&survey, err) && (!survey.any_lost || mark_all(&survey, err));
    for (int i = 0; i < settings->partitions; i++)
        checkpoint_clear(&points[i]);
    return noted;
}
