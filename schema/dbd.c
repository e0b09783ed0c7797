/* Gives meaning to the statements of a DBD. Keywords that do not bear on capture are passed over, as IMS adds new ones
 * with each release; an unknown statement is refused, since a misspelt FIELD would lose a key. */
#include "schema/dbd.h"

#include "base/user_input.h"
#include "schema/assembler.h"

enum { MAX_SEGMENT_BYTES = 32767, MAX_FIELDS = 20000, MAX_DIGITS = 31, MAX_NAME = 8, MAX_FIELD_NESTING = 32 };

struct builder {
    struct dbd *database;
    char *encoding;
    struct dbd_capture capture;
    struct dbd_segment *segment; /* the latest */
    struct dbd_field *field;     /* the one that a DFSMARSH would describe */
    GHashTable *fields;          /* the latest segment's, by either name */
    size_t field_total;
};

static const char *word_of(const struct statement *statement, const char *keyword)
{
    return operand_word(statement_find(statement, keyword), 0);
}

static char *copy_or_inherit(const char *own, const char *inherited)
{
    return g_strdup(*own != '\0' ? own : inherited);
}

static bool read_number(const struct statement *statement, const char *keyword, size_t index, size_t least, size_t most,
                        size_t *number, struct error *err)
{
    const struct operand *operand = statement_find(statement, keyword);
    if (operand == NULL)
        return statement_fail(statement, NULL, err, "%s lacks %s=", statement->operation, keyword);
    guint64 value = 0;
    if (!g_ascii_string_to_unsigned(operand_word(operand, index), 10, least, most, &value, NULL))
        return statement_fail(statement, operand, err, "%s takes a number from %zu to %zu, not \"%s\"", keyword, least,
                              most, operand_word(operand, index));
    *number = value;
    return true;
}

static bool check_name(const struct statement *statement, struct error *err)
{
    const char *name = word_of(statement, "NAME");
    if (*name == '\0')
        return statement_fail(statement, NULL, err, "%s lacks NAME=", statement->operation);
    if (strlen(name) > MAX_NAME || strpbrk(name, "/ ") != NULL)
        return statement_fail(statement, statement_find(statement, "NAME"), err,
                              "\"%s\" is not a name of 1 to 8 letters and digits", name);
    return true;
}

static void set_option(const char *word, const char *option, bool *value)
{
    if (strcmp(word, option) == 0)
        *value = true;
    else if (g_str_has_prefix(word, "NO") && strcmp(word + 2, option) == 0)
        *value = false;
}

static struct dbd_capture read_exit(const struct operand *request)
{
    struct dbd_capture capture = {
        .log = strcmp(operand_word(request, 0), "*") == 0, .key = true, .data = true, .cascade = true};
    for (size_t i = 1; operand_item(request, i) != NULL; i++) {
        const char *word = operand_word(request, i);
        set_option(word, "CASCADE", &capture.cascade);
        if (operand_item(request, i)->items != NULL)
            continue; /* the cascade's own options */
        set_option(word, "LOG", &capture.log);
        set_option(word, "KEY", &capture.key);
        set_option(word, "DATA", &capture.data);
        set_option(word, "PATH", &capture.path);
    }
    return capture;
}

static struct dbd_capture read_exits(const struct statement *statement, struct dbd_capture inherited)
{
    const struct operand *exits = statement_find(statement, "EXIT");
    if (exits == NULL)
        return inherited;
    if (operand_item(exits, 0)->items == NULL)
        return read_exit(exits);
    struct dbd_capture capture = {0};
    for (size_t i = 0; !capture.log && operand_item(exits, i) != NULL; i++)
        capture = read_exit(operand_item(exits, i));
    return capture;
}

static bool read_dbd(struct builder *build, const struct statement *statement, struct error *err)
{
    if (build->database->name != NULL)
        return statement_fail(statement, NULL, err, "a second DBD statement: a file describes one database");
    if (!check_name(statement, err))
        return false;
    build->database->name = g_ascii_strup(word_of(statement, "NAME"), -1);
    build->database->access = g_strdup(word_of(statement, "ACCESS"));
    build->encoding = copy_or_inherit(word_of(statement, "ENCODING"), NULL);
    build->capture = read_exits(statement, build->capture);
    return true;
}

static struct dbd_segment *segment_named(const struct dbd *database, const char *name)
{
    for (size_t i = 0; i < database->segment_count; i++) {
        if (g_ascii_strcasecmp(database->segments[i]->name, name) == 0)
            return database->segments[i];
    }
    return NULL;
}

static bool read_parent(struct dbd_segment *segment, const struct dbd_segment *previous,
                        const struct statement *statement, struct error *err)
{
    const struct operand *operand = statement_find(statement, "PARENT");
    const char *name = operand_word(operand, 0);
    segment->level = 1;
    if (*name == '\0' || strcmp(name, "0") == 0)
        return previous == NULL || statement_fail(statement, operand, err,
                                                  "segment %s would be a second root: name its PARENT", segment->name);
    while (previous != NULL && strcmp(previous->name, name) != 0)
        previous = previous->parent;
    if (previous == NULL)
        return statement_fail(statement, operand, err,
                              "parent %s is neither the segment above nor one of its ancestors: SEGM statements go in "
                              "hierarchical order",
                              name);
    if (previous->level == DBD_MAX_LEVELS)
        return statement_fail(statement, operand, err, "a database has at most %d levels", DBD_MAX_LEVELS);
    segment->parent = previous;
    segment->level = previous->level + 1;
    segment->concatenated_key_length = previous->concatenated_key_length;
    segment->is_logical_child = operand_item(operand, 1) != NULL && operand_item(operand, 1)->items != NULL;
    return true;
}

static bool read_lengths(const struct dbd *database, struct dbd_segment *segment, const struct statement *statement,
                         struct error *err)
{
    const struct operand *operand = statement_find(statement, "BYTES");
    if (operand == NULL && statement_find(statement, "SOURCE") != NULL)
        return true; /* a view of another segment, with no bytes of its own */
    if (!read_number(statement, "BYTES", 0, 1, MAX_SEGMENT_BYTES, &segment->max_length, err))
        return false;
    segment->min_length = segment->max_length;
    if (*operand_word(operand, 1) == '\0')
        return true;
    if (!read_number(statement, "BYTES", 1, 1, segment->max_length, &segment->min_length, err))
        return false;
    segment->is_variable = strcmp(database->access, "DEDB") != 0 || segment->min_length != segment->max_length;
    return true;
}

static bool read_segment(struct builder *build, const struct statement *statement, struct error *err)
{
    struct dbd *database = build->database;
    if (!check_name(statement, err))
        return false;
    const struct dbd_segment *twin = segment_named(database, word_of(statement, "NAME"));
    if (twin != NULL)
        return statement_fail(statement, statement_find(statement, "NAME"), err,
                              "segment %s is already defined at line %d", twin->name, twin->line);
    if (database->segment_count == DBD_MAX_SEGMENTS)
        return statement_fail(statement, NULL, err, "a database has at most %d segment types", DBD_MAX_SEGMENTS);

    const struct dbd_segment *previous = build->segment;
    struct dbd_segment *segment = build->segment = g_new0(struct dbd_segment, 1);
    database->segments[database->segment_count++] = segment;
    segment->name = g_ascii_strup(word_of(statement, "NAME"), -1);
    segment->line = statement->line;
    segment->code = (int)database->segment_count;
    segment->encoding = copy_or_inherit(word_of(statement, "ENCODING"), build->encoding);
    segment->capture = read_exits(statement, build->capture);
    build->field = NULL;
    g_hash_table_remove_all(build->fields);
    return read_parent(segment, previous, statement, err) && read_lengths(database, segment, statement, err);
}

struct data_type {
    const char *name;
    enum dbd_storage storage;
    size_t length; /* 0 for any */
    bool is_signed;
    enum dbd_time time;
};

/* TYPE's letters, DATATYPE's words and INTERNALTYPECONVERTER's. A DBD does not say whether a FLOAT is hexadecimal or
 * IEEE, nor how a time is stored unless a converter does, so these stay bytes. */
static const struct data_type data_types[] = {
    {"C", DBD_TEXT, 0, false, DBD_NOT_A_TIME},
    {"X", DBD_BYTES, 0, false, DBD_NOT_A_TIME},
    {"P", DBD_PACKED, 0, true, DBD_NOT_A_TIME},
    {"F", DBD_INTEGER, 4, true, DBD_NOT_A_TIME},
    {"H", DBD_INTEGER, 2, true, DBD_NOT_A_TIME},
    {"CHAR", DBD_TEXT, 0, false, DBD_NOT_A_TIME},
    {"DECIMAL", DBD_PACKED, 0, true, DBD_NOT_A_TIME},
    {"PACKEDDECIMAL", DBD_PACKED, 0, true, DBD_NOT_A_TIME},
    {"ZONEDDECIMAL", DBD_ZONED, 0, true, DBD_NOT_A_TIME},
    {"BYTE", DBD_INTEGER, 1, true, DBD_NOT_A_TIME},
    {"UBYTE", DBD_INTEGER, 1, false, DBD_NOT_A_TIME},
    {"SHORT", DBD_INTEGER, 2, true, DBD_NOT_A_TIME},
    {"USHORT", DBD_INTEGER, 2, false, DBD_NOT_A_TIME},
    {"INT", DBD_INTEGER, 4, true, DBD_NOT_A_TIME},
    {"UINT", DBD_INTEGER, 4, false, DBD_NOT_A_TIME},
    {"LONG", DBD_INTEGER, 8, true, DBD_NOT_A_TIME},
    {"ULONG", DBD_INTEGER, 8, false, DBD_NOT_A_TIME},
    {"DATE", DBD_BYTES, 0, false, DBD_DATE},
    {"TIME", DBD_BYTES, 0, false, DBD_TIME},
    {"TIMESTAMP", DBD_BYTES, 0, false, DBD_TIMESTAMP},
    {"STRUCT", DBD_STRUCT, 0, false, DBD_NOT_A_TIME},
    {"ARRAY", DBD_ARRAY, 0, false, DBD_NOT_A_TIME},
    {"FLOAT", DBD_BYTES, 4, false, DBD_NOT_A_TIME},
    {"DOUBLE", DBD_BYTES, 8, false, DBD_NOT_A_TIME},
    {"BINARY", DBD_BYTES, 0, false, DBD_NOT_A_TIME},
    {"BIT", DBD_BYTES, 0, false, DBD_NOT_A_TIME},
    {"BLOB", DBD_BYTES, 0, false, DBD_NOT_A_TIME},
    {"CLOB", DBD_TEXT, 0, false, DBD_NOT_A_TIME},
    {"XML", DBD_BYTES, 0, false, DBD_NOT_A_TIME},
    {"XML_CLOB", DBD_BYTES, 0, false, DBD_NOT_A_TIME},
    {"OTHER", DBD_BYTES, 0, false, DBD_NOT_A_TIME},
};

static bool set_type(struct dbd_field *field, const struct statement *statement, const struct operand *operand,
                     struct error *err)
{
    const char *name = *operand->text != '\0' ? operand->text : operand_word(operand, 0);
    for (const struct data_type *type = data_types; type < data_types + G_N_ELEMENTS(data_types); type++) {
        if (strcmp(type->name, name) != 0)
            continue;
        if (type->length != 0 && type->length != field->length)
            return statement_fail(statement, operand, err, "%s=%s takes %zu bytes, but field %s has %zu",
                                  operand->keyword, name, type->length, field->name, field->length);
        field->storage = type->storage;
        field->is_signed = type->is_signed;
        field->time = type->time != DBD_NOT_A_TIME ? type->time : field->time;
        return true;
    }
    return statement_fail(statement, operand, err, "%s=%s is not a type that IMS knows", operand->keyword, name);
}

/* The digits follow from the length, which is what is stored; DECIMAL(p,s) gives the scale. */
static void size_decimal(struct dbd_field *field)
{
    if (field->storage != DBD_PACKED && field->storage != DBD_ZONED)
        return;
    field->precision = (int)(field->storage == DBD_PACKED ? 2 * field->length - 1 : field->length);
    if (field->precision > MAX_DIGITS)
        field->storage = DBD_BYTES;
}

static bool read_type(struct dbd_field *field, const struct statement *statement, struct error *err)
{
    const struct operand *type = statement_find(statement, "DATATYPE");
    if (type == NULL)
        type = statement_find(statement, "TYPE");
    if (type == NULL)
        return true;
    if (!set_type(field, statement, type, err))
        return false;
    size_t precision = 0;
    size_t scale = 0;
    if (strcmp(type->text, "DECIMAL") == 0 && type->items != NULL &&
        (!read_number(statement, "DATATYPE", 0, 1, MAX_DIGITS, &precision, err) ||
         (*operand_word(type, 1) != '\0' && !read_number(statement, "DATATYPE", 1, 0, precision, &scale, err))))
        return false;
    field->scale = (int)scale;
    size_decimal(field);
    return true;
}

/* Leaves `*field` NULL if the keyword is absent. */
static bool find_reference(const struct builder *build, const struct statement *statement, const char *keyword,
                           const struct dbd_field **field, struct error *err)
{
    const char *name = word_of(statement, keyword);
    *field = g_hash_table_lookup(build->fields, name);
    return *name == '\0' || *field != NULL ||
           statement_fail(statement, statement_find(statement, keyword), err,
                          "%s=%s names no earlier field of segment %s", keyword, name, build->segment->name);
}

static bool read_offset(const struct builder *build, struct dbd_field *field, const struct statement *statement,
                        struct error *err)
{
    const struct dbd_field *before = NULL;
    if (!find_reference(build, statement, "STARTAFTER", &before, err))
        return false;
    if (before != NULL) {
        field->offset = before->offset + before->length;
        return true;
    }
    bool is_relative = field->parent != NULL && statement_find(statement, "RELSTART") != NULL;
    size_t start = 0;
    if (!read_number(statement, is_relative ? "RELSTART" : "START", 0, 1, MAX_SEGMENT_BYTES, &start, err))
        return false;
    field->offset = start - 1 + (is_relative ? field->parent->offset : 0);
    return true;
}

static bool check_parent(const struct dbd_field *field, const struct statement *statement, struct error *err)
{
    const struct dbd_field *parent = field->parent;
    const struct operand *operand = statement_find(statement, "PARENT");
    if (parent->storage != DBD_STRUCT && parent->storage != DBD_ARRAY)
        return statement_fail(statement, operand, err, "field %s is neither a STRUCT nor an ARRAY", parent->name);
    size_t room = parent->storage == DBD_ARRAY ? parent->length / parent->max_occurs : parent->length;
    if (field->offset < parent->offset || field->offset + field->length > parent->offset + room)
        return statement_fail(statement, operand, err, "field %s does not lie within %s", field->name, parent->name);
    int depth = 0;
    for (; parent != NULL; parent = parent->parent)
        depth++;
    return depth <= MAX_FIELD_NESTING ||
           statement_fail(statement, operand, err, "fields are nested more than %d deep", MAX_FIELD_NESTING);
}

static bool read_place(const struct builder *build, struct dbd_field *field, const struct statement *statement,
                       struct error *err)
{
    const struct dbd_segment *segment = build->segment;
    const char *size = statement_find(statement, "MAXBYTES") != NULL ? "MAXBYTES" : "BYTES";
    if (!find_reference(build, statement, "PARENT", &field->parent, err) ||
        !read_number(statement, size, 0, 1, MAX_SEGMENT_BYTES, &field->length, err) ||
        !read_offset(build, field, statement, err))
        return false;
    if (field->offset + field->length > segment->max_length)
        return statement_fail(statement, statement_find(statement, size), err,
                              "field %s ends at byte %zu, but segment %s has %zu bytes", field->name,
                              field->offset + field->length, segment->name, segment->max_length);
    return field->parent == NULL || check_parent(field, statement, err);
}

static bool read_array(const struct builder *build, struct dbd_field *field, const struct statement *statement,
                       struct error *err)
{
    if (!read_number(statement, "MAXOCCURS", 0, 1, field->length, &field->max_occurs, err) ||
        !find_reference(build, statement, "DEPENDSON", &field->depends_on, err))
        return false;
    field->min_occurs = field->depends_on != NULL ? 0 : field->max_occurs;
    return statement_find(statement, "MINOCCURS") == NULL ||
           read_number(statement, "MINOCCURS", 0, 0, field->max_occurs, &field->min_occurs, err);
}

static bool read_sequence(struct dbd_segment *segment, const struct dbd_field *field, const struct statement *statement,
                          struct error *err)
{
    const struct operand *name = statement_find(statement, "NAME");
    const char *role = operand_word(name, 1);
    const char *uniqueness = operand_word(name, 2);
    if (*role == '\0' && *uniqueness == '\0')
        return true;
    if (strcmp(role, "SEQ") != 0 ||
        (*uniqueness != '\0' && strcmp(uniqueness, "U") != 0 && strcmp(uniqueness, "M") != 0))
        return statement_fail(statement, name, err, "expected NAME=(%s,SEQ,U) or NAME=(%s,SEQ,M)",
                              operand_word(name, 0), operand_word(name, 0));
    if (segment->key != NULL)
        return statement_fail(statement, name, err, "segment %s already has the sequence field %s", segment->name,
                              segment->key->name);
    segment->key = field;
    segment->key_is_unique = strcmp(uniqueness, "M") != 0;
    segment->concatenated_key_length += field->length;
    return true;
}

static struct dbd_field *add_field(struct dbd_segment *segment, const struct statement *statement)
{
    struct dbd_field *field = g_new0(struct dbd_field, 1);
    if ((segment->field_count & (segment->field_count + 1)) == 0)
        segment->fields = g_renew(struct dbd_field *, segment->fields, 2 * segment->field_count + 1);
    segment->fields[segment->field_count++] = field;
    field->short_name = copy_or_inherit(word_of(statement, "NAME"), NULL);
    field->name = copy_or_inherit(word_of(statement, "EXTERNALNAME"), field->short_name);
    field->line = statement->line;
    field->is_alternative =
        statement_find(statement, "REDEFINES") != NULL || statement_find(statement, "CASENAME") != NULL;
    return field;
}

static bool read_field(struct builder *build, const struct statement *statement, struct error *err)
{
    struct dbd_segment *segment = build->segment;
    if (segment == NULL)
        return statement_fail(statement, NULL, err, "FIELD comes before any SEGM");
    build->field = NULL;
    if (*word_of(statement, "NAME") == '/' || segment->max_length == 0)
        return true; /* not the segment's own bytes */
    if (++build->field_total > MAX_FIELDS)
        return statement_fail(statement, NULL, err, "a database has at most %d fields", MAX_FIELDS);

    struct dbd_field *field = build->field = add_field(segment, statement);
    if (field->name == NULL)
        return statement_fail(statement, NULL, err, "FIELD lacks NAME= or EXTERNALNAME=");
    const struct dbd_field *twin = g_hash_table_lookup(build->fields, field->name);
    if (twin != NULL && strcmp(twin->name, field->name) == 0)
        return statement_fail(statement, NULL, err, "field %s is already defined at line %d", twin->name, twin->line);
    if (!read_place(build, field, statement, err) || !read_type(field, statement, err) ||
        (field->storage == DBD_ARRAY && !read_array(build, field, statement, err)))
        return false;
    g_hash_table_insert(build->fields, field->name, field);
    if (field->short_name != NULL && !g_hash_table_contains(build->fields, field->short_name))
        g_hash_table_insert(build->fields, field->short_name, field);
    return read_sequence(segment, field, statement, err);
}

static bool read_marshaller(struct builder *build, const struct statement *statement, struct error *err)
{
    struct dbd_field *field = g_steal_pointer(&build->field);
    if (field == NULL)
        return statement_fail(statement, NULL, err, "DFSMARSH must come directly after its FIELD");
    if (field->storage == DBD_STRUCT || field->storage == DBD_ARRAY)
        return true;
    const struct operand *converter = statement_find(statement, "INTERNALTYPECONVERTER");
    if (converter != NULL && !set_type(field, statement, converter, err))
        return false;
    if (field->storage == DBD_STRUCT || field->storage == DBD_ARRAY)
        return statement_fail(statement, converter, err, "this converter needs the same DATATYPE on its FIELD");
    if (statement_find(statement, "USERTYPECONVERTER") != NULL)
        field->storage = DBD_BYTES; /* only the site's own Java class can read it */
    size_decimal(field);
    if (field->storage == DBD_PACKED || field->storage == DBD_ZONED)
        field->is_signed = strcmp(word_of(statement, "ISSIGNED"), "N") != 0;
    field->pattern = copy_or_inherit(word_of(statement, "PATTERN"), NULL);
    field->encoding = copy_or_inherit(word_of(statement, "ENCODING"), NULL);
    return true;
}

static bool read_statement(const struct statement *statement, void *context, struct error *err)
{
    static const char *const passed_over[] = {"DATASET", "AREA", "LCHILD", "XDFLD", "DFSMAP", "DFSCASE", NULL};
    struct builder *build = context;
    if (strcmp(statement->operation, "DBD") == 0)
        return read_dbd(build, statement, err);
    if (build->database->name == NULL) {
        statement_fail(statement, NULL, err, "expected the DBD statement, but found \"%s\"", statement->operation);
        return error_set_hint(err, "Give the DBD's assembler source, transferred as text.");
    }
    if (strcmp(statement->operation, "SEGM") == 0)
        return read_segment(build, statement, err);
    if (strcmp(statement->operation, "FIELD") == 0)
        return read_field(build, statement, err);
    if (strcmp(statement->operation, "DFSMARSH") == 0)
        return read_marshaller(build, statement, err);
    return g_strv_contains(passed_over, statement->operation) ||
           statement_fail(statement, NULL, err, "\"%s\" is not a statement of a DBD", statement->operation);
}

struct dbd *dbd_parse(struct bytes source, const char *path, struct error *err)
{
    g_autoptr(dbd) database = g_atomic_rc_box_new0(struct dbd);
    g_autoptr(GHashTable) fields = g_hash_table_new(g_str_hash, g_str_equal);
    database->segments = g_new0(struct dbd_segment *, DBD_MAX_SEGMENTS);
    struct builder build = {.database = database, .fields = fields};
    bool read = assembler_read(source, path, read_statement, &build, err);
    g_free(build.encoding);
    if (read && database->name == NULL)
        read = error_set(err, ERROR_CONFIG, "%s: there is no DBD statement", path);
    return read ? g_steal_pointer(&database) : NULL;
}

struct dbd *dbd_load(const char *path, struct error *err)
{
    g_auto(buffer) source = {0};
    if (!user_file_read("DBD", path, DBD_MAX_SOURCE_BYTES, &source, err))
        return NULL;
    return dbd_parse(buffer_bytes(&source), path, err);
}

static void segment_free(struct dbd_segment *segment)
{
    for (size_t i = 0; i < segment->field_count; i++) {
        struct dbd_field *field = segment->fields[i];
        g_free(field->name);
        g_free(field->short_name);
        g_free(field->pattern);
        g_free(field->encoding);
        g_free(field);
    }
    g_free(segment->fields);
    g_free(segment->name);
    g_free(segment->encoding);
    g_free(segment);
}

static void dbd_clear(gpointer data)
{
    struct dbd *database = data;
    for (size_t i = 0; i < database->segment_count; i++)
        segment_free(database->segments[i]);
    g_free(database->segments);
    g_free(database->name);
    g_free(database->access);
}

struct dbd *dbd_share(const struct dbd *database)
{
    return g_atomic_rc_box_acquire((struct dbd *)database);
}

void dbd_free(struct dbd *database)
{
    if (database != NULL)
        g_atomic_rc_box_release_full(database, dbd_clear);
}

const struct dbd_segment *dbd_find_segment(const struct dbd *database, const char *name, struct error *err)
{
    const struct dbd_segment *segment = segment_named(database, name);
    if (segment != NULL)
        return segment;
    g_autoptr(GString) names = g_string_new(NULL);
    for (size_t i = 0; i < database->segment_count; i++)
        g_string_append_printf(names, "%s%s", i > 0 ? ", " : "", database->segments[i]->name);
    error_set(err, ERROR_CONFIG, "database %s has no segment \"%s\"", database->name, name);
    error_set_hint(err, "Its segments are: %s.", names->len > 0 ? names->str : "none");
    return NULL;
}
