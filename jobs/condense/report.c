#include "jobs/condense/condense.h"

#include "queue/condensed/index.h"

/* The time before which every change that will ever commit is in the cut or an earlier one. */
static int64_t complete_before(const json_t *cut)
{
    int64_t reached = json_member_integer(cut, "order_time"), open = json_member_integer(cut, "oldest_open_change");
    /* Without a capture there are only diffs. */
    if (reached == 0)
        reached = json_member_integer(cut, "last_commit_time");
    return open != 0 ? MIN(reached, open) : reached;
}

static json_t *layouts_report(const struct mapping *mapping, int64_t complete)
{
    json_t *layouts = json_array();
    for (size_t i = 0; i < mapping->version_count; i++) {
        int64_t until = i + 1 < mapping->version_count ? mapping->versions[i + 1]->from : 0;
        json_array_append_new(layouts, json_pack("{si so sb}", "layout", (int)i + 1, "until", json_of_time(until),
                                                 "complete", until != 0 && until <= complete));
    }
    return layouts;
}

static json_t *mapping_report(const struct mapping *mapping, const json_t *cuts, int64_t complete)
{
    static const char *const names[] = {"records", "invalid", "files", "bytes"};
    json_t *report = json_object();
    for (size_t n = 0; n < G_N_ELEMENTS(names); n++) {
        int64_t total = 0;
        for (size_t i = 0; i < json_array_size(cuts); i++)
            total += json_member_integer(
                json_object_get(json_object_get(json_array_get(cuts, i), "totals"), mapping->name), names[n]);
        json_object_set_new(report, names[n], json_integer(total));
    }
    json_object_set_new(report, "layouts", layouts_report(mapping, complete));
    return report;
}

static json_t *summarise(const struct apply_settings *settings, const json_t *head, const json_t *cuts)
{
    json_t *partitions = json_array(), *mappings = json_object();
    int64_t complete = INT64_MAX, last_commit = 0, incomplete = 0, open_units = 0;
    size_t index;
    const json_t *cut;
    json_array_foreach (cuts, index, cut) {
        complete = MIN(complete, complete_before(cut));
        last_commit = MAX(last_commit, json_member_integer(cut, "last_commit_time"));
        incomplete = MAX(incomplete, json_member_integer(cut, "incomplete_until"));
        open_units += json_member_integer(cut, "open_units");
        json_array_append_new(partitions, json_pack("{si sI sI so}", "partition", (int)index, "cuts",
                                                    (json_int_t)json_member_integer(cut, "cut"), "next_offset",
                                                    (json_int_t)cut_end(cut), "complete_before",
                                                    json_of_time(complete_before(cut))));
    }
    for (size_t i = 0; i < settings->mapping_count; i++)
        json_object_set_new(mappings, settings->mappings[i]->name,
                            mapping_report(settings->mappings[i], cuts, complete));
    return json_pack("{sO so so so sI so so}", "net", json_object_get(head, "net"), "complete_before",
                     json_of_time(complete), "last_commit", json_of_time(last_commit), "gaps_until",
                     json_of_time(incomplete), "open_units", (json_int_t)open_units, "mappings", mappings, "partitions",
                     partitions);
}

json_t *condense_report(const struct condense_request *request, struct error *err)
{
    g_autoptr(json_t) head = index_read_head(request->folder, err);
    g_autoptr(json_t) cuts = head != NULL ? index_read_last_cuts(request->folder, head, err) : NULL;
    return cuts != NULL ? summarise(request->settings, head, cuts) : NULL;
}
