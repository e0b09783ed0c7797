#include "apply/exceptions/ledger_table.h"

static const struct column all_columns[LEDGER_COLUMNS] = {
    TEXT_COLUMN("pipeline"),
    BIGINT_COLUMN("partition_number"),
    TEXT_COLUMN("id"),
    TEXT_COLUMN("mapping"),
    TEXT_COLUMN("state"),
    BIGINT_COLUMN("dismissed_at"),
    BIGINT_COLUMN("live"),
    TEXT_COLUMN("kind"),
    TEXT_COLUMN("field"),
    TEXT_COLUMN("cause"),
    TEXT_COLUMN("operation"),
    BYTES_COLUMN("source_key"),
    BYTES_COLUMN("stale_key"),
    BIGINT_COLUMN("commit_time"),
    BIGINT_COLUMN("commit_offset"),
    BIGINT_COLUMN("ordinal"),
    BIGINT_COLUMN("foreign_stream"),
    BYTES_COLUMN("message"),
};

#define BIT(column) (1U << LEDGER_##column)
#define PRIMARY_KEY (BIT(PIPELINE) | BIT(PARTITION) | BIT(ID))
#define ALL (BIT(COLUMNS) - 1)

/* The columns that each view matches, and all that it has. */
static const struct {
    uint32_t key, all;
} shapes[LEDGER_VIEWS] = {
    [LEDGER_WHOLE] = {PRIMARY_KEY, ALL},
    [LEDGER_CLOSING] = {PRIMARY_KEY | BIT(DISMISSED_AT), BIT(STATE) | BIT(LIVE) | BIT(KIND) | BIT(FIELD) | BIT(CAUSE)},
    [LEDGER_DISMISSING] = {PRIMARY_KEY | BIT(STATE), BIT(DISMISSED_AT)},
    [LEDGER_LIVING] = {BIT(PIPELINE) | BIT(PARTITION) | BIT(LIVE), ALL & ~BIT(MESSAGE)},
    [LEDGER_LISTING] = {PRIMARY_KEY, ALL & ~BIT(MESSAGE)},
};

static struct view {
    struct table table;
    struct column columns[LEDGER_COLUMNS];
    enum ledger_column places[LEDGER_COLUMNS];
} views[LEDGER_VIEWS];

static void add_columns(struct view *view, uint32_t set)
{
    for (int column = 0; column < LEDGER_COLUMNS; column++) {
        if (set >> column & 1) {
            view->places[view->table.column_count] = (enum ledger_column)column;
            view->columns[view->table.column_count++] = all_columns[column];
        }
    }
}

static gpointer build_views(gpointer unused)
{
    for (size_t i = 0; i < LEDGER_VIEWS; i++) {
        views[i].table = (struct table){.name = "ironwake_exceptions", .columns = views[i].columns};
        add_columns(&views[i], shapes[i].key);
        views[i].table.key_count = views[i].table.column_count;
        add_columns(&views[i], shapes[i].all & ~shapes[i].key);
    }
    return unused;
}

static const struct view *view_of(enum ledger_view view)
{
    static GOnce once = G_ONCE_INIT;
    g_once(&once, build_views, NULL);
    return &views[view];
}

const struct table *ledger_table(enum ledger_view view)
{
    return &view_of(view)->table;
}

bool ledger_table_open(struct target *handle, bool create, bool *exists, struct error *err)
{
    const struct table *tables[LEDGER_VIEWS];
    for (int view = 0; view < LEDGER_VIEWS; view++)
        tables[view] = ledger_table((enum ledger_view)view);
    return target_open_tables(handle, tables, LEDGER_VIEWS, create, exists, err);
}

static void encode(const struct ledger_row *row, const struct view *view, size_t count, struct buffer *cells)
{
    cells->length = 0;
    for (size_t i = 0; i < count; i++)
        row_put_value(cells, &view->columns[i], &row->values[view->places[i]]);
}

void ledger_row_encode(const struct ledger_row *row, enum ledger_view view, struct buffer *cells)
{
    encode(row, view_of(view), ledger_table(view)->column_count, cells);
}

struct reading {
    const struct view *view;
    ledger_visitor visit;
    void *context;
};

static void spread_row(void *context, const struct value *values)
{
    const struct reading *reading = context;
    struct ledger_row row = {0};
    for (size_t i = 0; i < reading->view->table.column_count; i++)
        row.values[reading->view->places[i]] = values[i];
    reading->visit(reading->context, &row);
}

bool ledger_table_read(struct target *handle, enum ledger_view view, const struct ledger_row *key, size_t key_count,
                       ledger_visitor visit, void *context, struct error *err)
{
    struct reading reading = {view_of(view), visit, context};
    g_auto(buffer) cells = {0};
    encode(key, reading.view, key_count, &cells);
    return handle->ops->read(handle, &reading.view->table, cells.data, key_count, spread_row, &reading, err);
}

static void keep_message(void *message, const struct ledger_row *row)
{
    buffer_append(message, row->values[LEDGER_MESSAGE].bytes.data, row->values[LEDGER_MESSAGE].bytes.length);
}

bool ledger_table_read_message(struct target *handle, const struct ledger_row *key, struct buffer *message,
                               struct error *err)
{
    return ledger_table_read(handle, LEDGER_WHOLE, key, ledger_table(LEDGER_WHOLE)->key_count, keep_message, message,
                             err);
}
