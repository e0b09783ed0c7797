/* Runs a plan's steps over a record. A walk goes on after an invalid field, so that a watcher hears of them all. */
#include "schema/decoder/steps.h"

#define LOST INT32_MIN /* the shift of whatever follows an invalid count */
#define SHOWN_BYTES 32
#define SET_NULL "if_invalid: set-null"

struct plan_decoder {
    const plan *plan;
    int32_t *shifts;
    uint8_t *room;
    struct buffer json;
    uint64_t mended;
    bool allows_short;
    invalid_field_watcher *watch;
    void *watch_context;
};

/* The bytes of a field that the record has. */
struct extent {
    struct bytes raw;
    size_t offset;
    bool lost;
};

struct walk {
    const plan *plan;
    struct bytes record;
    size_t start; /* the offset in the layout of the record's first byte */
    bool whole;   /* every field must be there */
    int32_t *shifts;
    struct field_input input;
    struct value *values;
    plan_decoder *decoder; /* NULL unless decoding */
    struct buffer json;    /* the decoder's, while it decodes */
    plan_place_visitor *visit;
    void *visit_context;
    size_t end;
    struct extent unplaced; /* all that follows the start of the last table whose count was invalid */
    bool ran_out;           /* of bytes for a count or a test */
    bool failed;
    struct invalid_field fault;  /* the first that no rule mended */
    struct invalid_field probed; /* the last that a count or a test reported */
};

static inline struct extent locate(const struct walk *walk, struct place place, size_t length)
{
    int32_t shift = walk->shifts[place.anchor];
    if (G_UNLIKELY(shift == LOST))
        return (struct extent){{walk->record.data, 0}, place.offset, true};
    size_t offset = place.offset + (size_t)(ptrdiff_t)shift, index = offset - walk->start;
    if (G_UNLIKELY(index >= walk->record.length))
        return (struct extent){{walk->record.data, 0}, offset, false};
    return (struct extent){{walk->record.data + index, MIN(length, walk->record.length - index)}, offset, false};
}

static void report(struct walk *walk, const struct invalid_field *field)
{
    if (field->mended_by == IF_INVALID_STOP && !walk->failed) {
        walk->fault = *field;
        walk->failed = true;
    }
    if (walk->decoder == NULL)
        return;
    walk->decoder->mended += field->mended_by != IF_INVALID_STOP;
    if (walk->decoder->watch != NULL)
        walk->decoder->watch(field, walk->decoder->watch_context);
}

static void report_item(struct walk *walk, const struct item *item, struct extent found, const char *reason,
                        enum if_invalid policy)
{
    report(walk, &(struct invalid_field){item, found.offset, found.raw, reason, SET_NULL, policy});
}

static const char *shortfall(struct extent found)
{
    if (found.lost)
        return "cannot be found, since a table before it has an invalid count";
    return found.raw.length == 0 ? "lies past the end of the record" : "is cut short by the end of the record";
}

/* Several tables or branches may read one field. */
static void report_probe(struct walk *walk, const struct probe *probe, struct extent found, const char *reason,
                         enum if_invalid policy)
{
    if (walk->probed.item == probe->reader.item && walk->probed.offset == found.offset &&
        walk->probed.mended_by == policy)
        return;
    walk->probed = (struct invalid_field){probe->reader.item, found.offset, found.raw, reason, SET_NULL, policy};
    report(walk, &walk->probed);
}

enum reading { READ_OK, READ_ABSENT, READ_INVALID };

static enum reading read_probe(struct walk *walk, const struct probe *probe, struct extent found, int128 *number)
{
    struct value value = {0};
    bool is_whole = found.raw.length == probe->reader.length;
    walk->ran_out |= !is_whole && !found.lost;
    if (found.raw.length == 0 && !found.lost && !walk->whole)
        return READ_ABSENT;
    if (is_whole && probe->reader.read(&probe->reader, found.raw, &walk->input, &value)) {
        *number = value.number;
        return READ_OK;
    }
    if (!probe->is_output || walk->decoder == NULL)
        report_probe(walk, probe, found, is_whole ? probe->reader.reason : shortfall(found), probe->if_invalid);
    *number = 0;
    return probe->if_invalid == IF_INVALID_SET_ZERO && is_whole ? READ_OK : READ_INVALID;
}

enum verdict { FAILS, HOLDS, UNTOLD };

static enum verdict try_test(struct walk *walk, const struct test *test)
{
    struct extent found = locate(walk, test->probe.place, test->probe.reader.length);
    bool is_cut = found.raw.length < test->probe.reader.length;
    walk->ran_out |= is_cut && !found.lost;
    bool has_value = !found.lost && test_has_string(test, found.raw);
    if (found.lost || (is_cut && walk->whole) || (!has_value && test->numbers->len > 0)) {
        int128 number = 0;
        enum reading reading = read_probe(walk, &test->probe, found, &number);
        if (reading == READ_INVALID)
            return UNTOLD;
        has_value = reading == READ_OK && test_has_number(test, number);
    }
    return has_value != test->negated ? HOLDS : FAILS;
}

static enum verdict try_any(struct walk *walk, const GPtrArray *tests)
{
    enum verdict verdict = FAILS;
    for (guint i = 0; i < tests->len; i++) {
        enum verdict each = try_test(walk, tests->pdata[i]);
        if (each == HOLDS)
            return HOLDS;
        verdict = MAX(verdict, each);
    }
    return verdict;
}

static struct value mended_value(const struct walk *walk, const struct step *step)
{
    enum column_type type = step->reader.column.type;
    if (step->if_invalid != IF_INVALID_SET_ZERO || type == COLUMN_DATE || type == COLUMN_TIMESTAMP)
        return (struct value){.is_null = true};
    if (type == COLUMN_TEXT || type == COLUMN_BYTES)
        return (struct value){.bytes = {walk->input.room, 0}};
    return (struct value){.number = 0};
}

G_GNUC_NO_INLINE static void read_unusual_field(struct walk *walk, const struct step *step, struct value *value)
{
    const struct field_reader *reader = &step->reader;
    struct extent found = locate(walk, step->place, reader->length);
    bool is_cut = found.raw.length < reader->length;
    bool may_be_short = !walk->whole && !found.lost;
    *value = (struct value){.is_null = step->is_redacted || (found.raw.length == 0 && may_be_short)};
    if (value->is_null ||
        (is_cut && may_be_short && reader->may_be_cut && reader->read(reader, found.raw, &walk->input, value)))
        return;
    report_item(walk, step->item, found, is_cut ? shortfall(found) : reader->reason, step->if_invalid);
    *value = mended_value(walk, step);
}

static inline void read_field(struct walk *walk, const struct step *step, struct value *value)
{
    const struct field_reader *reader = &step->reader;
    /* A lost shift or a field before `start` wraps round, far past any record. */
    size_t index = step->place.offset + (size_t)(ptrdiff_t)walk->shifts[step->place.anchor] - walk->start;
    value->is_null = false;
    if (G_UNLIKELY(index > walk->record.length || walk->record.length - index < reader->length) ||
        !reader->read(reader, (struct bytes){walk->record.data + index, reader->length}, &walk->input, value))
        read_unusual_field(walk, step, value);
}

static void put_text(struct walk *walk, const char *text)
{
    buffer_append(&walk->json, text, strlen(text));
}

static void put_key(struct walk *walk, const struct step *step)
{
    struct buffer *json = &walk->json;
    size_t skip = json->length > 0 && json->data[json->length - 1] == '{';
    if (step->key.length > 0)
        buffer_append(json, step->key.data + skip, step->key.length - skip);
}

static void put_member(struct walk *walk, const struct step *step)
{
    struct value value;
    uint8_t *room = walk->input.room;
    read_field(walk, step, &value);
    put_key(walk, step);
    value_format_json(&step->reader.column, &value, &walk->json);
    walk->input.room = room;
}

static void put_null(struct walk *walk, const struct step *step)
{
    if (step->column != NO_COLUMN) {
        walk->values[step->column] = (struct value){.is_null = true};
    } else if (step->is_output) {
        put_key(walk, step);
        put_text(walk, "null");
    }
}

static void visit(const struct walk *walk, const struct item *item, struct extent found)
{
    found = found.lost ? walk->unplaced : found;
    if (walk->visit != NULL && found.raw.length > 0)
        walk->visit(item, found.offset, found.raw.length, walk->visit_context);
}

static void run(struct walk *walk, const struct step *step, size_t count);

/* Returns the shift of what follows the entries, were the table to have no others. */
static int32_t run_entries(struct walk *walk, const struct step *table, size_t count)
{
    int32_t shift = walk->shifts[table->place.anchor], length = (int32_t)table->item->length;
    for (size_t i = 0; i < count; i++) {
        if (table->is_output)
            put_text(walk, table->of_objects ? (i > 0 ? ",{" : "{") : (i > 0 ? "," : ""));
        walk->shifts[table->entry_anchor] = shift;
        run(walk, table + 1, table->body);
        if (table->is_output && table->of_objects)
            put_text(walk, "}");
        shift = walk->shifts[table->last_anchor];
        shift = shift == LOST ? LOST : shift + length;
    }
    return shift;
}

static enum reading read_count(struct walk *walk, const struct step *table, size_t *count)
{
    const struct item *item = table->item;
    *count = item->occurs_max;
    if (item->open_ended && !walk->whole && !walk->plan->full_tables) {
        size_t left = locate(walk, table->place, item_extent(item)).raw.length;
        *count = MAX((left + item->length - 1) / item->length, item->occurs_min);
    }
    if (table->count == NULL)
        return READ_OK;
    int128 number = 0;
    struct extent found = locate(walk, table->count->place, table->count->reader.length);
    enum reading reading = read_probe(walk, table->count, found, &number);
    *count = (size_t)number;
    if (reading != READ_OK || (number >= (int128)item->occurs_min && number <= (int128)item->occurs_max))
        return reading;
    report_probe(walk, table->count, found, "is outside the range of the table that depends on it",
                 MAX(table->if_invalid, table->count->if_invalid));
    return READ_INVALID;
}

/* Whether the table has entries to give. Otherwise it is null, or invalid. */
static bool open_table(struct walk *walk, const struct step *table, size_t *count)
{
    struct extent start = locate(walk, table->place, item_extent(table->item));
    enum reading reading = read_count(walk, table, count);
    if (table->next_anchor != 0)
        walk->shifts[table->next_anchor] = reading == READ_ABSENT ? walk->shifts[table->place.anchor] : LOST;
    if (reading == READ_INVALID && !start.lost)
        walk->unplaced = locate(walk, table->place, SIZE_MAX);
    for (size_t i = 1; walk->visit != NULL && (reading == READ_INVALID || start.lost) && i <= table->body; i++) {
        if (table[i].kind == STEP_REDACTED)
            visit(walk, table[i].item, walk->unplaced);
    }
    if (reading == READ_OK && start.lost && table->is_output && !table->is_redacted)
        report_item(walk, table->item, start, shortfall(start), table->if_invalid);
    if (reading != READ_OK || start.lost)
        return false;
    bool is_absent = start.raw.length == 0 && table->count == NULL && table->next_anchor == 0 && *count > 0;
    return !(is_absent && !walk->whole);
}

static void run_table(struct walk *walk, const struct step *table)
{
    size_t count = 0;
    if (!open_table(walk, table, &count)) {
        put_null(walk, table);
        return;
    }
    size_t start = walk->json.length;
    bool whole = walk->whole;
    if (table->is_output) {
        put_key(walk, table);
        put_text(walk, "[");
        walk->whole = true;
    }
    int32_t shift = run_entries(walk, table, count);
    walk->whole = whole;
    size_t room_taken = walk->plan->full_tables ? count : table->item->occurs_max;
    if (table->next_anchor != 0)
        walk->shifts[table->next_anchor] = shift == LOST ? LOST : shift - (int32_t)(room_taken * table->item->length);
    if (!table->is_output)
        return;
    put_text(walk, "]");
    if (table->is_redacted) {
        walk->json.length = start;
        put_null(walk, table);
    } else if (table->column != NO_COLUMN) {
        /* The buffer may yet move: point_at_tables fills in the pointer. */
        walk->values[table->column] = (struct value){.bytes = {NULL, walk->json.length - start}};
    }
}

static void run_branch(struct walk *walk, const struct step *branch)
{
    enum verdict verdict = try_any(walk, branch->tests);
    if (verdict == (branch->otherwise ? FAILS : HOLDS) || (verdict == UNTOLD && walk->visit != NULL)) {
        run(walk, branch + 1, branch->body);
        return;
    }
    for (const struct step *step = branch + 1; step <= branch + branch->body; step++) {
        put_null(walk, step);
        step += step->kind == STEP_TABLE ? step->body : 0;
    }
}

static void check_known(struct walk *walk, const struct step *step)
{
    const struct probe *probe = &((const struct test *)step->tests->pdata[0])->probe;
    struct extent found = locate(walk, probe->place, probe->reader.length);
    if (found.raw.length > 0 && try_any(walk, step->tests) == FAILS)
        report_probe(walk, probe, found, "has a value that picks none of the redefinitions", probe->if_invalid);
}

static void note_end(struct walk *walk, const struct step *step)
{
    struct extent end = locate(walk, step->place, 0);
    struct extent greatest = locate(walk, (struct place){step->place.offset, step->entry_anchor}, 0);
    if (end.lost)
        return;
    walk->end = MAX(walk->end, end.offset);
    visit(walk, step->item, locate(walk, step->place, greatest.offset - end.offset));
}

static void run(struct walk *walk, const struct step *step, size_t count)
{
    for (const struct step *end = step + count; step < end; step++) {
        if (G_LIKELY(step->kind == STEP_FIELD)) {
            if (step->column != NO_COLUMN)
                read_field(walk, step, &walk->values[step->column]);
            else
                put_member(walk, step);
            continue;
        }
        if (step->kind == STEP_TABLE)
            run_table(walk, step);
        else if (step->kind == STEP_BRANCH)
            run_branch(walk, step);
        else if (step->kind == STEP_UNKNOWN)
            check_known(walk, step);
        else if (step->kind == STEP_REDACTED)
            visit(walk, step->item, locate(walk, step->place, step->item->length));
        else
            note_end(walk, step);
        step += step->body;
    }
}

static void run_all(struct walk *walk, const GArray *steps)
{
    if (steps->len > 0)
        run(walk, &g_array_index(steps, struct step, 0), steps->len);
}

static struct walk walk_over(const plan *compiled, struct bytes record, int32_t *shifts)
{
    if (record.data == NULL)
        record.data = (const uint8_t *)"";
    return (struct walk){.plan = compiled,
                         .record = record,
                         .whole = compiled->whole_records,
                         .shifts = shifts,
                         .input.readable = record.data + record.length};
}

static const char *likely_cause(const struct walk *walk, struct bytes raw)
{
    if (raw.length > 0 && bytes_are_all(raw, walk->plan->page->space))
        return " (all spaces)";
    if (raw.length > 0 && bytes_are_all(raw, 0))
        return " (all low-values)";
    return raw.length > 0 && bytes_are_all(raw, UINT8_MAX) ? " (all high-values)" : "";
}

static bool fail(const struct walk *walk, struct error *err)
{
    const struct invalid_field *fault = &walk->fault;
    const struct layout *record = walk->plan->record;
    if (fault->item == NULL) {
        error_set(err, ERROR_DATA, "the record is %zu bytes long, but its layout has only %zu", walk->record.length,
                  walk->plan->longest_record);
        return error_set_hint(err, "The copybook may be older than the data, or that of another record. If the rest "
                                   "is of no use, end the copybook with a FILLER for it.");
    }
    g_autofree char *name = item_qualified_name(record, fault->item);
    g_autofree char *type = item_describe_type(fault->item);
    g_autofree char *hex = bytes_to_hex(fault->raw, SHOWN_BYTES);
    if (fault->raw.length < fault->item->length)
        error_set(err, ERROR_DATA,
                  "field %s (%s) at offset %zu %s: X'%s'; the record's length is %zu, the layout's %zu", name, type,
                  fault->offset, fault->reason, hex, walk->record.length, record->length);
    else
        error_set(err, ERROR_DATA, "field %s (%s) at offset %zu %s: X'%s'%s", name, type, fault->offset, fault->reason,
                  hex, likely_cause(walk, fault->raw));
    g_strlcpy(err->field, name, sizeof err->field);
    return error_set_hint(err,
                          "If the copybook and the code page are right, add this rule to the mapping: "
                          "fields: {%s: {%s}}",
                          name, fault->remedy);
}

static enum plan_match match(const plan *compiled, struct bytes record, bool allows_short, struct error *err)
{
    struct walk walk = walk_over(compiled, record, g_newa0(int32_t, compiled->anchor_count));
    walk.whole &= !allows_short;
    run_all(&walk, compiled->locate);
    /* One test that surely fails settles it, whatever the other fields hold. */
    bool all_hold = true;
    for (guint i = 0; i < compiled->where->len; i++) {
        const struct test *test = compiled->where->pdata[i];
        enum verdict verdict = try_test(&walk, test);
        if (verdict == FAILS)
            return MATCH_NO;
        all_hold &= verdict == HOLDS || test->negated;
    }
    if (!walk.failed)
        return all_hold ? MATCH_YES : MATCH_NO;
    fail(&walk, err);
    return MATCH_INVALID;
}

enum plan_match plan_match(const plan *compiled, struct bytes record, struct error *err)
{
    return match(compiled, record, false, err);
}

enum plan_match plan_decoder_match(const plan_decoder *decoder, struct bytes record, struct error *err)
{
    return match(decoder->plan, record, decoder->allows_short, err);
}

void plan_decoder_allow_short(plan_decoder *decoder, bool allowed)
{
    decoder->allows_short = allowed;
}

bool plan_measure(const plan *compiled, struct bytes data, size_t *length, struct error *err)
{
    struct walk walk = walk_over(compiled, data, g_newa0(int32_t, compiled->anchor_count));
    walk.whole = false;
    run_all(&walk, compiled->measure);
    *length = walk.ran_out ? data.length + 1 : walk.end;
    if (walk.ran_out || (!walk.failed && walk.end > 0))
        return true;
    return walk.failed ? fail(&walk, err)
                       : error_set(err, ERROR_DATA, "the record's length cannot be told from its counts and types");
}

void plan_visit_redacted(const plan *compiled, struct bytes record, plan_place_visitor *visitor, void *context)
{
    struct walk walk = walk_over(compiled, record, g_newa0(int32_t, compiled->anchor_count));
    walk.visit = visitor;
    walk.visit_context = context;
    run_all(&walk, compiled->redact);
}

plan_decoder *plan_decoder_new(const plan *compiled)
{
    plan_decoder *decoder = g_new0(plan_decoder, 1);
    decoder->plan = compiled;
    decoder->shifts = g_new0(int32_t, compiled->anchor_count);
    decoder->room = g_malloc(compiled->room + 1);
    return decoder;
}

void plan_decoder_free(plan_decoder *decoder)
{
    if (decoder == NULL)
        return;
    g_free(decoder->shifts);
    g_free(decoder->room);
    buffer_free(&decoder->json);
    g_free(decoder);
}

/* The tables' JSON lies in the buffer in the order of their steps. */
static void point_at_tables(const plan_decoder *decoder, struct value *values)
{
    const GArray *steps = decoder->plan->decode;
    const uint8_t *at = decoder->json.data;
    for (guint i = 0; i < steps->len; i++) {
        const struct step *step = &g_array_index(steps, struct step, i);
        if (step->kind == STEP_TABLE && step->column != NO_COLUMN && !values[step->column].is_null) {
            values[step->column].bytes.data = at;
            at += values[step->column].bytes.length;
        }
    }
}

static bool decode(plan_decoder *decoder, struct walk *walk, struct value *values, struct error *err)
{
    walk->decoder = decoder;
    walk->values = values;
    walk->input.room = decoder->room;
    walk->json = decoder->json;
    walk->json.length = 0;
    run_all(walk, decoder->plan->decode);
    decoder->json = walk->json;
    if (decoder->json.length > 0)
        point_at_tables(decoder, values);
    return !walk->failed || fail(walk, err);
}

static void check_surplus(struct walk *walk)
{
    size_t offset = walk->plan->longest_record;
    struct bytes surplus = {walk->record.data + offset, walk->record.length - offset};
    for (size_t i = 0; i < surplus.length; i++) {
        if (surplus.data[i] != 0 && surplus.data[i] != walk->plan->page->space) {
            report(walk,
                   &(struct invalid_field){.offset = offset, .raw = surplus, .reason = "is longer than its layout"});
            return;
        }
    }
}

bool plan_decode(plan_decoder *decoder, struct bytes record, struct value *values, struct error *err)
{
    struct walk walk = walk_over(decoder->plan, record, decoder->shifts);
    walk.decoder = decoder;
    walk.whole &= !decoder->allows_short;
    if (G_UNLIKELY(record.length > decoder->plan->longest_record))
        check_surplus(&walk);
    return decode(decoder, &walk, values, err);
}

bool plan_decode_part(plan_decoder *decoder, struct bytes part, size_t start, struct value *values, struct error *err)
{
    struct walk walk = walk_over(decoder->plan, part, decoder->shifts);
    walk.start = start;
    walk.whole = true;
    return decode(decoder, &walk, values, err);
}

uint64_t plan_decoder_mended(const plan_decoder *decoder)
{
    return decoder->mended;
}

void plan_decoder_watch(plan_decoder *decoder, invalid_field_watcher *watch, void *context)
{
    decoder->watch = watch;
    decoder->watch_context = context;
}
