#include "capture/source_restore.h"

#include "base/log.h"

static void free_lane(gpointer lane)
{
    lane_free(lane);
}

static gint compare_lanes(gconstpointer left, gconstpointer right)
{
    return (*(struct lane *const *)left)->number - (*(struct lane *const *)right)->number;
}

static struct lane *revive(struct lane_context *context, const char *pattern, const json_t *saved)
{
    return lane_new(context, (int32_t)json_member_integer(saved, "number"), pattern, NULL, saved);
}

static bool has_same_text(struct lane_context *context, const char *pattern, const json_t *saved)
{
    (void)context;
    return strcmp(pattern, json_member_text(saved, "pattern")) == 0;
}

static bool has_same_files(struct lane_context *context, const char *pattern, const json_t *saved)
{
    struct lane *trial = revive(context, pattern, saved);
    bool same = log_stream_recognizes_files(trial->stream);
    lane_free(trial);
    return same;
}

static void pair_up(struct lane_context *context, GPtrArray *lanes, json_t *saved,
                    bool (*matches)(struct lane_context *context, const char *pattern, const json_t *saved))
{
    for (size_t i = 0; i < lanes->len; i++) {
        const char *pattern = context->settings->logs[i];
        for (size_t k = 0; lanes->pdata[i] == NULL && k < json_array_size(saved); k++) {
            if (!matches(context, pattern, json_array_get(saved, k)))
                continue;
            lanes->pdata[i] = revive(context, pattern, json_array_get(saved, k));
            json_array_remove(saved, k);
        }
    }
}

static bool was_in_use(struct lane_context *context, const char *pattern, const json_t *saved)
{
    (void)context;
    (void)pattern;
    return !json_is_true(json_object_get(saved, "unused"));
}

GPtrArray *lanes_restore(struct lane_context *context, json_t *saved, int32_t *next_number)
{
    GPtrArray *lanes = g_ptr_array_new_with_free_func(free_lane);
    g_ptr_array_set_size(lanes, (gint)g_strv_length(context->settings->logs));
    pair_up(context, lanes, saved, has_same_text);
    pair_up(context, lanes, saved, has_same_files);
    /* A pattern that takes the place of another is an edit of it. If it is not, reading on reports a gap; taking it for
     * a new log could pass a loss, or publish changes twice. */
    pair_up(context, lanes, saved, was_in_use);
    for (size_t i = 0; i < lanes->len; i++) {
        if (lanes->pdata[i] == NULL)
            lanes->pdata[i] = lane_new(context, (*next_number)++, context->settings->logs[i], NULL, NULL);
    }
    for (size_t k = 0; k < json_array_size(saved); k++) {
        json_t *unclaimed = json_array_get(saved, k);
        if (was_in_use(context, NULL, unclaimed))
            log_warning("\"%s\" is no longer under source.logs; its place is kept, and its open units stay open",
                        json_member_text(unclaimed, "pattern"));
        json_object_set_new(unclaimed, "unused", json_true());
    }
    g_ptr_array_sort(lanes, compare_lanes);
    return lanes;
}
