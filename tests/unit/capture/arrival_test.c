/* The same logs and feed, delivered in seeded orders and piece sizes to a source that crashes now and then. */
#include <inttypes.h>

#include "capture/log_rig.h"

#define SEEDS 40

struct parcel {
    const char *name;
    GByteArray *bytes;
    size_t sent;
    int after;     /* the parcel that must have begun first, or -1: nothing can tell that a first file is missing */
    bool at_once;  /* a batch log is whole when it appears */
    size_t needed; /* of `after` */
};

static GArray *parcels;

static int add_parcel(const char *name, GByteArray *bytes, int after, size_t needed)
{
    struct parcel parcel = {name, bytes, 0, after, g_str_has_suffix(name, ".job"), needed};
    g_array_append_val(parcels, parcel);
    return (int)parcels->len - 1;
}

static struct parcel *parcel_at(int index)
{
    return &g_array_index(parcels, struct parcel, index);
}

static void add_in_files(struct test_log *log, const char *prefix, int after, size_t needed)
{
    size_t count = log->frames->len, step = count / 4 + 1;
    for (size_t from = 0; from < count; from += step) {
        log->framing = from / step % 2 == 0 ? FRAMING_BDW : FRAMING_RDW;
        GByteArray *bytes = test_log_bytes(log, from > step ? from - 3 : from, from + step);
        int index = add_parcel(rig_text("%s%zu.log", prefix, count - from), bytes, after, needed);
        if (from == 0) {
            after = index;
            needed = 400;
        }
    }
}

static void stop(void)
{
    for (int i = 0; i < (int)parcels->len; i++)
        g_byte_array_unref(parcel_at(i)->bytes);
    g_array_unref(parcels);
    rig_stop();
}

static bool deliver_a_piece(GRand *random)
{
    int first = g_rand_int_range(random, 0, (int)parcels->len);
    for (int i = 0; i < (int)parcels->len; i++) {
        struct parcel *parcel = parcel_at((first + i) % (int)parcels->len);
        if (parcel->sent == parcel->bytes->len ||
            (parcel->after >= 0 && parcel_at(parcel->after)->sent < parcel->needed))
            continue;
        size_t piece = 1 + (size_t)g_rand_int_range(random, 0, g_rand_boolean(random) ? 60 : 3000);
        parcel->sent = parcel->at_once ? parcel->bytes->len : MIN(parcel->sent + piece, parcel->bytes->len);
        file_put(parcel->name, parcel->bytes->data, parcel->sent);
        return true;
    }
    return false;
}

/* As the publisher does: keeps a message only if it is beyond the last one of its log. */
struct sink {
    GString *text;
    int64_t last[3];
};

static void keep(struct sink *sink, const struct message *message)
{
    const struct position *at = &message->position;
    int64_t place = at->record << 31 | at->part;
    if (place <= sink->last[at->log])
        return;
    sink->last[at->log] = place;
    g_string_append_printf(sink->text, "%d %" PRId64 " %.*s %d\n", at->log, place, BYTES_FORMAT(message->unit),
                           message->kind == MESSAGE_MARKER ? (int)message->marker.outcome : -1);
}

/* With a NULL `random`, everything is there from the start. A source that stops at a gap is started again. */
static char *publish(GRand *random)
{
    struct sink sink = {.text = g_string_new(NULL)};
    g_autoptr(json_t) saved = NULL;
    g_autoptr(source) reader = NULL;
    for (int i = 0; i < (int)parcels->len; i++) {
        struct parcel *parcel = parcel_at(i);
        parcel->sent = random == NULL ? parcel->bytes->len : 0;
        if (random == NULL)
            file_put(parcel->name, parcel->bytes->data, parcel->sent);
        else
            file_remove(parcel->name);
    }
    for (bool more = true; more;) {
        more = random != NULL && deliver_a_piece(random);
        if (reader == NULL)
            reader = source_open(&rig.settings, rig.pipeline->mappings, rig.mapping_count, saved, &rig.err);
        enum source_step step;
        for (struct message message; (step = source_next(reader, &message, &rig.err)) == SOURCE_MESSAGE;) {
            keep(&sink, &message);
            json_t *state = random != NULL && g_rand_int_range(random, 0, 9) == 0 ? source_save(reader) : NULL;
            if (state != NULL) {
                json_decref(saved);
                saved = state;
            }
        }
        assert_ok(step == SOURCE_IDLE || (more && rig.err.kind == ERROR_DAMAGED), rig.err);
        if (step == SOURCE_FAILED || (more && g_rand_int_range(random, 0, 5) == 0))
            g_clear_pointer(&reader, source_free);
    }
    return g_string_free(sink.text, FALSE);
}

static void check_every_seed(size_t least_messages)
{
    g_autofree char *want = publish(NULL);
    g_auto(GStrv) lines = g_strsplit(want, "\n", -1);
    cr_assert_geq(g_strv_length(lines), least_messages);
    for (guint32 seed = 1; seed <= SEEDS; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        g_autofree char *got = publish(random);
        cr_assert(strcmp(got, want) == 0, "seed %u", seed);
    }
}

static void add_job(GByteArray *feed, int number, bool abends)
{
    struct test_log *job = test_log_new("J");
    const char *id = rig_text("JOB%d", number), *start = feed_start_line(id);
    ims_change(job, 1, "ISRT", "DB/ROOT", "J1", "J1aa");
    ims(job, 1, CHECKPOINT, 0);
    ims_change(job, 1, "DLET", "DB/ROOT", "J1", NULL);
    ims(job, 1, abends ? SETS : END_OF_JOB, 0);
    const char *lines = rig_text("%s%s", start, feed_end_line(id));
    g_byte_array_append(feed, (const uint8_t *)lines, (guint)strlen(lines));
    add_parcel(rig_text("%s.job", id), test_log_bytes(job, 0, SIZE_MAX), -1, 0);
}

Test(arrival, does_not_change_the_order_of_subsystems_and_jobs, .init = rig_start_ims, .fini = stop)
{
    parcels = g_array_new(FALSE, FALSE, sizeof(struct parcel));
    rig_patterns("a*.log b*.log");
    rig.settings.feed = (char *)rig_text("%s", scratch_path("feed"));
    struct test_log *logs[] = {test_log_new("A"), test_log_new("B")};
    GByteArray *feed = g_byte_array_new();
    g_autoptr(GRand) random = g_rand_new_with_seed(7);
    const char *elements = ims_elements("", "ISRT", "DB/ROOT", "K1", "K1aa");
    for (int step = 0; step < 120; step++) {
        static const int codes[] = {COMMIT, COMMIT, ABORT, SETS, ROLS};
        struct test_log *log = logs[g_rand_int_range(random, 0, 2)];
        int unit = g_rand_int_range(random, 1, 4), choice = g_rand_int_range(random, 0, 11);
        if (step % 50 == 10)
            add_job(feed, step, step == 60);
        if (choice < 5) {
            ims(log, unit, codes[choice], 1);
        } else {
            ims_change_record(log, unit, 0x43, rig_text("%.20s", elements));
            ims_change_record(log, unit, 0x83, elements + 20);
        }
    }
    ims_noise(logs[0]);
    ims_noise(logs[1]);
    /* The last start line is in the feed before an online log is; the last end line may come at any time. */
    size_t starts = feed->len - strlen(feed_end_line("JOB110"));
    int feed_parcel = add_parcel("feed", feed, -1, 0);
    add_in_files(logs[0], "a", feed_parcel, starts);
    add_in_files(logs[1], "b", feed_parcel, starts);
    check_every_seed(90);
}

Test(arrival, does_not_change_a_cics_log, .init = rig_start_cics, .fini = stop)
{
    parcels = g_array_new(FALSE, FALSE, sizeof(struct parcel));
    struct test_log *log = test_log_new("");
    struct region regions[] = {region_start(log, "A"), region_start(log, "B")};
    g_autoptr(GRand) random = g_rand_new_with_seed(7);
    for (int step = 0; step < 100; step++) {
        static const enum cics_kind kinds[] = {CICS_READ_UPDATE,  CICS_WRITE_UPDATE, CICS_WRITE_ADD_COMPLETE,
                                               CICS_WRITE_DELETE, CICS_COMMIT,       CICS_BACKOUT};
        if (step == 50)
            regions[0] = region_start(log, "A");
        cics(&regions[step % 2], g_rand_int_range(random, 2, 5), kinds[g_rand_int_range(random, 0, 6)],
             step % 7 == 0 ? "TEMP" : "ACCTS", "K1aa");
    }
    add_in_files(log, "c", -1, 0);
    check_every_seed(60);
}
