#include "schema/versions/parts.h"

const struct layout *mapping_layout(const struct mapping *mapping)
{
    return mapping->plan->layout;
}

const codepage *mapping_codepage(const struct mapping *mapping)
{
    return mapping->plan->rules.codepage;
}

const struct plan_rules *mapping_rules(const struct mapping *mapping)
{
    return &mapping->plan->rules;
}

const struct dbd_segment *mapping_segment(const struct mapping *mapping)
{
    return mapping->plan->segment;
}

const plan *mapping_row_plan(const struct mapping *mapping)
{
    return mapping->plan->row;
}

size_t mapping_record_length(const struct mapping *mapping)
{
    return MAX(mapping->plan->record_length, mapping->plan->rules.longest_record);
}

bool mapping_is_variable(const struct mapping *mapping)
{
    return !mapping->plan->rules.whole_records;
}

bool mapping_filters(const struct mapping *mapping)
{
    return mapping->plan->rules.where_count > 0 || mapping->plan->script_path != NULL;
}

void mapping_key_place(const struct mapping *mapping, size_t *offset, size_t *length)
{
    *offset = mapping->plan->key.offset;
    *length = mapping->plan->key.length;
}

const struct item *mapping_column_item(const struct mapping *mapping, size_t column)
{
    const struct mapping_plan *owner = mapping->plan;
    column = version_origin(mapping, column);
    return column != NO_COLUMN && column >= owner->row_start ? plan_column_item(owner->row, column - owner->row_start)
                                                             : NULL;
}
