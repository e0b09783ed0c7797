/* A batch must do what its changes do one by one, conflicts included. The model is a plain array. */
#include "support/scratch.h"

#include "apply/batch.h"

enum { SPAN = 2, KEYS = SPAN * SPAN * SPAN, ABSENT = 0 };

static const struct column columns[] = {BIGINT_COLUMN("a"), BIGINT_COLUMN("b"), BIGINT_COLUMN("c"), TEXT_COLUMN("v")};
static const struct table table = {
    .name = "t", .columns = columns, .column_count = 4, .key_count = 3, .prefixes = {1, 2}, .prefix_count = 2};

/* The keys that start with `count` of these cells are `*width` in a row, from the one returned. */
static int keys_under(const uint8_t *cells, size_t count, int *width)
{
    int first = 0;
    *width = KEYS;
    for (size_t i = 0; i < count; cells += cell_size(cells), i++) {
        *width /= SPAN;
        first += *width * (int)cell_value(cells, &columns[i]).number;
    }
    return first;
}

/* A row's value is the length of its text, which makes rows grow and shrink in place. */
static int value_of(const uint8_t *cells)
{
    return (int)read_be32(cells + cells_size(cells, 3));
}

static int remove_rows(int *rows, const uint8_t *cells, size_t count)
{
    int width, first = keys_under(cells, count, &width), removed = 0;
    for (int key = first; key < first + width; key++) {
        removed += rows[key] != ABSENT;
        rows[key] = ABSENT;
    }
    return removed;
}

/* Returns whether it was a conflict. */
static bool apply_singly(int *rows, const struct row_change *change)
{
    int width, *row = &rows[keys_under(change->cells.data, change->key_count, &width)];
    bool conflict = change->action == ROW_INSERT ? *row != ABSENT : change->action <= ROW_DELETE && *row == ABSENT;
    if (change->action == ROW_INSERT || change->action == ROW_UPDATE || change->action == ROW_UPSERT)
        *row = value_of(change->cells.data);
    else
        remove_rows(rows, change->cells.data, change->key_count);
    return conflict;
}

static void run_step(int *rows, struct step *step)
{
    step->affected = 0;
    for (size_t i = 0; i < step->row_count; i++) {
        int width, *row = &rows[keys_under(step->rows[i], step->key_count, &width)];
        if (step->statement == STATEMENT_DELETE) {
            step->affected += remove_rows(rows, step->rows[i], step->key_count);
        } else if ((*row != ABSENT) == (step->statement == STATEMENT_UPDATE)) {
            *row = value_of(step->rows[i]);
            step->affected++;
        }
    }
}

static struct row_change random_change(GRand *random, const int *rows, struct buffer *cells)
{
    struct row_change change = {.action = (enum row_action)g_rand_int_range(random, 0, ROW_DELETE_UNDER + 1),
                                .key_count = 3};
    if (change.action == ROW_DELETE_UNDER)
        change.key_count = (size_t)g_rand_int_range(random, 1, 3);
    cells->length = 0;
    for (size_t i = 0; i < change.key_count; i++)
        row_put_integer(cells, g_rand_int_range(random, 0, SPAN));
    /* Mostly one that fits, so that long batches with no conflict are common. */
    int width;
    if (change.action <= ROW_DELETE && g_rand_int_range(random, 0, 12) > 0)
        change.action =
            rows[keys_under(cells->data, 3, &width)] == ABSENT ? ROW_INSERT : MAX(change.action, ROW_UPDATE);
    if (change.action == ROW_INSERT || change.action == ROW_UPDATE || change.action == ROW_UPSERT)
        row_put_bytes(cells, (struct bytes){(const uint8_t *)"0123456789012345678901234567890",
                                            (size_t)g_rand_int_range(random, 1, 31)});
    change.cells = buffer_bytes(cells);
    return change;
}

Test(batch, ends_as_serial_apply_would_and_finds_the_same_conflicts)
{
    g_autoptr(batch) changes = batch_new((const struct table *[]){&table}, 1);
    g_auto(buffer) cells = {0};
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    int clean = 0;
    for (int round = 0; round < 40000; round++) {
        int serial[KEYS], batched[KEYS], conflicts = 0, found = 0;
        bool lenient = round % 2;
        for (int key = 0; key < KEYS; key++)
            serial[key] = batched[key] = g_rand_boolean(random) ? 99 : ABSENT;
        batch_reset(changes);
        for (int count = g_rand_int_range(random, 1, 30); count > 0; count--) {
            struct row_change change = random_change(random, serial, &cells);
            conflicts += apply_singly(serial, &change);
            found += !batch_add(changes, 0, lenient, &change);
        }
        struct plan plan = batch_plan(changes, false);
        for (size_t i = 0; i < plan.count; i++) {
            run_step(batched, &plan.steps[i]);
            found += (int)plan_conflicts(&plan, i);
        }
        for (size_t i = 0; i < plan.count; i++) {
            struct step second;
            if (plan_second_try(&plan, i, &second))
                run_step(batched, &second);
        }
        bool same_rows = memcmp(serial, batched, sizeof serial) == 0;
        if (!(lenient || conflicts == 0 ? same_rows && found == conflicts : found > 0))
            cr_assert_fail("round %d: %d conflicts, %d found, rows %s", round, conflicts, found,
                           same_rows ? "agree" : "differ");
        clean += conflicts == 0;
    }
    cr_assert(clean > 10000 && clean < 35000, "%d", clean);
}

Test(batch, a_hot_key_is_one_row_of_one_statement)
{
    g_autoptr(batch) changes = batch_new((const struct table *[]){&table}, 1);
    g_auto(buffer) cells = {0};
    for (int i = 0; i < 3; i++)
        row_put_integer(&cells, 1);
    row_put_text(&cells, "value");
    for (int i = 0; i < 10000; i++)
        batch_add(changes, 0, false,
                  &(struct row_change){.action = ROW_UPDATE, .cells = buffer_bytes(&cells), .key_count = 3});
    struct plan plan = batch_plan(changes, false);
    cr_assert(plan.count == 1 && plan.steps[0].row_count == 1 && plan.steps[0].statement == STATEMENT_UPDATE);
    cr_assert_lt(batch_size(changes), 1000);
}
